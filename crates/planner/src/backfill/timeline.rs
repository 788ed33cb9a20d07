//! The ledger as it will be: a second world, moved back and forth over the ends of jobs and the starts of promised ones.
//!
//! Each host has a time of its own, and is brought along only when it is asked about. So a question costs what happens
//! on its hosts, not on the farm. Only jobs that hosts cannot account for one by one move with the timeline as a whole.

use std::collections::BTreeMap;

use model::{HostIndex, JobId};

use super::Scene;
use crate::{
    BucketId,
    bucket::Bucket,
    catalogue::Catalogue,
    ceilings::{UNKNOWN, Window},
    share::{Share, Shares},
    world::World,
};

/// A time, whether a job starts then rather than ends, and the job. Ends come first.
type Moment = (u64, bool, JobId);

/// A job on its hosts for a time.
#[derive(Clone, Copy)]
pub struct Stay<'a> {
    pub job: JobId,
    pub bucket: BucketId,
    pub window: Window,
    pub shares: &'a Shares,
}

/// A share comes to a host, or leaves it.
#[derive(Clone, Copy)]
pub struct Event {
    pub time: u64,
    job: JobId,
    share: Share,
    is_start: bool,
    is_first_host: bool,
    /// Nothing if the job moves with the timeline as a whole.
    bucket: Option<BucketId>,
}

impl Event {
    fn moment(&self) -> Moment {
        (self.time, self.is_start, self.job)
    }

    pub fn slots_freed(&self) -> i64 {
        i64::from(self.share.tasks) * if self.is_start { -1 } else { 1 }
    }

    /// Makes it happen in a world, or with a `sign` of -1 undoes it.
    #[inline]
    fn apply(&self, sign: i64, world: &mut World, catalogue: &Catalogue) {
        if let Some(bucket) = self.bucket.map(|id| catalogue.get(id)) {
            let sign = if self.is_start { sign } else { -sign };
            world.post(bucket, &self.share.after_another()[usize::from(self.is_first_host)..], sign);
            world.post_labels(bucket, &[self.share], sign);
        }
    }
}

/// One host's future.
#[derive(Clone, Default)]
struct Track {
    events: Vec<Event>,
    /// Its time, and the events up to and at that.
    at: u64,
    passed: u32,
    /// The slots that work which is not ours has. It all ends at [`UNKNOWN`].
    foreign: u32,
}

pub struct Timeline {
    /// All that happens up to and at `at` has happened in it, on the hosts that were brought there.
    pub world: World,
    /// Whether that world follows from the present one. While it does not, only the events are kept up.
    pub is_current: bool,
    at: u64,
    tracks: Vec<Track>,
    /// By host, the time of its first event, or 0. Most hosts are full until then, and a sweep reads no more of them.
    pub firsts: Vec<u64>,
    /// The jobs that draw on something in common, or may have two shares on a host.
    whole: BTreeMap<Moment, (BucketId, Shares)>,
    /// The work that has been done on it.
    pub steps: i64,
}

impl Timeline {
    pub fn new(scene: &Scene) -> Self {
        let world = World::new(scene.rules, &scene.world.reported, Some(scene.world));
        let (tracks, firsts) = (vec![Track::default(); world.hosts.len()], vec![0; world.hosts.len()]);
        let mut timeline =
            Timeline { world, is_current: false, at: 0, tracks, firsts, whole: BTreeMap::new(), steps: 0 };
        scene.running.iter().for_each(|(&job, running)| timeline.add(running.stay(job), scene.catalogue));
        timeline
    }

    /// Goes back to before any event, and takes the ledger of the present.
    pub fn restart(&mut self, present: &World) {
        self.world.copy_ledger(present);
        self.tracks.iter_mut().for_each(|track| (track.at, track.passed) = (0, 0));
        (self.at, self.is_current) = (0, true);
        self.take_load(present);
    }

    /// Takes the load of the present. Each host stays at its time.
    pub fn take_load(&mut self, present: &World) {
        self.world.copy_load(present);
        for (track, host) in self.tracks.iter_mut().zip(present.view.hosts()) {
            track.foreign = present.hosts[host.index()].foreign;
            self.world.set_foreign(host, if track.at < UNKNOWN { track.foreign } else { 0 });
        }
    }

    /// In the order in which they happen.
    #[inline]
    pub fn events_on(&self, host: HostIndex) -> &[Event] {
        &self.tracks[host.index()].events
    }

    /// The first time after `time` at which what jobs draw on in common may change.
    pub fn next_in_common(&self, time: u64) -> Option<u64> {
        self.whole.range((time.checked_add(1)?, false, JobId(0))..).next().map(|((time, ..), _)| *time)
    }

    /// Moves to `time`, and brings these hosts along.
    pub fn travel(&mut self, time: u64, hosts: impl IntoIterator<Item = HostIndex>, catalogue: &Catalogue) {
        let ([from, to], is_forward) = ([self.at.min(time), self.at.max(time)], time > self.at);
        let between = (from < to).then(|| self.whole.range((from + 1, false, JobId(0))..=(to, true, JobId(u64::MAX))));
        for (&(_, is_start, _), (bucket, shares)) in between.into_iter().flatten() {
            self.world.post_job(catalogue.get(*bucket), shares, if is_start == is_forward { 1 } else { -1 });
            self.steps += shares.len() as i64;
        }
        self.at = time;
        hosts.into_iter().for_each(|host| self.bring(host, catalogue));
    }

    /// Brings a host to the timeline's time.
    #[inline]
    pub fn bring(&mut self, host: HostIndex, catalogue: &Catalogue) {
        let (Track { events, at, passed, foreign }, time) = (&mut self.tracks[host.index()], self.at);
        if *at == time {
            return;
        }
        let (done, to_come) = events.split_at(*passed as usize);
        let (undone, due) = (
            done.iter().rev().take_while(|event| event.time > time),
            to_come.iter().take_while(|event| event.time <= time),
        );
        for (event, sign) in undone.map(|event| (event, -1)).chain(due.map(|event| (event, 1))) {
            event.apply(sign, &mut self.world, catalogue);
            (*passed, self.steps) = (passed.wrapping_add_signed(sign as i32), self.steps + 1);
        }
        if (*at < UNKNOWN) != (time < UNKNOWN) {
            self.world.set_foreign(host, if time < UNKNOWN { *foreign } else { 0 });
        }
        *at = time;
    }

    /// Adds a job. One whose window starts at 0 runs already.
    pub fn add(&mut self, stay: Stay, catalogue: &Catalogue) {
        self.change(stay, 1, catalogue);
    }

    pub fn remove(&mut self, stay: Stay, catalogue: &Catalogue) {
        self.change(stay, -1, catalogue);
    }

    #[inline]
    fn change(&mut self, Stay { job, bucket: id, window, shares }: Stay, sign: i64, catalogue: &Catalogue) {
        let bucket = catalogue.get(id);
        let is_whole = bucket.draws_in_common || shares.iter().any(|share| share.need != shares[0].need);
        let edges = &[(window.start, true), (window.end, false)][usize::from(window.start == 0)..];
        if self.is_current && if is_whole { (window.start..window.end).contains(&self.at) } else { window.start == 0 } {
            self.world.post_job(bucket, shares, sign);
        }
        for &(time, is_start) in edges {
            match sign {
                _ if !is_whole => {}
                1 => _ = self.whole.insert((time, is_start, job), (id, shares.clone())),
                _ => _ = self.whole.remove(&(time, is_start, job)),
            }
        }
        for (index, &share) in shares.iter().enumerate() {
            let Some(host) = share.host else { continue };
            let track = &mut self.tracks[host.index()];
            let (is_first_host, bucket) = (Bucket::is_first_host(&shares[..=index]), (!is_whole).then_some(id));
            for &(time, is_start) in edges {
                let event = Event { time, job, share, is_start, is_first_host, bucket };
                let place = track.events.partition_point(|other| other.moment() < event.moment());
                match sign {
                    1 => track.events.insert(place, event),
                    _ => _ = track.events.remove(place),
                }
                if self.is_current && time <= track.at {
                    event.apply(sign, &mut self.world, catalogue);
                    track.passed = track.passed.wrapping_add_signed(sign as i32);
                }
            }
            self.firsts[host.index()] = track.events.first().map_or(0, |event| event.time);
        }
    }
}
