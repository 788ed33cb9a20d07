//! One job onto its hosts, whole or not at all.
//!
//! Each share is posted to the ledger as it is taken, so the next sees it. An attempt that fails is struck out again.
//! Hosts are taken best first. Only where that can miss a placement does a search follow.

mod flow;
mod quotas;
mod search;
mod shapes;
mod units;

use std::ops::RangeInclusive;

use itertools::Itertools;
use model::{HostIndex, ResourceId};
use resreq::span::Spread;

use self::quotas::even_shares;
use crate::{
    bounds::Groups,
    bucket::{Bucket, Way},
    candidates::Candidates,
    ceilings::Ceilings,
    share::{Share, Shares},
    world::World,
};

/// Why a job has no placement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Miss {
    /// There is none.
    NoRoom,
    /// The search ran out of steps.
    Undecided,
}

/// Places one of a bucket's jobs that has waited so long. `candidates` are by need.
#[inline]
pub fn place(
    world: &mut World,
    bucket: &Bucket,
    candidates: &mut [Candidates],
    waited_seconds: u64,
    ceilings: &Ceilings,
) -> Result<Shares, Miss> {
    let mut placer = Placer {
        world,
        bucket,
        ceilings,
        shares: Shares::new(),
        need: 0,
        choice: 0,
        waited_seconds,
        steps_left: search::STEPS.0,
    };
    let mut ways = bucket.ways.iter().filter(|way| way.delay_seconds <= waited_seconds);
    match ways.any(|way| placer.way(way, candidates)) {
        true => Ok(placer.shares),
        false => Err(if placer.steps_left < 0 { Miss::Undecided } else { Miss::NoRoom }),
    }
}

/// The placement that [`place`] would make. The ledger is left as it was.
pub fn try_out(
    world: &mut World,
    bucket: &Bucket,
    candidates: &mut [Candidates],
    waited_seconds: u64,
    ceilings: &Ceilings,
) -> Result<Shares, Miss> {
    place(world, bucket, candidates, waited_seconds, ceilings).inspect(|shares| world.post_shares(bucket, shares, -1))
}

/// Posts shares that were found earlier, if they all fit.
pub fn place_again(world: &mut World, bucket: &Bucket, shares: &[Share]) -> bool {
    let posted = (0..shares.len()).take_while(|&index| {
        let (Share { host: Some(host), tasks, need, .. }, so_far) = (shares[index], &shares[..=index]) else {
            return false;
        };
        let (state, own) = (world.hosts[host.index()], || so_far.iter().filter(|share| share.host == Some(host)));
        let fits = match tasks {
            0 => {
                state.foreign + state.used == own().map(|share| share.tasks).sum::<u32>()
                    && state.locks as usize + 1 == own().filter(|share| share.is_exclusive).count()
            }
            _ => {
                world.room(bucket, so_far, host, tasks).is_ok()
                    && bucket.needs[need as usize].tests.iter().all(|test| test.passes(&world.view, host))
            }
        };
        fits.then(|| world.post(bucket, so_far, 1)).is_some()
    });
    let posted = posted.count();
    (posted < shares.len()).then(|| world.post_shares(bucket, &shares[..posted], -1)).is_none()
}

struct Placer<'a> {
    world: &'a mut World,
    bucket: &'a Bucket,
    ceilings: &'a Ceilings<'a>,
    shares: Shares,
    need: usize,
    choice: usize,
    waited_seconds: u64,
    steps_left: i64,
}

impl Placer<'_> {
    /// Runs `attempt`, and strikes out what it took if it fails.
    #[inline]
    fn or_undo(&mut self, attempt: impl FnOnce(&mut Self) -> bool) -> bool {
        let before = self.shares.len();
        let has_worked = attempt(self);
        while !has_worked && self.shares.len() > before {
            self.world.post(self.bucket, &self.shares, -1);
            self.shares.pop();
        }
        has_worked
    }

    fn way(&mut self, way: &Way, candidates: &mut [Candidates]) -> bool {
        way.needs.clone().for_each(|need| candidates[need].arrange(self.world, self.bucket, &self.bucket.needs[need]));
        if way.same.is_empty() {
            return self.or_undo(|placer| way.needs.clone().all(|need| placer.part(need, &mut candidates[need])))
                || (way.is_entangled
                    && self.search(way, way.needs.clone().map(|need| candidates[need].all().to_vec()).collect()));
        }
        let mut groups = way.needs.clone().map(|need| self.grouped(&way.same, candidates[need].all())).collect_vec();
        groups[0].keys().cloned().collect_vec().into_iter().any(|values| {
            let hosts = groups.iter_mut().map(|groups| groups.swap_remove(&values).unwrap_or_default()).collect_vec();
            self.best_first(way, &hosts) || (way.is_entangled && self.search(way, hosts))
        })
    }

    fn best_first(&mut self, way: &Way, hosts: &[Vec<HostIndex>]) -> bool {
        let mut parts = way.needs.clone().zip(hosts);
        self.or_undo(|placer| parts.all(|(need, hosts)| placer.part(need, &mut Candidates::listed(hosts.clone()))))
    }

    /// Hosts with free slots by their values of `resources`, each group where its best host stood.
    fn grouped(&self, resources: &[ResourceId], hosts: &[HostIndex]) -> Groups<HostIndex> {
        let free = hosts.iter().copied().filter(|host| self.world.hosts[host.index()].free() > 0);
        self.world.grouped(resources, free, |host| *host)
    }

    #[inline]
    fn part(&mut self, index: usize, candidates: &mut Candidates) -> bool {
        let need = &self.bucket.needs[index];
        self.need = index;
        // Room only dwindles in a cycle, unless this job's own are about to be given back.
        if self.shares.is_empty() {
            candidates.pass_over(self.world, need, self.ceilings);
        }
        let groups = (!need.same.is_empty()).then(|| self.grouped(&need.same, candidates.all()));
        (0..need.choices.len()).any(|choice| {
            self.choice = choice;
            match &groups {
                None => self.in_units(candidates),
                Some(groups) => {
                    groups.values().any(|hosts| self.in_units(&mut Candidates::listed(hosts.iter().copied())))
                }
            }
        })
    }

    #[inline]
    fn in_units(&mut self, candidates: &mut Candidates) -> bool {
        let need = &self.bucket.needs[self.need];
        match (&need.shape, &need.units) {
            (None, None) => self.exactly(candidates, need.slots.clone()),
            (Some(shape), _) => self.shaped(shape, candidates.all()),
            (_, Some((kind, wanted))) => self.compute_units(*kind, wanted, candidates.all()),
        }
    }

    /// Takes as many slots as there are up to the range's end, if that reaches its start.
    #[inline]
    fn exactly(&mut self, candidates: &mut Candidates, slots: RangeInclusive<u32>) -> bool {
        let (fewest, most) = slots.into_inner();
        // Aiming at the most can leave an odd few tasks with no host, where aiming at the fewest would not.
        let is_tiled = matches!(self.bucket.needs[self.need].spread, Spread::PerHost { .. });
        self.or_undo(|placer| placer.spread(candidates, fewest, most) >= fewest)
            || (is_tiled && fewest < most && self.or_undo(|placer| placer.spread(candidates, fewest, fewest) >= fewest))
    }

    /// Takes up to `most` slots in the need's span, and says how many.
    #[inline]
    fn spread(&mut self, candidates: &mut Candidates, fewest: u32, most: u32) -> u32 {
        let spread = &self.bucket.needs[self.need].spread;
        if let Spread::Stripe(most_on_each) = spread {
            return self.stripe(candidates, most, most_on_each.unwrap_or(u32::MAX));
        }
        if self.bucket.needs[self.need].takes_whole_hosts {
            return self.whole_hosts(candidates, most);
        }
        let (mut left, mut index, mut has_odd_host) = (most, 0, false);
        while let Some(host) = (left > 0).then(|| candidates.get(index)).flatten() {
            index += 1;
            let room = self.room(host);
            let tasks = match spread {
                _ if room == 0 => continue,
                Spread::OneHost if room < fewest => continue,
                Spread::Block(block) => room.min(left) / block * block,
                Spread::PerHost { .. } => match self.world.tile(spread, host) {
                    tile if left >= tile && room >= tile => tile,
                    tile if !has_odd_host && (1..=room).contains(&(left % tile)) => {
                        has_odd_host = true;
                        left % tile
                    }
                    _ => 0,
                },
                _ => room.min(left),
            };
            self.take(host, tasks);
            left -= tasks;
            if *spread == Spread::OneHost {
                break;
            }
        }
        most - left
    }

    /// Takes every slot of up to `most` hosts, and says of how many.
    fn whole_hosts(&mut self, candidates: &mut Candidates, most: u32) -> u32 {
        let mut taken = 0;
        for host in (0..).map_while(|index| candidates.get(index)) {
            let slots = self.world.hosts[host.index()].slots;
            if slots > 0 && self.room(host) >= slots {
                self.take(host, slots);
                taken += 1;
            }
            if taken == most {
                break;
            }
        }
        taken
    }

    /// As evenly as can be over as many hosts as there are tasks, with the odd ones on the first.
    fn stripe(&mut self, candidates: &mut Candidates, most: u32, most_on_each: u32) -> u32 {
        let mut rooms = Vec::new();
        // Tried with one task each, since a pool or a limit may not stretch to every host.
        self.or_undo(|placer| {
            for host in (0..).map_while(|index| candidates.get(index)) {
                let room = placer.room(host).min(most_on_each);
                placer.take(host, room.min(1));
                rooms.extend((room > 0).then_some((host, room)));
                if rooms.len() == most as usize {
                    break;
                }
            }
            false
        });
        let quotas = even_shares(&rooms.iter().map(|(_, room)| *room).collect_vec(), most);
        let take = |(&(host, _), quota): (&(HostIndex, u32), u32)| {
            let tasks = self.room(host).min(quota);
            self.take(host, tasks);
            tasks
        };
        rooms.iter().zip(quotas).map(take).sum()
    }

    #[inline]
    fn share(&self, host: HostIndex, tasks: u32) -> Share {
        Share {
            host: Some(host),
            tasks,
            need: self.need as u32,
            choice: self.choice as u16,
            is_exclusive: self.bucket.needs[self.need].is_exclusive,
        }
    }

    #[inline]
    fn room(&mut self, host: HostIndex) -> u32 {
        let ceiling = if self.world.hosts[host.index()].free() == 0 { 0 } else { self.ceilings.at(host) };
        if ceiling == 0 {
            return 0;
        }
        self.shares.push(self.share(host, 1));
        let room = self.world.room(self.bucket, &self.shares, host, 1).unwrap_or(0);
        self.shares.pop();
        room.min(ceiling)
    }

    #[inline]
    fn take(&mut self, host: HostIndex, tasks: u32) {
        if tasks > 0 {
            self.shares.push(self.share(host, tasks));
            self.world.post(self.bucket, &self.shares, 1);
        }
    }
}
