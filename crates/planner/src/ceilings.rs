//! What promises leave of each host. This only saves hopeless attempts; the timeline has the last word.

use std::cell::Cell;

use model::{HostIndex, JobId};

/// Times from here on are not known. Jobs with no limit end then, in the order in which they started.
pub const UNKNOWN: u64 = 1 << 60;
/// No reservation counts on an end from here on. Jobs that a drain has given up on end then.
pub const NEVER: u64 = 1 << 61;
/// A job whose run limit is at most so many seconds may start on what a drain holds.
pub const SHORT_RUN_LIMIT: u32 = 3600;

/// A promise's claim on one host.
#[derive(Clone, Copy)]
pub struct Mark {
    pub job: JobId,
    pub start: u64,
    /// For a drain, a time before which it will not be over if jobs use their limits.
    pub drained_after: u64,
    /// Whether it binds the jobs that are being tried, which it does not those of higher queues.
    pub binds: bool,
    /// The slots that are still free there when it starts.
    pub spare: i64,
    /// The tasks that it could move to other hosts.
    pub movable: u32,
}

/// Those on one host.
pub type Marks = smallvec::SmallVec<[Mark; 1]>;

/// The time for which a job would hold its hosts. With a `start` of 0 it starts now.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: u64,
    pub end: u64,
    /// Whether the job is so short that it starts regardless of drains. It cannot starve one: once only such jobs are
    /// in a drain's way, that reservation has a known time.
    pub passes_drains: bool,
}

impl Window {
    pub fn new(start: u64, end: u64) -> Self {
        Window { start, end, passes_drains: false }
    }

    /// Whether the job may be in the way of one that starts at `time`. A drain has no known time.
    #[inline]
    pub fn covers(self, time: u64) -> bool {
        time >= self.start && (time < self.end || (time >= UNKNOWN && !self.passes_drains))
    }
}

/// The most tasks that one job may put on each host.
pub struct Ceilings<'a> {
    pub marks: &'a [Marks],
    pub job: JobId,
    pub window: Window,
    /// Whether promised hosts are left alone altogether, and whether the job will get no other try.
    pub avoids: bool,
    pub is_last_try: bool,
    /// The promises that an earlier try would have broken, once for each try. The next leaves one where it is, and the
    /// one after that keeps off its hosts.
    pub firm: &'a [JobId],
    /// Set once avoiding has kept the job from a host that it might have had.
    pub has_avoided: Cell<bool>,
}

impl Ceilings<'_> {
    /// No limit on any host.
    pub fn none() -> Self {
        Ceilings {
            marks: &[],
            job: JobId(0),
            window: Window::new(0, 0),
            avoids: false,
            is_last_try: false,
            firm: &[],
            has_avoided: Cell::new(false),
        }
    }

    pub fn in_the_way(&self, host: HostIndex) -> impl Iterator<Item = &Mark> {
        self.marks.get(host.index()).into_iter().flatten().filter(|mark| {
            self.window.covers(mark.start) && self.window.end > mark.drained_after && mark.job != self.job
        })
    }

    /// The ceiling of a job that does not avoid them. Only one that starts now may move a promised job.
    #[inline]
    pub fn highest(&self, host: HostIndex) -> u32 {
        let left = |mark: &Mark| match self.firm.iter().filter(|&&job| job == mark.job).count() {
            0 if self.window.start == 0 => mark.spare + i64::from(mark.movable),
            0 | 1 => mark.spare,
            _ => 0,
        };
        self.in_the_way(host)
            .filter(|mark| mark.binds)
            .map(left)
            .min()
            .map_or(u32::MAX, |left| left.clamp(0, u32::MAX.into()) as u32)
    }

    /// Whether this try or a later one could put anything on a host.
    #[inline]
    pub fn may_allow(&self, host: HostIndex) -> bool {
        if self.avoids && self.is_last_try { self.in_the_way(host).next().is_none() } else { self.highest(host) > 0 }
    }

    #[inline]
    pub fn at(&self, host: HostIndex) -> u32 {
        if self.in_the_way(host).next().is_none() {
            return u32::MAX;
        }
        let highest = self.highest(host);
        self.has_avoided.set(self.has_avoided.get() || (self.avoids && highest > 0));
        if self.avoids { 0 } else { highest }
    }
}
