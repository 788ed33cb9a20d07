//! The earliest time at which a blocked job fits.
//!
//! The sweep counts how many of the job's tasks its hosts could take, and tries a placement only once that is enough.
//! It counts twice: slots alone, which needs no ledger and finds where to begin; and then all that a host is asked.

use itertools::Itertools;
use model::{HostIndex, HostSet};

use super::{Applicant, Backfill, Ceilings, Scene, UNKNOWN, marks::Window, promises::Promise};
use crate::{BucketId, bucket::Bucket, candidates::Candidates, place::Miss, world::Shares};

/// A sweep of more steps than this that finds nothing is not made again for so many seconds.
const COSTLY: (u64, u64) = (2000, 60);

fn window_of(bucket: &Bucket, start: u64) -> Window {
    Window {
        start,
        end: bucket.run_limit.filter(|_| start < UNKNOWN).map_or(u64::MAX, |limit| start + u64::from(limit.max(1))),
    }
}

/// What each host could take of one part, and all together.
struct Count {
    rooms: Vec<u32>,
    total: u64,
}

impl Count {
    fn set(&mut self, host: HostIndex, room: u32) {
        self.total = self.total + u64::from(room) - u64::from(std::mem::replace(&mut self.rooms[host.index()], room));
    }
}

impl Backfill {
    /// For each of a bucket's parts, the open hosts that pass the terms which no job's end can change. They are
    /// woken on the timeline.
    pub(super) fn eligible(&mut self, id: BucketId, scene: &Scene) -> Vec<HostSet> {
        let bucket = scene.catalogue.get(id);
        let hosts = |need| {
            let lasting = self.depths.lasting.ever_usable(scene.world, bucket, need, scene.rules);
            self.sieve.usable_at_this_load(lasting, scene.world, &bucket.needs[need], scene.rules)
        };
        let hosts = (0..bucket.needs.len()).map(hosts).collect_vec();
        for (need, hosts) in bucket.needs.iter().zip(&hosts) {
            // Compute units count the hosts that the job cannot use too.
            let whole_farm = need.units.as_ref().map(|_| scene.world.all_hosts());
            self.timeline(scene).wake(whole_farm.as_ref().unwrap_or(hosts), scene.catalogue);
        }
        hosts
    }

    pub(super) fn promise(&mut self, who: Applicant, scene: &mut Scene) {
        let Some(concern) = self.depths.vacancy_for(who.bucket, scene, &mut self.steps_used[0]) else { return };
        // Among many running jobs, this is cheaper to learn here than from a sweep that finds nothing.
        if scene.running.len() as u64 > COSTLY.0 && self.is_hopeless(who.bucket, scene) {
            return self.depths.shelve(who.bucket, u64::MAX);
        }
        let (bucket, hosts, before) =
            (scene.catalogue.get(who.bucket), self.eligible(who.bucket, scene), self.timeline(scene).steps);
        let found = self.earliest(who, &hosts, u64::MAX, scene);
        let steps = self.timeline(scene).steps - before;
        self.steps_used[0] += steps;
        if let Some((shares, window)) = found {
            self.depths.count(&concern, 1);
            let promise = Promise {
                who,
                priority: bucket.priority,
                window,
                shares,
                concern,
                binds: false,
                may_improve: false,
                spares: Vec::new(),
            };
            self.enter(promise, &hosts, scene);
        } else if steps > COSTLY.0 {
            let until = if self.is_hopeless(who.bucket, scene) { u64::MAX } else { scene.now + COSTLY.1 };
            self.depths.shelve(who.bucket, until);
        }
    }

    fn is_hopeless(&mut self, id: BucketId, scene: &Scene) -> bool {
        let idle = self.idle.get_or_insert_with(|| Box::new(scene.world.idle(scene.rules)));
        self.steps_used[0] += scene.world.hosts.len() as u64 / 20;
        self.depths.lasting.fits_when_idle(idle, scene.catalogue.get(id), scene.rules) == Err(Miss::NoRoom)
    }

    /// Moves a promise earlier, if that can be done with all the others staying as they are.
    pub(super) fn improve(&mut self, who: Applicant, scene: &mut Scene) {
        let (hosts, before) = (self.eligible(who.bucket, scene), self.timeline(scene).steps);
        let Some(old) = self.lift(who.job, scene) else { return };
        let (shares, window) = self.earliest(who, &hosts, old.window.start, scene).unwrap_or((old.shares, old.window));
        self.enter(Promise { who, shares, window, may_improve: false, ..old }, &hosts, scene);
        self.steps_used[1] += self.timeline(scene).steps - before;
    }

    fn earliest(
        &mut self,
        who: Applicant,
        hosts: &[HostSet],
        before: u64,
        scene: &mut Scene,
    ) -> Option<(Shares, Window)> {
        let (bucket, mut time) = (scene.catalogue.get(who.bucket), self.enough_slots_from(who, hosts, before, scene)?);
        let mut counts =
            hosts.iter().map(|_| Count { rooms: vec![0; scene.world.hosts.len()], total: 0 }).collect_vec();
        let (mut touched, mut is_stale, first) = (Vec::new(), true, hosts[0].iter().next());
        while time < before {
            let (timeline, window) = (&mut self.timeline.as_mut()?.0, window_of(bucket, time));
            timeline.travel(time, scene.catalogue, |host| touched.push(host));
            let (ceilings, mut has_grown) =
                (Ceilings { marks: &self.marks, job: who.job, window, ..Ceilings::none() }, false);
            for (need, (count, hosts)) in counts.iter_mut().zip(hosts).enumerate() {
                let recount = |host: HostIndex| {
                    let room = timeline.world.best_room(bucket, need, host);
                    let room = if room > 0 { room.min(ceilings.highest(host)) } else { 0 };
                    count.set(host, if room >= timeline.world.fewest_on(&bucket.needs[need], host) { room } else { 0 });
                    (has_grown, timeline.steps) = (has_grown || room > 0, timeline.steps + 1);
                };
                if is_stale {
                    hosts.iter().for_each(recount)
                } else {
                    touched.iter().copied().filter(|&host| hosts.contains(host)).for_each(recount)
                }
            }
            touched.clear();
            let is_counted = |need: usize| counts[need].total >= (*bucket.needs[need].slots.start()).into();
            // As the window slides it meets more promises, so after a failure the counts are too high.
            is_stale = (has_grown || bucket.draws_in_common)
                && bucket.ways.iter().any(|way| way.delay_seconds <= who.waited && way.needs.clone().all(is_counted))
                && first.is_none_or(|host| timeline.world.lacking_in_common(bucket, host).is_none());
            if is_stale {
                let candidates = |(count, hosts): (&Count, &HostSet)| {
                    let mut hosts = hosts.iter().filter(|host| count.rooms[host.index()] > 0).collect_vec();
                    // Where all the work that is not ours has just ended, the emptiest hosts are the least to hold.
                    (time == UNKNOWN)
                        .then(|| hosts.sort_by_key(|host| std::cmp::Reverse(scene.world.hosts[host.index()].free())));
                    Candidates::listed(hosts)
                };
                let mut candidates = counts.iter().zip(hosts).map(candidates).collect_vec();
                if let Ok(found) = self.fit(who, &mut candidates, window, scene) {
                    return Some(found);
                }
            }
            time = self.timeline(scene).next_after(time)?;
        }
        None
    }

    /// A time before which the job's hosts lack the slots for it, unless they do until `before`.
    fn enough_slots_from(&mut self, who: Applicant, hosts: &[HostSet], before: u64, scene: &Scene) -> Option<u64> {
        let (bucket, present, now) = (scene.catalogue.get(who.bucket), &*scene.world, scene.now.max(1));
        let ([need], [hosts], timeline) = (&bucket.needs[..], hosts, &mut self.timeline.as_mut()?.0) else {
            return Some(now);
        };
        let useful = |host: HostIndex, free: i64, time: u64| {
            let (state, window) = (present.hosts[host.index()], window_of(bucket, time));
            let least = if need.is_exclusive { state.slots } else { present.fewest_on(need, host) };
            if free < least.into() {
                0
            } else {
                Ceilings { marks: &self.marks, job: who.job, window, ..Ceilings::none() }.highest(host).min(free as u32)
            }
        };
        let (mut free, mut count) =
            (vec![0; present.hosts.len()], Count { rooms: vec![0; present.hosts.len()], total: 0 });
        let mut capacity = 0;
        for host in hosts.iter() {
            let state = present.hosts[host.index()];
            (free[host.index()], capacity) =
                (i64::from(state.slots) - i64::from(state.foreign + state.used), capacity + u64::from(state.slots));
            count.set(host, useful(host, free[host.index()], now));
        }
        let (needed, mut time, mut steps) = (u64::from(*need.slots.start()), now, 0);
        // Past this, hosts gain slots that no event tells of.
        let last = if timeline.has_foreign_work() { before.min(UNKNOWN) } else { before };
        for (at, host, gain) in
            timeline.changes().take_while(|_| capacity >= needed).filter(|&(_, host, _)| hosts.contains(host))
        {
            if at > time && (count.total >= needed || at >= last) {
                break;
            }
            (time, steps, free[host.index()]) = (time.max(at), steps + 1, free[host.index()] + gain);
            // The promises that start at this very time no longer bound it, once they are counted here.
            count.set(host, useful(host, free[host.index()], time + 1));
        }
        timeline.steps += steps;
        if count.total >= needed { Some(time) } else { (capacity >= needed && last < before).then_some(last) }
    }
}
