//! What a cycle spent its time on, and what it shared.

use std::{
    cmp::Reverse,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use itertools::Itertools;

use crate::{Matches, Term};

/// A part of a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Testing hosts against the distinct terms.
    Terms,
    /// Sorting hosts, once per common order.
    Ranking,
    /// Turning the terms' tables into bitsets in rank order.
    Layout,
    /// Intersecting the shared patterns.
    Patterns,
    /// Each bucket's own terms, count and best hosts.
    Buckets,
}

impl Phase {
    /// Every phase with its name, in the order of the work.
    pub const ALL: [(Phase, &str); 5] = [
        (Phase::Terms, "terms"),
        (Phase::Ranking, "ranking"),
        (Phase::Layout, "layout"),
        (Phase::Patterns, "patterns"),
        (Phase::Buckets, "buckets"),
    ];
}

#[derive(Debug, Default)]
pub struct Clocks([AtomicU64; Phase::ALL.len()]);

impl Clocks {
    #[inline(always)]
    pub fn time(&self, phase: Phase, work: impl FnOnce()) {
        let start = Instant::now();
        work();
        self.0[phase as usize].fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
    }
}

/// Terms that were evaluated once for several buckets.
#[derive(Debug)]
pub struct PatternUse<'a> {
    /// The terms, less the implied ones.
    pub terms: Vec<&'a Term>,
    /// The hosts that pass them.
    pub hosts: usize,
    /// The buckets that started from them.
    pub uses: usize,
}

impl<'a> Matches<'a> {
    /// The time that all threads together spent on a phase.
    pub fn time(self, phase: Phase) -> Duration {
        Duration::from_nanos(self.0.clocks.0[phase as usize].load(Ordering::Relaxed))
    }

    /// How many distinct terms, orders and buckets there are.
    pub fn distinct(self) -> [usize; 3] {
        let buckets = &self.0.buckets;
        [
            buckets.terms.iter().filter(|term| matches!(term, Term::Written(_))).count(),
            buckets.orders.len(),
            buckets.count(),
        ]
    }

    /// The shared patterns, most used first.
    pub fn patterns(self) -> Vec<PatternUse<'a>> {
        let mut found = IndexMap::<_, PatternUse>::new();
        for (group, state) in self.0.plan.groups.iter().zip(&self.0.groups) {
            for (index, pattern) in group.patterns.iter().enumerate() {
                let terms = pattern.terms.iter().map(|term| &self.0.buckets.terms[term.0 as usize]);
                let terms = terms.filter(|term| matches!(term, Term::Written(_))).collect();
                let hosts = state.tiles.iter().map(|tile| tile.pattern_hosts(index)).sum();
                let key = pattern.terms.iter().sorted().collect_vec();
                found.entry(key).or_insert(PatternUse { terms, hosts, uses: 0 }).uses += pattern.uses;
            }
        }
        found
            .into_values()
            .filter(|pattern| !pattern.terms.is_empty())
            .sorted_by_key(|pattern| Reverse(pattern.uses))
            .collect()
    }
}
