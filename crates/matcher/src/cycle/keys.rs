//! Comparing hosts: by each key in turn, unknown last, and at last by name.

use std::cmp::Ordering;

use ahash::AHashSet;
use fearless_simd::dispatch;
use itertools::Itertools;
use model::HostIndex;

use super::Inputs;
use crate::source::{STRIP, Strip};

/// A host is sorted as one word: the top of its key, and its index in the bits below.
const HOST_MASK: u64 = (1 << 20) - 1;
/// A key's values are "nearly all different" if at most one host in this many repeats one.
const CUTOFF_REPEATS: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct KeyColumn {
    /// By host: smaller is better.
    pub values: Vec<u64>,
    pub ends_order: bool,
}

/// The keys of one order.
#[derive(Clone, Copy)]
pub struct Keys<'a> {
    pub columns: &'a [KeyColumn],
    pub order: &'a [usize],
}

impl<'a> Keys<'a> {
    /// The first key's values and the other keys, unless there are no keys.
    #[inline(always)]
    pub fn split_first(self) -> Option<(&'a [u64], Keys<'a>)> {
        let (&first, order) = self.order.split_first()?;
        Some((&self.columns[first].values, Keys { order, ..self }))
    }

    #[inline(always)]
    pub fn compare(self, a: HostIndex, b: HostIndex) -> Ordering {
        let columns = self.order.iter().map(|&key| &self.columns[key].values);
        let mut by_key = columns.map(|values| values[a.index()].cmp(&values[b.index()]));
        by_key.find(|ordering| ordering.is_ne()).unwrap_or(a.cmp(&b))
    }

    /// Which of the 64 hosts of a word come no later than `last`.
    #[inline(always)]
    pub fn no_worse_than(self, last: HostIndex, word: usize) -> u64 {
        let (mut better, mut tied) = (0, u64::MAX);
        for values in self.order.iter().map(|&key| &self.columns[key].values) {
            let (bound, mut less, mut equal) = (values[last.index()], 0, 0);
            for (bit, &value) in values[64 * word..values.len().min(64 * word + 64)].iter().enumerate() {
                (less, equal) = (less | u64::from(value < bound) << bit, equal | u64::from(value == bound) << bit);
            }
            (better, tied) = (better | tied & less, tied & equal);
            if tied == 0 {
                return better;
            }
        }
        let named_earlier = (last.index() + 1).saturating_sub(64 * word).min(64);
        better | tied & !u64::MAX.unbounded_shl(named_earlier as u32)
    }

    /// Sorts hosts, in name order until now, by every key.
    fn sort(self, words: &mut [u64]) {
        if let Some((values, _)) = self.split_first() {
            sort_by_key(words, values);
            self.break_ties(words);
        }
    }

    /// Finishes sorting hosts that [`sort_by_key`] has sorted by the first key.
    pub fn break_ties(self, words: &mut [u64]) {
        let Some((values, later)) = self.split_first() else { return };
        for run in words.chunk_by_mut(|a, b| a ^ b <= HOST_MASK).filter(|run| run.len() > 1) {
            if run.iter().map(|&word| values[host_of(word).index()]).all_equal() {
                later.sort(run);
            } else {
                // They differ only in the bits that made way for the host.
                self.sort_plainly(run);
            }
        }
    }

    pub fn sort_plainly(self, words: &mut [u64]) {
        words.sort_unstable_by(|&a, &b| self.compare(host_of(a), host_of(b)));
    }
}

#[inline(always)]
pub fn host_of(word: u64) -> HostIndex {
    HostIndex((word & HOST_MASK) as u32)
}

pub fn sort_by_key(words: &mut [u64], values: &[u64]) {
    for word in words.iter_mut() {
        *word = values[host_of(*word).index()] & !HOST_MASK | *word & HOST_MASK;
    }
    words.sort_unstable();
}

/// A word that sorts as the value should.
#[inline(always)]
pub fn sortable(value: f64, descending: bool) -> u64 {
    // Adding zero turns -0 into 0, so that the two tie.
    let bits = ((if descending { -value } else { value }) + 0.0).to_bits();
    let rising = if bits >> 63 == 1 { bits.wrapping_neg() } else { bits | 1 << 63 };
    if value.is_nan() { u64::MAX } else { rising }
}

impl KeyColumn {
    pub(super) fn fill(&mut self, index: usize, inputs: Inputs) {
        let (key, hosts) = (inputs.plan.keys[index], inputs.first_strip.snapshot.host_count());
        assert!(hosts as u64 <= HOST_MASK, "the tables hold at most a million hosts");
        self.values.resize(hosts, 0);
        let mut numbers = [0.0; STRIP];
        for (values, start) in self.values.chunks_mut(STRIP).zip((0..).step_by(STRIP)) {
            let numbers = &mut numbers[..values.len()];
            Strip { start, ..inputs.first_strip }.sort_value(key.resource, numbers);
            dispatch!(inputs.options.vector_width, _simd => {
                for (value, &number) in values.iter_mut().zip(numbers.iter()) {
                    *value = sortable(number, key.descending);
                }
            });
        }
        let has_successor = || inputs.plan.orders.iter().any(|order| order.iter().rev().skip(1).contains(&index));
        self.ends_order = inputs.options.order_cutoff && has_successor() && {
            let mut seen = AHashSet::with_capacity(hosts);
            self.values.iter().filter(|&&value| !seen.insert(value)).nth(hosts / CUTOFF_REPEATS).is_none()
        };
    }
}
