//! A job while it has processes: its limits, its use, and its ending.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use anyhow::Result;
use jobs::{Cause, Ending, Usage, protocol::Launch};
use libc::{SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGUSR2};
use model::JobId;

use super::{
    TICK,
    account::Account,
    launch::{Launched, launch},
    process::{self, Reaped},
    report, tree,
};

/// How often memory is looked at under a limit.
const WATCHFUL_TICK: Duration = Duration::from_millis(200);
/// How often SIGKILL is sent again, for processes that were forked meanwhile.
const KILL_TICK: Duration = Duration::from_millis(20);

pub struct Running {
    launched: Launched,
    started: Instant,
    next_look: Instant,
    /// When its run limit is reached. Time that it spends suspended moves this on.
    deadline: Option<Instant>,
    suspended_since: Option<Instant>,
    memory_limit: Option<f64>,
    grace: Duration,
    /// Once it is being ended: the signals still to send, and when the next is due.
    ladder: Option<(&'static [i32], Instant)>,
    /// As far as it is known. Its CPU time is that of the processes that have been reaped.
    ending: Ending,
}

impl Running {
    pub fn start(id: JobId, order: &Launch, own: &Account) -> Result<Self> {
        let (launched, started, spec) = (launch(id, order, own)?, Instant::now(), &order.submitted.spec);
        Ok(Running {
            launched,
            started,
            next_look: started + WATCHFUL_TICK,
            deadline: spec.request.run_limit.map(|seconds| started + Duration::from_secs(seconds.into())),
            suspended_since: None,
            memory_limit: spec.memory_limit,
            grace: Duration::from_secs(order.grace_seconds.into()),
            ladder: None,
            ending: Ending::default(),
        })
    }

    fn running_deadline(&self) -> Option<Instant> {
        self.deadline.filter(|_| self.suspended_since.is_none() && self.ladder.is_none())
    }

    pub fn time_to_next_look(&self) -> Duration {
        let others = self.running_deadline().into_iter().chain(self.ladder.map(|(_, due)| due));
        others.fold(self.next_look, Instant::min) - Instant::now()
    }

    pub fn suspend(&mut self, is_suspended: bool) {
        match (self.suspended_since, is_suspended && self.ladder.is_none()) {
            (None, true) => {
                self.suspended_since = Some(Instant::now());
                // The second round finds what was forked during the first.
                (0..2).for_each(|_| tree::signal(SIGSTOP));
            }
            (Some(since), false) => {
                (self.deadline, self.suspended_since) =
                    (self.deadline.map(|deadline| deadline + since.elapsed()), None);
                tree::signal(SIGCONT);
            }
            _ => {}
        }
    }

    pub fn kill(&mut self, is_immediate: bool) {
        self.end(Some(Cause::Killed), if is_immediate { &[SIGKILL] } else { &[SIGINT, SIGTERM, SIGKILL] });
    }

    /// Starts down a ladder of signals, unless it is further down another.
    fn end(&mut self, cause: Option<Cause>, signals: &'static [i32]) {
        if self.ending.status.is_none() {
            self.ending.cause = self.ending.cause.take().or(cause);
        }
        if self.ladder.is_none_or(|(left, _)| signals.len() <= left.len()) {
            self.ladder = Some((signals, Instant::now()));
        }
    }

    /// The job's end, once none of its processes is left.
    pub fn reap(&mut self) -> Option<Ending> {
        let was_alive = self.ending.status.is_none();
        loop {
            match process::reap() {
                Reaped::Child(pid, status, Usage { cpu_seconds, most_megabytes, .. }) => {
                    self.ending.status = self.ending.status.or((pid == self.launched.pid).then_some(status));
                    self.ending.usage.cpu_seconds += cpu_seconds;
                    self.ending.usage.most_megabytes = self.ending.usage.most_megabytes.max(most_megabytes);
                }
                Reaped::NoneYet => {
                    (was_alive && self.ending.status.is_some()).then(|| self.end(None, &[SIGTERM, SIGKILL]));
                    return None;
                }
                Reaped::NoChildren => break,
            }
        }
        let ending = Ending { elapsed: self.started.elapsed().as_millis().try_into().ok(), ..self.ending.clone() };
        self.launched.report.iter().for_each(|mut file| _ = file.write_all(report::closing(&ending).as_bytes()));
        self.launched.unasked = None;
        Some(ending)
    }

    /// Enforces the limits, and gives the job's use if it was time to measure that.
    pub fn look(&mut self) -> Option<Usage> {
        let now = Instant::now();
        if self.running_deadline().is_some_and(|deadline| deadline <= now) {
            self.end(Some(Cause::RunLimit), &[SIGUSR2, SIGTERM, SIGKILL]);
        }
        let usage = (self.next_look <= now).then(|| self.measure());
        if let Some((signals, _)) = self.ladder.filter(|(_, due)| *due <= Instant::now()) {
            tree::signal(signals[0]);
            self.ladder =
                Some(if signals.len() > 1 { (&signals[1..], now + self.grace) } else { (signals, now + KILL_TICK) });
            self.suspend(false);
        }
        usage
    }

    fn measure(&mut self) -> Usage {
        let (start, Usage { cpu_seconds, mut megabytes, .. }) = (Instant::now(), tree::usage());
        if let Some(limit) = self.memory_limit.filter(|&limit| megabytes > limit) {
            megabytes = tree::exact_megabytes();
            (megabytes > limit).then(|| self.end(Some(Cause::MemoryLimit), &[SIGKILL]));
        }
        let (usage, tick) = (&mut self.ending.usage, if self.memory_limit.is_some() { WATCHFUL_TICK } else { TICK });
        usage.most_megabytes = usage.most_megabytes.max(megabytes);
        self.next_look = start + tick.max(10 * start.elapsed()).min(10 * TICK);
        Usage { cpu_seconds: usage.cpu_seconds + cpu_seconds, megabytes, ..*usage }
    }
}
