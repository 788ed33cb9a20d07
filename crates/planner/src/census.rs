//! What keeps each host from a part of a job, remembered across the buckets that ask the same of a host.
//!
//! Buckets mostly differ in their selects alone. Each host is then asked once, and a bucket costs a few intersections.

use ahash::AHashMap;
use model::{
    HostIndex, HostSet, ones,
    reason::{Reason, Shortfall},
};

use crate::bucket::{Bucket, Need};

/// The most kinds of demand that are remembered at a time.
const MOST_DEMANDS: usize = 256;

pub type Cause = (Reason, Option<Shortfall>);

/// The hosts that one cause keeps away.
struct Kept {
    reason: Reason,
    hosts: HostSet,
    /// By word of the set: the most that any of them allows.
    most_allowed: Vec<f64>,
}

struct Answers {
    asked: HostSet,
    with_room: HostSet,
    kept: Vec<Kept>,
}

/// For one world, while it stands still.
#[derive(Default)]
pub struct Census(AHashMap<String, Answers>);

/// All that bears on a host's room for a part, but for its select and its lists of hosts.
fn demand(bucket: &Bucket, need: &Need) -> String {
    // Every field is named, so that a new one must be put on one side or the other.
    let Need {
        slots,
        choices,
        spread,
        is_exclusive,
        takes_whole_hosts,
        units,
        resident,
        select: _,
        steady: _,
        fickle: _,
        tests: _,
        order: _,
        appetite: _,
        shape: _,
        same: _,
        prefer: _,
    } = need;
    let counters = Vec::from_iter(bucket.counters.iter().map(|counter| counter.id));
    let of_part = (slots, choices, spread, is_exclusive, takes_whole_hosts, units, resident);
    format!("{:?}", (of_part, counters, &bucket.consumer.user, bucket.ignores_bars, bucket.verdicts.as_ptr()))
}

impl Census {
    /// Gives those of `hosts` that have room, and tells of each cause with its hosts. All must pass the part's select.
    pub fn count(
        &mut self,
        (bucket, need): (&Bucket, &Need),
        (hosts, all): (&HostSet, usize),
        cause_on: impl Fn(HostIndex) -> Option<Cause>,
        mut tell: impl FnMut(Cause, &HostSet),
    ) -> HostSet {
        (self.0.len() >= MOST_DEMANDS).then(|| self.0.clear());
        let blank = || Answers { asked: HostSet::empty(all), with_room: HostSet::empty(all), kept: Vec::new() };
        let Answers { asked, with_room, kept } = self.0.entry(demand(bucket, need)).or_insert_with(blank);
        for host in hosts.clone().without(asked).iter() {
            asked.insert(host);
            let Some((reason, shortfall)) = cause_on(host) else {
                with_room.insert(host);
                continue;
            };
            let place = kept.iter().position(|kept| kept.reason == reason).unwrap_or_else(|| {
                kept.push(Kept { reason, hosts: HostSet::empty(all), most_allowed: vec![f64::MIN; all.div_ceil(64)] });
                kept.len() - 1
            });
            let most = &mut kept[place].most_allowed[host.index() / 64];
            *most = shortfall.map_or(*most, |shortfall| most.max(shortfall.allowed));
            kept[place].hosts.insert(host);
        }
        for Kept { reason, hosts: kept, most_allowed } in kept {
            let (kept, mut nearest) = (kept.clone().intersection(hosts), None::<Shortfall>);
            for ((&word, &most), first) in kept.words().iter().zip(&*most_allowed).zip((0..).step_by(64)) {
                for bit in ones([word]) {
                    let allowed = nearest.as_ref().map_or(f64::MIN, |nearest| nearest.allowed);
                    if most <= allowed {
                        break;
                    }
                    let shortfall = cause_on(HostIndex(first + bit as u32)).and_then(|(_, shortfall)| shortfall);
                    nearest = shortfall.filter(|shortfall| shortfall.allowed > allowed).or(nearest);
                }
            }
            tell((reason.clone(), nearest), &kept);
        }
        with_room.clone().intersection(hosts)
    }
}
