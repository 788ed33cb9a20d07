//! The complete search, for a job whose choice of one host bears on what others can give.
//!
//! This is bin packing, so it backtracks. A maximum flow of slots prunes each step and suggests the next; where slots
//! are all that is scarce, that suggestion is always right. The steps are counted, so that no job can stall a cycle.

use std::rc::Rc;

use ahash::AHashMap;
use itertools::Itertools;
use model::HostIndex;
use resreq::span::Spread;

use super::{
    Placer,
    flow::{Demand, share_out},
};
use crate::{bounds::Part, bucket::Way, share::Share};

/// The looks at a host that one job is allowed: so many, and so many more for each of its candidates.
pub const STEPS: (i64, i64) = (500_000, 16);

/// Slots by host, for the part that is being placed and for each after it.
type Guide = Rc<[AHashMap<HostIndex, u32>]>;

/// Where the search stands in a part.
#[derive(Clone, Copy)]
struct Progress<'a> {
    /// This part, with only the hosts that are still to be considered, and the parts after it.
    part: Part<'a>,
    later: &'a [Part<'a>],
    first_share: usize,
    taken: u32,
    has_odd_host: bool,
}

impl Placer<'_> {
    /// Places the way's parts, each on its own list of hosts, if that can be done and the steps last.
    pub(super) fn search(&mut self, way: &Way, mut hosts: Vec<Vec<HostIndex>>) -> bool {
        // Each part looks first at the hosts that the fewest later parts could use, which is usually all that it takes.
        let mut wanted = AHashMap::<HostIndex, u32>::new();
        for (need, hosts) in way.needs.clone().zip(&mut hosts).rev() {
            hosts.sort_by_cached_key(|host| wanted.get(host).copied());
            (self.need, self.choice) = (need, 0);
            hosts.iter().filter(|&&host| self.room(host) > 0).for_each(|&host| *wanted.entry(host).or_default() += 1);
        }
        if hosts.len() > 1 && self.best_first(way, &hosts) {
            return true;
        }
        self.steps_left += STEPS.1 * hosts.iter().map(|hosts| hosts.len() as i64).sum::<i64>();
        let mut options = Vec::new();
        for (index, hosts) in way.needs.clone().zip(&hosts) {
            let (need, mut viable) = (&self.bucket.needs[index], Vec::new());
            let groups = self.world.grouped(&need.same, hosts.iter().copied(), |host| *host);
            // A part that may have no slots needs no host.
            let groups = groups.into_values().pad_using(1, |_| Vec::new()).collect_vec();
            for (choice, hosts) in (0..need.choices.len()).cartesian_product(&groups) {
                let rooms = self.rooms(Part { need: index, choice, hosts });
                if self.world.capacity(need, &rooms) >= (*need.slots.start()).into() {
                    viable.push((index, choice, rooms.into_iter().map(|(host, _)| host).collect_vec()));
                }
            }
            options.push(viable);
        }
        for chosen in options.iter().multi_cartesian_product() {
            let parts = chosen.into_iter().map(|(need, choice, hosts)| Part { need: *need, choice: *choice, hosts });
            let parts = parts.collect_vec();
            self.steps_left -= 1 + parts.iter().map(|part| part.hosts.len() as i64).sum::<i64>();
            if self.world.shared_obstacle(self.bucket, &parts).is_none() && self.begin(&parts, None) {
                return true;
            }
            if self.steps_left < 0 {
                break;
            }
        }
        false
    }

    fn rooms(&mut self, Part { need, choice, hosts }: Part) -> Vec<(HostIndex, u32)> {
        (self.need, self.choice) = (need, choice);
        self.steps_left -= hosts.len() as i64;
        let room = |&host: &HostIndex| {
            let share = self.share(host, 1);
            (host, self.world.later_room(self.bucket, &mut self.shares, share).min(self.ceilings.at(host)))
        };
        hosts.iter().map(room).filter(|(_, room)| *room > 0).collect()
    }

    fn begin(&mut self, parts: &[Part], guide: Option<Guide>) -> bool {
        let Some((&part, later)) = parts.split_first() else { return true };
        self.need = part.need;
        let hosts = self.outside_busy_units(part.hosts);
        let (part, first_share) = (Part { hosts: &hosts, ..part }, self.shares.len());
        self.extend(Progress { part, later, first_share, taken: 0, has_odd_host: false }, guide)
    }

    fn guide(&mut self, at: Progress) -> Option<Guide> {
        let mut demands = Vec::new();
        for &part in [&at.part].into_iter().chain(at.later) {
            let taken = if demands.is_empty() { at.taken } else { 0 };
            let (need, rooms) = (&self.bucket.needs[part.need], self.rooms(part));
            let slots = need.slots.start().saturating_sub(taken);
            (taken > 0 || self.world.capacity(need, &rooms) >= slots.into()).then_some(())?;
            let useful = |(host, room): (HostIndex, u32)| match need.spread {
                Spread::OneHost if room < slots => (host, 0),
                Spread::Block(block) => (host, room / block * block),
                _ => (host, room.min(self.world.widest(need, host))),
            };
            demands.push(Demand { slots, rooms: rooms.into_iter().map(useful).collect() });
        }
        share_out(&demands, &mut self.steps_left, |host| self.world.hosts[host.index()].free()).map(Guide::from)
    }

    /// Finishes the part and those after it. A job may have more hosts than a thread's stack has room for calls.
    fn extend(&mut self, at: Progress, guide: Option<Guide>) -> bool {
        stacker::maybe_grow(256 << 10, 4 << 20, || self.extend_here(at, guide))
    }

    fn extend_here(&mut self, at: Progress, guide: Option<Guide>) -> bool {
        let need = &self.bucket.needs[at.part.need];
        let Some(guide) = guide.or_else(|| self.guide(at)) else { return false };
        if at.taken >= *need.slots.start() && self.fills_its_units(at) {
            let is_done = self.or_undo(|placer| {
                (placer.need, placer.choice) = (at.part.need, at.part.choice);
                placer.lock_units(at.first_share);
                placer.begin(at.later, Some(guide[1..].into()))
            });
            if is_done {
                return true;
            }
        }
        if at.taken == *need.slots.end() || (at.taken > 0 && need.spread == Spread::OneHost) {
            return false;
        }
        let suggested = at
            .part
            .hosts
            .iter()
            .enumerate()
            .find_map(|(place, host)| guide[0].get(host).filter(|&&tasks| tasks > 0).map(|&tasks| (place, tasks)));
        if suggested.is_some_and(|(place, tasks)| self.step(at, place, tasks, Some(guide))) {
            return true;
        }
        for (place, &host) in at.part.hosts.iter().enumerate() {
            (self.need, self.choice, self.steps_left) = (at.part.need, at.part.choice, self.steps_left - 1);
            for tasks in (1..=self.room(host).min(need.slots.end() - at.taken)).rev() {
                self.steps_left -= 1;
                if self.steps_left < 0 {
                    return false;
                }
                if suggested != Some((place, tasks)) && self.step(at, place, tasks, None) {
                    return true;
                }
            }
        }
        false
    }

    /// Puts so many tasks on the host at `place`, if the span allows that, and goes on from there.
    fn step(&mut self, at: Progress, place: usize, tasks: u32, guide: Option<Guide>) -> bool {
        let (need, host) = (&self.bucket.needs[at.part.need], at.part.hosts[place]);
        let widest = self.world.widest(need, host);
        let is_odd = matches!(need.spread, Spread::PerHost { .. }) && tasks < widest;
        let is_allowed = match need.spread {
            Spread::OneHost => tasks >= *need.slots.start(),
            Spread::Block(block) => tasks.is_multiple_of(block),
            _ => tasks <= widest && !(is_odd && at.has_odd_host),
        };
        (self.need, self.choice) = (at.part.need, at.part.choice);
        if !is_allowed || at.taken + tasks > *need.slots.end() || self.room(host) < tasks {
            return false;
        }
        // Hosts are taken in their order, except that any may be the one that pays for what is per job.
        let is_any_first = at.taken == 0 && need.choices[at.part.choice].iter().any(|claim| !claim.is_on_every_host());
        let others = is_any_first.then(|| [&at.part.hosts[..place], &at.part.hosts[place + 1..]].concat());
        let part = Part { hosts: others.as_deref().unwrap_or(&at.part.hosts[place + 1..]), ..at.part };
        let next = Progress { part, taken: at.taken + tasks, has_odd_host: at.has_odd_host || is_odd, ..at };
        self.or_undo(|placer| {
            placer.take(host, tasks);
            let most_units = need.units.as_ref().and_then(|(_, wanted)| wanted.most_units);
            most_units.is_none_or(|most| placer.tasks_by_unit(next).len() <= most as usize)
                && placer.extend(next, guide)
        })
    }

    fn tasks_by_unit(&mut self, at: Progress) -> Vec<u32> {
        let Some((kind, _)) = self.bucket.needs[at.part.need].units else { return Vec::new() };
        let shares = &self.shares[at.first_share..];
        self.steps_left -= shares.len() as i64;
        let unit = |share: &Share| share.host.map(|host| self.world.farm.units[kind][host.index()]);
        shares.iter().map(|share| (unit(share), share.tasks)).into_grouping_map().sum().into_values().collect()
    }

    fn fills_its_units(&mut self, at: Progress) -> bool {
        let Some((_, wanted)) = &self.bucket.needs[at.part.need].units else { return true };
        self.tasks_by_unit(at).into_iter().minmax().into_option().is_none_or(|(least, most)| {
            least >= wanted.fewest_slots.unwrap_or(1) && (!wanted.balance || most - least <= 1)
        })
    }
}
