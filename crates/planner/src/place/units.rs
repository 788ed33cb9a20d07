//! `cu`: a part's tasks over compute units.

use std::cmp::Reverse;

use itertools::Itertools;
use model::HostIndex;
use resreq::{
    compute_units::{ComputeUnits, Preference},
    span::{Spread, Tile},
};

use super::{
    Placer,
    quotas::{balanced_quotas, greedy_quotas},
};
use crate::{candidates::Candidates, share::Share};

impl Placer<'_> {
    pub(super) fn compute_units(&mut self, kind: usize, wanted: &ComputeUnits, hosts: &[HostIndex]) -> bool {
        let (fewest, most) = self.bucket.needs[self.need].slots.clone().into_inner();
        let (least_each, spread) = (wanted.fewest_slots.unwrap_or(1), &self.bucket.needs[self.need].spread);
        let in_unit = |host: HostIndex| Some((self.world.farm.units[kind][host.index()]?, host));
        let members = self.outside_busy_units(hosts).into_iter().filter_map(in_unit).into_group_map();
        let mut units = Vec::new();
        for (_, hosts) in members.into_iter().sorted_by_key(|(unit, _)| *unit) {
            let (mut room, free) =
                (0, hosts.iter().map(|host| u64::from(self.world.hosts[host.index()].free())).sum::<u64>());
            let mut hosts = Candidates::listed(hosts);
            self.or_undo(|placer| {
                room = placer.spread(&mut hosts, if *spread == Spread::OneHost { fewest } else { 1 }, most);
                false
            });
            if let Spread::PerHost { tile: Some(Tile::Exactly(tile)), .. } = spread
                && room < most
            {
                room -= room % tile;
            }
            units.extend((room >= least_each).then_some((hosts, room, free)));
        }
        match wanted.preference.unwrap_or(Preference::Configured) {
            Preference::Configured => {}
            Preference::Emptiest => units.sort_by_key(|(.., free)| Reverse(*free)),
            Preference::Fullest | Preference::BestFit => units.sort_by_key(|(.., free)| *free),
        }

        let rooms = units.iter().map(|(_, room, _)| *room).collect_vec();
        let most_units = if *spread == Spread::OneHost { 1 } else { wanted.most_units.unwrap_or(u32::MAX) };
        let most_units = most_units.min(most / least_each).min(units.len() as u32) as usize;
        let is_sparing = wanted.balance || wanted.preference == Some(Preference::BestFit);
        let counts = if is_sparing { 1..=most_units } else { most_units..=most_units };
        let quotas_for = |slots, count| {
            if wanted.balance {
                balanced_quotas(&rooms, slots, count)
            } else {
                greedy_quotas(&rooms, slots, count, least_each)
            }
        };
        let largest = rooms.iter().map(|&room| u64::from(room)).sorted().rev().take(most_units);
        let reach = match wanted.balance {
            true => largest.zip(1..).map(|(room, count)| room * count).max().unwrap_or(0),
            false => largest.sum(),
        };
        [most, reach.clamp(fewest.into(), most.into()) as u32, fewest].into_iter().dedup().any(|slots| {
            let Some(quotas) = counts.clone().find_map(|count| quotas_for(slots, count)) else { return false };
            self.or_undo(|placer| {
                let first = placer.shares.len();
                let is_placed =
                    quotas.into_iter().all(|(place, quota)| placer.exactly(&mut units[place].0, quota..=quota));
                let is_odd =
                    |share: &&Share| share.host.is_some_and(|host| share.tasks < placer.world.tile(spread, host));
                let is_placed = is_placed && placer.shares[first..].iter().filter(is_odd).count() <= 1;
                placer.lock_units(first);
                is_placed
            })
        })
    }

    /// By host, its unit of the type that the part wants to itself, if it wants any.
    fn exclusive_units(&self) -> Option<&[Option<u32>]> {
        let (kind, _) = self.bucket.needs[self.need].units.as_ref().filter(|(_, wanted)| wanted.exclusive)?;
        Some(&self.world.farm.units[*kind])
    }

    pub(super) fn outside_busy_units(&self, hosts: &[HostIndex]) -> Vec<HostIndex> {
        let Some(units) = self.exclusive_units() else { return hosts.to_vec() };
        let busy = self.world.hosts.iter().zip(units).filter(|(state, _)| state.foreign + state.used + state.locks > 0);
        let mut busy: ahash::AHashSet<_> = busy.map(|(_, unit)| unit).collect();
        let promised = self.world.view.hosts().filter(|&host| self.ceilings.at(host) < u32::MAX);
        busy.extend(promised.map(|host| &units[host.index()]));
        hosts.iter().copied().filter(|host| !busy.contains(&units[host.index()])).collect()
    }

    /// Under `excl`, keeps other jobs from the units of the shares from `first` on.
    pub(super) fn lock_units(&mut self, first: usize) {
        let Some(units) = self.exclusive_units() else { return };
        let used: ahash::AHashSet<_> =
            self.shares[first..].iter().filter_map(|share| units[share.host?.index()]).collect();
        let members =
            self.world.view.hosts().filter(|host| units[host.index()].is_some_and(|unit| used.contains(&unit)));
        for host in members.collect_vec() {
            self.shares.push(Share { is_exclusive: true, ..self.share(host, 0) });
            self.world.post(self.bucket, &self.shares, 1);
        }
    }
}
