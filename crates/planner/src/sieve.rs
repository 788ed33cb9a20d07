//! Hosts by term, outside the matcher's cycle: for questions about one bucket at other times and loads.

use ahash::AHashMap;
use itertools::Itertools;
use matcher::{Term, Thresholds};
use model::HostSet;
use resreq::{Comparison, Condition, Quantity};

use crate::{
    Rules,
    bucket::{Bucket, Need},
    candidates::Candidates,
    ceilings::Ceilings,
    need::{is_reservable, reads_load},
    place::{Miss, try_out},
    stock::total_of,
    world::World,
};

/// The bytes of host sets that a [`Sieve`] keeps for terms that may come again.
const MOST_KEPT_BYTES: usize = 64 << 20;

/// To sort the hosts costs about as much as to compare them so many times.
const FEW_THRESHOLDS: usize = 32;
/// On an idle farm, nearly every job fits on so many of its hosts.
const FIRST_TRY: usize = 64;

/// The hosts that pass each term, kept while the world stands still.
#[derive(Default)]
pub struct Sieve {
    terms: AHashMap<Term, HostSet>,
    /// With how many constants each resource has been compared, and past [`FEW_THRESHOLDS`], its hosts in order.
    thresholds: AHashMap<Quantity, (usize, Option<Thresholds>)>,
}

pub fn is_lasting(term: &Term, rules: &Rules) -> bool {
    match term {
        Term::Written(condition) => !reads_load(condition, &rules.schema),
        other => *other != Term::Available,
    }
}

impl Sieve {
    pub fn passing(&mut self, term: &Term, world: &World, rules: &Rules) -> &HostSet {
        if self.terms.len() * world.hosts.len() / 8 > MOST_KEPT_BYTES {
            self.terms.clear();
        }
        self.terms.entry(term.clone()).or_insert_with(|| {
            if let Term::Written(Condition::Compare { left: left @ Quantity::Resource(_), comparison, right }) = term
                && let (Some(bound), (count, sorted)) =
                    (right.constant(), self.thresholds.entry(left.clone()).or_default())
            {
                *count += 1;
                if *count > FEW_THRESHOLDS {
                    return sorted
                        .get_or_insert_with(|| Thresholds::new(&world.view, rules.units, left))
                        .passing(*comparison, bound);
                }
            }
            matcher::passing(&world.view, rules.units, term)
        })
    }

    /// For a term such as `mem > 1TB`, the hosts whose total does not rule it out.
    pub fn large_enough(&mut self, term: &Term, world: &World, rules: &Rules) -> Option<HostSet> {
        let Term::Written(Condition::Compare {
            left: Quantity::Resource(name),
            comparison: Comparison::Greater | Comparison::AtLeast,
            right: right @ Quantity::Constant(_),
        }) = term
        else {
            return None;
        };
        let left = Quantity::Resource(rules.schema[total_of(rules.schema.find(name)?)?].name.clone());
        let too_small = Term::Written(Condition::Compare { left, comparison: Comparison::Less, right: right.clone() });
        Some(self.passing(&too_small, world, rules).clone().complement(world.hosts.len()))
    }

    /// The hosts that a part could use at any load.
    pub fn ever_usable(&mut self, world: &World, bucket: &Bucket, need: usize, rules: &Rules) -> HostSet {
        let listed = bucket
            .lists
            .iter()
            .flatten()
            .fold(world.all_hosts(), |hosts, &list| hosts.intersection(&world.farm.list(list).hosts));
        bucket.needs[need].steady.iter().fold(listed, |hosts, (term, _)| match self.large_enough(term, world, rules) {
            Some(large) => hosts.intersection(&large),
            None if is_lasting(term, rules) => hosts.intersection(self.passing(term, world, rules)),
            None => hosts,
        })
    }

    /// Those of `hosts` that pass the part's terms about load which no reservation changes.
    pub fn usable_at_this_load(&mut self, hosts: HostSet, world: &World, need: &Need, rules: &Rules) -> HostSet {
        let is_reserved = |term: &Term| matches!(term, Term::Written(condition) if condition.any_name(&mut |name, _| is_reservable(name, &rules.schema)));
        let terms =
            need.steady.iter().map(|(term, _)| term).filter(|term| !is_lasting(term, rules) && !is_reserved(term));
        terms.fold(hosts, |hosts, term| hosts.intersection(self.passing(term, world, rules)))
    }

    pub fn fits_when_idle(&mut self, idle: &mut World, bucket: &Bucket, rules: &Rules) -> Result<(), Miss> {
        let usable = (0..bucket.needs.len()).map(|need| self.ever_usable(idle, bucket, need, rules)).collect_vec();
        let mut fits_on = |most: usize| {
            let mut candidates = usable.iter().map(|hosts| Candidates::listed(hosts.iter().take(most))).collect_vec();
            try_out(idle, bucket, &mut candidates, u64::MAX, &Ceilings::none()).map(drop)
        };
        fits_on(FIRST_TRY).or_else(|miss| {
            if usable.iter().all(|hosts| hosts.count() <= FIRST_TRY) { Err(miss) } else { fits_on(usize::MAX) }
        })
    }
}
