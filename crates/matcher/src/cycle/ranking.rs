//! The hosts in each order that enough buckets share.

use fearless_simd::dispatch;
use itertools::Itertools;
use model::HostIndex;

use super::{
    Inputs, Phase,
    bits::BLOCK_HOSTS,
    keys::{KeyColumn, Keys, host_of, sort_by_key},
    leaders::{self, Leaders},
};
use crate::plan::Plan;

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
