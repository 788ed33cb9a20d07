//! How many of a blocked job's tasks its hosts could take, as time goes on.
//!
//! Free slots bound that count, and need no ledger. Only when the bound is enough for the job is the timeline asked, and
//! only about the hosts that have changed since it last was.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
};

use itertools::Itertools;
use model::{HostIndex, HostSet};

use super::{Applicant, Scene, timeline::Timeline};
use crate::{
    bucket::Bucket,
    candidates::Candidates,
    ceilings::{Ceilings, Marks, UNKNOWN, Window},
    share::{Share, Shares},
};

/// One host, for one of the job's parts.
#[derive(Clone, Copy)]
struct Tally {
    host: HostIndex,
    need: u32,
    /// The slots that our jobs leave, after so many of its events.
    free: i64,
    passed: u32,
    /// It can take no more tasks than this.
    room: u32,
    is_unsure: bool,
}

pub struct Sweep<'a> {
    who: Applicant,
    bucket: &'a Bucket,
    pub time: u64,
    /// By part, and then by host.
    tallies: Vec<Tally>,
    /// By part.
    totals: Vec<u64>,
    /// The tallies that the timeline has yet to confirm, and those that a pool or a limit held down.
    unsure: Vec<u32>,
    starved: Vec<u32>,
    /// When each tally next changes. They are put in order only if the sweep moves on.
    unordered: Vec<Reverse<(u64, u32)>>,
    ahead: BinaryHeap<Reverse<(u64, u32)>>,
}

/// What a sweep reads.
pub struct Outlook<'a, 'b> {
    pub timeline: &'a mut Timeline,
    pub marks: &'a [Marks],
    pub scene: &'a Scene<'b>,
}

impl<'a> Sweep<'a> {
    /// `hosts` are those that each part may use.
    pub fn new(who: Applicant, bucket: &'a Bucket, hosts: &[HostSet], time: u64, outlook: &mut Outlook) -> Self {
        let (count, (unsure, starved, ahead)) = (hosts.iter().map(HostSet::count).sum(), Default::default());
        let (tallies, unordered, totals) = (Vec::with_capacity(count), Vec::with_capacity(count), vec![0; hosts.len()]);
        let mut sweep = Sweep { who, bucket, time, tallies, totals, unsure, starved, unordered, ahead };
        for (hosts, need) in hosts.iter().zip(0..) {
            hosts.iter().filter(|host| outlook.scene.world.hosts[host.index()].is_open).for_each(|host| {
                let (state, first) = (outlook.scene.world.hosts[host.index()], outlook.timeline.firsts[host.index()]);
                let (free, index) = (i64::from(state.slots) - i64::from(state.used), sweep.tallies.len() as u32);
                sweep.tallies.push(Tally { host, need, free, passed: 0, room: 0, is_unsure: false });
                let next = if free > 0 || first <= time { sweep.catch_up(index, outlook) } else { first };
                sweep.unordered.push(Reverse((next, index)));
            });
        }
        outlook.timeline.steps += count as i64;
        sweep
    }

    /// The time for which the job would hold its hosts.
    pub fn window(&self) -> Window {
        let (start, limit) = (self.time, self.bucket.run_limit.filter(|_| self.time < UNKNOWN));
        Window::new(start, limit.map_or(u64::MAX, |limit| start + u64::from(limit.max(1))))
    }

    /// Goes to the next time at which anything changes for the job, or to `last` if that is sooner.
    pub fn advance(&mut self, last: u64, outlook: &mut Outlook) {
        self.ahead.append(&mut std::mem::take(&mut self.unordered).into());
        let in_common = self.bucket.draws_in_common.then(|| outlook.timeline.next_in_common(self.time)).flatten();
        self.time = self.ahead.peek().map_or(last, |next| next.0.0.min(last)).min(in_common.unwrap_or(last));
        let mut ahead = std::mem::take(&mut self.ahead);
        while let Some(mut next) = ahead.peek_mut().filter(|next| next.0.0 <= self.time) {
            outlook.timeline.steps += 1;
            match self.catch_up(next.0.1, outlook) {
                u64::MAX => _ = PeekMut::pop(next),
                time => next.0.0 = time,
            }
        }
        self.ahead = ahead;
        while let Some(index) = self.starved.pop() {
            self.catch_up(index, outlook);
        }
    }

    /// Bounds a tally by the slots that are free at the sweep's time, and says when that next changes.
    #[inline]
    fn catch_up(&mut self, index: u32, Outlook { timeline, marks, scene }: &Outlook) -> u64 {
        let (ceilings, tally) = (self.ceilings(marks), &mut self.tallies[index as usize]);
        let (events, state) = (timeline.events_on(tally.host), scene.world.hosts[tally.host.index()]);
        while let Some(event) = events.get(tally.passed as usize).filter(|event| event.time <= self.time) {
            (tally.free, tally.passed) = (tally.free + event.slots_freed(), tally.passed + 1);
        }
        let (need, foreign) =
            (&self.bucket.needs[tally.need as usize], if self.time < UNKNOWN { state.foreign } else { 0 });
        let (free, least) = (
            (tally.free - i64::from(foreign)).max(0) as u32,
            if need.is_exclusive { state.slots } else { scene.world.fewest_on(need, tally.host) },
        );
        let room = if free < least { 0 } else { free.min(ceilings.highest(tally.host)) };
        let next = events.get(tally.passed as usize).map_or(u64::MAX, |event| event.time);
        if room > 0 && !std::mem::replace(&mut tally.is_unsure, true) {
            self.unsure.push(index);
        }
        self.set(index, room);
        if foreign > 0 { next.min(UNKNOWN) } else { next }
    }

    #[inline]
    fn ceilings<'m>(&self, marks: &'m [Marks]) -> Ceilings<'m> {
        Ceilings { marks, job: self.who.job, window: self.window(), ..Ceilings::none() }
    }

    #[inline]
    fn set(&mut self, index: u32, room: u32) {
        let tally = &mut self.tallies[index as usize];
        let total = &mut self.totals[tally.need as usize];
        *total = *total + u64::from(room) - u64::from(std::mem::replace(&mut tally.room, room));
    }

    fn is_enough(&self) -> bool {
        let is_counted = |need: usize| self.totals[need] >= (*self.bucket.needs[need].slots.start()).into();
        self.bucket.ways.iter().any(|way| way.delay_seconds <= self.who.waited && way.needs.clone().all(is_counted))
    }

    /// Whether a placement is worth trying at this time.
    pub fn may_fit(&mut self, outlook: &mut Outlook) -> bool {
        if !self.is_enough() {
            return false;
        }
        outlook.timeline.travel(self.time, [], outlook.scene.catalogue);
        let is_lacking = |tally: &Tally| outlook.timeline.world.lacking_in_common(self.bucket, tally.host).is_some();
        !self.tallies.first().is_some_and(is_lacking) && self.confirm(outlook).is_enough()
    }

    /// Replaces the bounds by what the timeline says.
    pub fn confirm(&mut self, Outlook { timeline, marks, scene }: &mut Outlook) -> &Self {
        timeline.travel(self.time, [], scene.catalogue);
        timeline.steps += self.unsure.len() as i64;
        let ceilings = self.ceilings(marks);
        while let Some(index) = self.unsure.pop() {
            self.tallies[index as usize].is_unsure = false;
            let Tally { host, need, room: bound @ 1.., .. } = self.tallies[index as usize] else { continue };
            timeline.bring(host, scene.catalogue);
            let (world, need) = (&timeline.world, need as usize);
            let room = world.best_room(self.bucket, need, host).min(ceilings.highest(host));
            self.set(index, if room >= world.fewest_on(&self.bucket.needs[need], host) { room } else { 0 });
            self.starved
                .extend((room < bound && world.is_short_in_common(self.bucket, need, host, bound)).then_some(index));
        }
        self
    }

    /// As the window slides it meets more promises, so the counts of hosts that do not change grow too high.
    pub fn heed_ceilings(&mut self, marks: &[Marks]) {
        let ceilings = self.ceilings(marks);
        for index in 0..self.tallies.len() {
            if let Tally { host, room: room @ 1.., .. } = self.tallies[index] {
                self.set(index as u32, room.min(ceilings.highest(host)));
            }
        }
    }

    /// By part, the hosts that have room. The timeline is brought to the sweep's time wherever a placement may look.
    pub fn candidates(&self, Outlook { timeline, scene, .. }: &mut Outlook) -> Vec<Candidates<'static>> {
        // Compute units count the hosts that the job cannot use too.
        let sees_all = self.bucket.needs.iter().any(|need| need.units.is_some());
        timeline.travel(self.time, scene.world.view.hosts().take_while(|_| sees_all), scene.catalogue);
        let of_part = |need| {
            let tallies = self.tallies.iter().filter(|tally| tally.room > 0 && tally.need == need);
            let mut hosts = tallies.map(|tally| tally.host).collect_vec();
            hosts.iter().for_each(|&host| timeline.bring(host, scene.catalogue));
            timeline.steps += hosts.len() as i64;
            // Where all the work that is not ours has just ended, the emptiest hosts are the least to hold.
            (self.time == UNKNOWN).then(|| hosts.sort_by_key(|host| Reverse(scene.world.hosts[host.index()].free())));
            Candidates::listed(hosts)
        };
        (0..self.totals.len() as u32).map(of_part).collect()
    }

    /// For each of a placement's shares, at most how many tasks could go to other hosts that no promise needs.
    pub fn movable(&self, shares: &Shares, marks: &[Marks]) -> Vec<u32> {
        // A drain that moved on whenever another job wanted its hosts would never be over, and a count says nothing of
        // where else a shape would fit.
        if self.time >= UNKNOWN || self.bucket.needs.iter().any(|need| need.shape.is_some()) {
            return vec![0; shares.len()];
        }
        let ceilings = self.ceilings(marks);
        let room = |tally: &Tally| {
            let is_open = tally.room > 0 && ceilings.in_the_way(tally.host).next().is_none();
            if is_open { i64::from(tally.room) } else { 0 }
        };
        let needs = shares.iter().map(|share| share.need).dedup().collect_vec();
        let all: i64 =
            self.tallies.iter().filter(|tally| tally.room > 0 && needs.contains(&tally.need)).map(room).sum();
        let left_over = all - shares.iter().map(|share| i64::from(share.tasks)).sum::<i64>();
        if left_over <= 0 {
            return vec![0; shares.len()];
        }
        let movable = |share: &Share| {
            let own =
                self.tallies.binary_search_by_key(&(share.need, share.host), |tally| (tally.need, Some(tally.host)));
            let spare_here = own.map_or(0, |index| (room(&self.tallies[index]) - i64::from(share.tasks)).max(0));
            (left_over - spare_here).clamp(0, u32::MAX.into()) as u32
        };
        shares.iter().map(movable).collect()
    }
}
