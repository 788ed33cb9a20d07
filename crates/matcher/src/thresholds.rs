//! One quantity against many constants, outside a cycle: the hosts are sorted once, and each answer is read off.

use std::cmp::Ordering;

use itertools::Itertools;
use model::{HostIndex, HostSet, Snapshot, Units};
use resreq::{Comparison, Quantity};

use crate::measure;

const STEPS: usize = 64;

/// The hosts in the order of one quantity, as it was in one snapshot.
pub struct Thresholds {
    /// Those where it is known, from the least.
    sorted: Vec<(f64, HostIndex)>,
    /// The first none, and then `stride` more at a time.
    firsts: Vec<HostSet>,
    stride: usize,
}

impl Thresholds {
    /// Sorts the hosts.
    pub fn new(snapshot: &Snapshot, units: Units, quantity: &Quantity) -> Self {
        let known =
            measure(snapshot, units, quantity).into_iter().zip(snapshot.hosts()).filter(|(value, _)| !value.is_nan());
        let sorted = known.sorted_unstable_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
        let (stride, mut firsts) = (1 + sorted.len() / STEPS, vec![HostSet::empty(snapshot.host_count())]);
        for step in sorted.chunks(stride) {
            let mut hosts = firsts[firsts.len() - 1].clone();
            step.iter().for_each(|&(_, host)| hosts.insert(host));
            firsts.push(hosts);
        }
        Thresholds { sorted, firsts, stride }
    }

    fn first(&self, count: usize) -> HostSet {
        let mut hosts = self.firsts[count / self.stride].clone();
        self.sorted[count - count % self.stride..count].iter().for_each(|&(_, host)| hosts.insert(host));
        hosts
    }

    /// The hosts on which the quantity compares so with `bound`.
    pub fn passing(&self, comparison: Comparison, bound: f64) -> HostSet {
        let [less, at_most] = [Ordering::is_lt, Ordering::is_le]
            .map(|holds| self.sorted.partition_point(|(value, _)| value.partial_cmp(&bound).is_some_and(holds)));
        let ranges = [
            (Ordering::Less, 0, less),
            (Ordering::Equal, less, at_most),
            (Ordering::Greater, at_most, self.sorted.len()),
        ];
        let accepted = ranges.into_iter().filter(|(ordering, ..)| comparison.accepts(*ordering));
        accepted.fold(self.first(0), |hosts, (_, from, to)| hosts.union(&self.first(to).without(&self.first(from))))
    }
}
