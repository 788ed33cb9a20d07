//! Hosts in order: by each key in turn, unknown last, and at last by name.

use std::cmp::Ordering;

use ahash::AHashSet;
use fearless_simd::dispatch;
use itertools::Itertools;
use model::HostIndex;

use super::{
    Inputs, Phase,
    bits::BLOCK_HOSTS,
    leaders::{self, Leaders},
};
use crate::{
    plan::Plan,
    source::{STRIP, Strip},
};

/// A host is sorted as one word: the top of its key, and its index in the bits below.
const HOST_MASK: u64 = (1 << 20) - 1;
/// A key's values are "nearly all different" if at most one host in this many repeats one.
const CUTOFF_REPEATS: usize = 10;

#[derive(Debug)]
pub struct Rankings {
    keys: Vec<KeyColumn>,
    /// By order, the keys that count in this cycle.
    depths: Vec<usize>,
    orders: Vec<smallvec::SmallVec<[usize; 4]>>,
    families: Vec<Family>,
    /// By order: its family and its place in it, if it has a group.
    homes: Vec<Option<(usize, usize)>>,
    by_name: Ranking,
    /// By order: whether it is to have leaders, and those.
    leaders: Vec<(bool, Leaders)>,
}

#[derive(Clone, Debug, Default)]
struct KeyColumn {
    /// By host: smaller is better.
    values: Vec<u64>,
    ends_order: bool,
}

/// The rankings with the same first key, which is sorted once for them all.
#[derive(Debug)]
struct Family {
    key: usize,
    sorted: Vec<u64>,
    members: Vec<Member>,
}

#[derive(Debug, Default)]
struct Member {
    order: usize,
    sorted: Vec<u64>,
    ranking: Ranking,
}

#[derive(Debug, Default)]
pub struct Ranking {
    /// Best first, and padded to whole blocks with the index after the last host's.
    pub hosts: Vec<HostIndex>,
    /// By host, if any term is a list of hosts.
    pub places: Vec<u32>,
}

impl Ranking {
    fn set(&mut self, hosts: impl ExactSizeIterator<Item = HostIndex>, with_places: bool) {
        let count = hosts.len();
        self.hosts.clear();
        self.hosts.extend(hosts);
        if with_places {
            self.places.resize(count, 0);
            self.hosts.iter().zip(0..).for_each(|(host, place)| self.places[host.index()] = place);
        }
        self.hosts.resize(count.next_multiple_of(BLOCK_HOSTS), HostIndex(count as u32));
    }
}

/// The keys of one order.
#[derive(Clone, Copy)]
pub struct Keys<'a> {
    columns: &'a [KeyColumn],
    order: &'a [usize],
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
    fn break_ties(self, words: &mut [u64]) {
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

    fn sort_plainly(self, words: &mut [u64]) {
        words.sort_unstable_by(|&a, &b| self.compare(host_of(a), host_of(b)));
    }
}

#[inline(always)]
fn host_of(word: u64) -> HostIndex {
    HostIndex((word & HOST_MASK) as u32)
}

fn sort_by_key(words: &mut [u64], values: &[u64]) {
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

impl Rankings {
    pub fn new(plan: &Plan) -> Self {
        let (mut families, mut homes) = (Vec::<Family>::new(), vec![None; plan.orders.len()]);
        for order in plan.groups.iter().filter_map(|group| group.order) {
            let key = plan.orders[order][0];
            let family = families.iter().position(|family| family.key == key).unwrap_or_else(|| {
                families.push(Family { key, sorted: Vec::new(), members: Vec::new() });
                families.len() - 1
            });
            homes[order] = Some((family, families[family].members.len()));
            families[family].members.push(Member { order, ..Member::default() });
        }
        let (keys, orders) = (vec![KeyColumn::default(); plan.keys.len()], plan.orders.clone());
        let unranked = plan.groups.iter().filter(|group| group.order.is_none()).flat_map(|group| &group.batches);
        let uses = unranked.flat_map(|batch| &batch.programs).map(|program| program.order).counts();
        let worthy =
            uses.into_iter().filter(|&(order, uses)| uses >= leaders::FEWEST_BUCKETS && !orders[order].is_empty());
        let mut leaders = vec![(false, Leaders::default()); orders.len()];
        worthy
            .k_largest_by_key(leaders::MOST_ORDERS, |&(order, uses)| (uses, order))
            .for_each(|(order, _)| leaders[order].0 = true);
        Rankings {
            leaders,
            keys,
            depths: orders.iter().map(|order| order.len()).collect(),
            orders,
            families,
            homes,
            by_name: Ranking::default(),
        }
    }

    pub(super) fn rank(&mut self, inputs: Inputs) {
        let (snapshot, with_places) = (inputs.first_strip.snapshot, !inputs.plan.lists.is_empty());
        if inputs.is_new_roster {
            self.by_name.set(snapshot.hosts(), with_places);
        }
        let time = |work: &mut dyn FnMut()| inputs.clocks.time(Phase::Ranking, work);
        inputs.workers.for_each(&mut self.keys, |key, column| time(&mut || column.fill(key, inputs)));
        for (depth, order) in self.depths.iter_mut().zip(&self.orders) {
            *depth = order.iter().position(|&key| self.keys[key].ends_order).map_or(order.len(), |last| last + 1);
        }
        if self.leaders.iter().any(|(is_wanted, _)| *is_wanted) {
            inputs.workers.for_each(&mut self.leaders, |order, (is_wanted, leaders)| {
                let keys = Keys { columns: &self.keys, order: &self.orders[order][..self.depths[order]] };
                let mut find =
                    || dispatch!(inputs.options.vector_width, _simd => leaders.find(keys, snapshot.host_count()));
                is_wanted.then(|| time(&mut find));
            });
        }
        inputs.workers.for_each(&mut self.families, |_, Family { key, sorted, members }| {
            time(&mut || {
                sorted.clear();
                sorted.extend(0..snapshot.host_count() as u64);
                if inputs.options.short_circuit_sort {
                    sort_by_key(sorted, &self.keys[*key].values);
                }
            });
            inputs.workers.for_each(members, |_, member| {
                time(&mut || {
                    let keys =
                        Keys { columns: &self.keys, order: &self.orders[member.order][..self.depths[member.order]] };
                    member.sorted.clone_from(sorted);
                    match inputs.options.short_circuit_sort {
                        true => keys.break_ties(&mut member.sorted),
                        false => keys.sort_plainly(&mut member.sorted),
                    }
                    member.ranking.set(member.sorted.iter().map(|&word| host_of(word)), with_places);
                });
            });
        });
    }

    /// The hosts in the order of a group.
    pub fn ranking(&self, order: Option<usize>) -> &Ranking {
        let home = order.and_then(|order| self.homes[order]);
        home.map_or(&self.by_name, |(family, member)| &self.families[family].members[member].ranking)
    }

    #[inline(always)]
    pub fn leaders(&self, order: usize) -> &Leaders {
        &self.leaders[order].1
    }

    #[inline(always)]
    pub fn keys(&self, order: usize) -> Keys<'_> {
        Keys { columns: &self.keys, order: &self.orders[order][..self.depths[order]] }
    }
}

impl KeyColumn {
    fn fill(&mut self, index: usize, inputs: Inputs) {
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
