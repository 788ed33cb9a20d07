//! The matcher, over the distinct selects of some buckets.

use itertools::Itertools;
use matcher::{Buckets, Matcher, Options, Term};
use resreq::{Comparison, Condition, Number, Quantity};

use crate::{BucketId, Planner};

/// A matcher of so few selects is kept for the next cycle, and grows by those that it lacks.
const FEW_SELECTS: usize = 16;
const FEW_LOOKS: usize = 4000;

pub struct Matching {
    pub matcher: Matcher,
    /// Rising, each with what the matcher calls it.
    selects: Vec<(u32, matcher::BucketId)>,
}

impl Matching {
    #[inline]
    pub fn find(&self, select: u32) -> Option<matcher::BucketId> {
        let in_place = self.selects.get(select as usize).filter(|(found, _)| *found == select);
        in_place
            .or_else(|| {
                self.selects.binary_search_by_key(&select, |(found, _)| *found).ok().map(|place| &self.selects[place])
            })
            .map(|(_, id)| *id)
    }
}

impl Planner {
    /// A matcher of every select, which is the last one unless there are new selects.
    pub(crate) fn matching_of_all(&mut self) -> Matching {
        let count = self.catalogue.selects.len();
        self.matcher.take().filter(|kept| kept.selects.len() == count).unwrap_or_else(|| self.matching(0..count as u32))
    }

    pub(crate) fn matching_of(&mut self, buckets: &[BucketId]) -> Matching {
        // Each cycle pays for every select that is kept, on every host.
        let most = FEW_SELECTS.min(FEW_LOOKS / (1 + self.world.hosts.len()));
        let kept = self.small_matcher.take().filter(|kept| kept.selects.len() <= most);
        let wanted = buckets.iter().flat_map(|&bucket| &self.bucket(bucket).needs).map(|need| need.select);
        match kept {
            Some(kept) if wanted.clone().all(|select| kept.find(select).is_some()) => kept,
            kept => {
                let known = kept.iter().flat_map(|kept| &kept.selects).map(|(select, _)| *select);
                self.matching(wanted.chain(known).sorted_unstable().dedup())
            }
        }
    }

    fn matching(&self, selects: impl Iterator<Item = u32>) -> Matching {
        let mut all = Buckets::new(self.world.view.roster.schema.clone(), self.rules.units);
        let (left, right) = (Quantity::Resource("slots".into()), Quantity::Constant(Number::ZERO));
        let has_a_slot = Term::Written(Condition::Compare { left, comparison: Comparison::Greater, right });
        let add = |select: u32| {
            let (terms, order, lists) = &self.catalogue.selects[select as usize];
            let lists = lists.iter().flatten().flat_map(|&list| &self.world.farm.list(list).term);
            (select, all.add_terms(terms.iter().chain(lists).chain([&has_a_slot]).cloned().collect(), order))
        };
        let (selects, options) = (
            selects.map(add).collect(),
            Options { order_cutoff: self.rules.policy.order_cutoff, ..Options::default() },
        );
        Matching { selects, matcher: Matcher::new(all, options) }
    }
}
