//! Which buckets would not fit even an idle cluster. No job's end helps those, so nothing waits for them.

use ahash::AHashMap;

use crate::{BucketId, Rules, catalogue::Catalogue, place::Miss, sieve::Sieve, world::World};

/// It holds for as long as the roster does, and hosts take the same users.
#[derive(Default)]
pub struct Prospects {
    verdicts: AHashMap<BucketId, bool>,
    /// The hosts with no work, made at most once a cycle.
    idle: Option<Box<World>>,
    sieve: Sieve,
}

impl Prospects {
    pub fn forget_idle_hosts(&mut self) {
        self.idle = None;
    }

    /// Whether a bucket is hopeless, if that has been asked before.
    pub fn verdict(&self, bucket: BucketId) -> Option<bool> {
        self.verdicts.get(&bucket).copied()
    }

    pub fn is_hopeless(&mut self, bucket: BucketId, present: &World, catalogue: &Catalogue, rules: &Rules) -> bool {
        *self.verdicts.entry(bucket).or_insert_with(|| {
            let idle = self.idle.get_or_insert_with(|| Box::new(present.idle(rules)));
            self.sieve.fits_when_idle(idle, catalogue.get(bucket), rules) == Err(Miss::NoRoom)
        })
    }
}
