//! A job while it has processes: its limits, its use, and its ending.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use anyhow::Result;
use jobs::{Cause, Ending, Grace, Usage, protocol::Launch};
use model::JobId;
use nix::sys::signal::Signal;

use super::{
    TICK,
    account::Account,
    launch::{Launched, launch},
    memory,
    process::{self, Reaped},
    report, signals, tree,
};

/// How often memory is looked at under a limit.
const WATCHFUL_TICK: Duration = Duration::from_millis(200);
/// How often SIGKILL is sent again, for processes that were forked meanwhile.
const KILL_TICK: Duration = Duration::from_millis(20);
/// The most leftovers that an ending names.
const MAX_NAMED_LEFTOVERS: usize = 10;

/// The steps by which a job is ended, in order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Step {
    /// SIGUSR2, at the run limit.
    SaveWork,
    Interrupt,
    Terminate,
    Kill,
}

/// A job that is being ended.
#[derive(Clone, Copy)]
struct Shutdown {
    next: Step,
    due: Instant,
}

pub struct Running {
    launched: Launched,
    started: Instant,
    next_look: Instant,
    run_limit: Option<Duration>,
    run_limit_grace: Duration,
    terminate_interval: Duration,
    suspended_since: Option<Instant>,
    /// The time that it has spent suspended before that.
    time_suspended: Duration,
    /// The megabytes past which it is killed, and whether the last sample was past them.
    memory_limit: Option<f64>,
    was_over_memory_limit: bool,
    /// The most that one process has had mapped of files, and the highest peak that the kernel gave for one.
    file_megabytes: f64,
    peak_with_files: f64,
    /// Once its command has ended by itself: its run time when the processes that are left are asked to end.
    leftovers_limit: Option<Duration>,
    shutdown: Option<Shutdown>,
    /// As far as it is known. Its CPU time is that of the processes that have been reaped.
    ending: Ending,
}

impl Running {
    pub fn start(id: JobId, order: &Launch, own: &Account) -> Result<Self> {
        let launched = launch(id, order, own)?;
        let started = Instant::now();
        let is_memory_enforced = order.memory_enforcement.kills_job || order.submitted.spec.has_hard_memory_limit;
        let memory_limit = if is_memory_enforced { order.submitted.effective.memory_limit } else { None };
        Ok(Running {
            launched,
            started,
            next_look: started + WATCHFUL_TICK,
            run_limit: order.run_limit.map(|seconds| Duration::from_secs(seconds.into())),
            run_limit_grace: Duration::from_secs(order.run_limit_grace.into()),
            terminate_interval: Duration::from_secs(order.terminate_interval.into()),
            suspended_since: None,
            time_suspended: Duration::ZERO,
            memory_limit: memory_limit.map(|limit| limit.megabytes()),
            was_over_memory_limit: false,
            file_megabytes: 0.0,
            peak_with_files: 0.0,
            leftovers_limit: None,
            shutdown: None,
            ending: Ending::default(),
        })
    }

    /// The time since its start, less what it has spent suspended.
    fn run_time(&self) -> Duration {
        (self.suspended_since.unwrap_or_else(Instant::now) - self.started).saturating_sub(self.time_suspended)
    }

    /// The time until it has to be ended, unless it is suspended or already being ended.
    fn time_left(&self) -> Option<Duration> {
        if self.suspended_since.is_some() || self.shutdown.is_some() {
            return None;
        }
        Some(self.leftovers_limit.or(self.run_limit)?.saturating_sub(self.run_time()))
    }

    pub fn time_to_next_look(&self) -> Duration {
        let next = self.shutdown.map_or(self.next_look, |shutdown| shutdown.due.min(self.next_look));
        (next - Instant::now()).min(self.time_left().unwrap_or(Duration::MAX))
    }

    pub fn suspend(&mut self) {
        if self.suspended_since.is_none() && self.shutdown.is_none() {
            self.suspended_since = Some(Instant::now());
            signals::stop_all();
        }
    }

    pub fn resume(&mut self) {
        if let Some(since) = self.suspended_since.take() {
            self.time_suspended += since.elapsed();
            signals::continue_all();
        }
    }

    pub fn kill(&mut self, grace: Grace) {
        self.end(Cause::Killed, if grace == Grace::None { Step::Kill } else { Step::Interrupt });
    }

    /// A job whose command has already ended by itself keeps that outcome.
    fn end(&mut self, cause: Cause, step: Step) {
        if self.ending.status.is_none() && self.ending.cause.is_none() {
            self.ending.cause = Some(cause);
        }
        self.shut_down_from(step);
    }

    /// Takes this step now, unless the job is past it.
    fn shut_down_from(&mut self, step: Step) {
        if self.shutdown.is_none_or(|shutdown| shutdown.next <= step) {
            self.shutdown = Some(Shutdown { next: step, due: Instant::now() });
        }
    }

    /// The job's end, once none of its processes is left.
    pub fn reap(&mut self) -> Option<Ending> {
        loop {
            match process::reap() {
                Reaped::Child(child) => {
                    self.ending.usage.cpu_seconds += child.cpu_seconds;
                    self.peak_with_files = self.peak_with_files.max(child.peak_megabytes);
                    if child.pid == self.launched.pid && self.ending.status.is_none() {
                        self.ending.status = Some(child.status);
                        self.leftovers_limit = Some(self.run_time() + self.terminate_interval);
                    }
                }
                Reaped::NoneYet => return None,
                Reaped::NoChildren => return Some(self.finish()),
            }
        }
    }

    fn finish(&mut self) -> Ending {
        let mut ending = self.ending.clone();
        ending.elapsed = Some(self.started.elapsed().as_millis() as u64);
        ending.usage.run_seconds = self.run_time().as_secs_f64();
        // The kernel's peak catches what happened between samples.
        ending.usage.peak_megabytes = ending.usage.peak_megabytes.max(self.peak_with_files - self.file_megabytes);
        if let Some(file) = &mut self.launched.report {
            file.write_all(report::closing(&ending).as_bytes()).ok();
        }
        self.launched.default_output = None;
        ending
    }

    /// Enforces the limits, and gives the job's use if it was time to measure that.
    pub fn look(&mut self) -> Option<Usage> {
        if self.time_left() == Some(Duration::ZERO) {
            match self.leftovers_limit {
                Some(_) => self.end_leftovers(),
                None => self.end(Cause::RunLimit, Step::SaveWork),
            }
        }
        let usage = (self.next_look <= Instant::now()).then(|| self.measure());
        if let Some(shutdown) = self.shutdown.filter(|shutdown| shutdown.due <= Instant::now()) {
            self.take_step(shutdown.next);
        }
        usage
    }

    fn end_leftovers(&mut self) {
        let processes = tree::descendants();
        let named = processes.iter().filter(|process| !process.is_zombie()).take(MAX_NAMED_LEFTOVERS);
        self.ending.leftovers = named.map(|it| format!("{} ({})", it.stat.comm, it.stat.pid).into()).collect();
        self.shut_down_from(Step::Terminate);
    }

    fn take_step(&mut self, step: Step) {
        let (next, wait) = match step {
            Step::SaveWork => {
                signals::ask_to_end(Signal::SIGUSR2);
                (Step::Interrupt, self.run_limit_grace)
            }
            Step::Interrupt => {
                signals::ask_to_end(Signal::SIGINT);
                (Step::Terminate, self.terminate_interval)
            }
            Step::Terminate => {
                signals::ask_to_end(Signal::SIGTERM);
                (Step::Kill, self.terminate_interval)
            }
            Step::Kill => {
                signals::kill_all();
                (Step::Kill, KILL_TICK)
            }
        };
        self.shutdown = Some(Shutdown { next, due: Instant::now() + wait });
        self.resume();
    }

    fn measure(&mut self) -> Usage {
        let start = Instant::now();
        let processes = tree::descendants();
        let sample = memory::measure(&processes);
        let is_over = self.memory_limit.is_some_and(|limit| sample.megabytes > limit);
        if is_over && (sample.is_exact || self.was_over_memory_limit) {
            self.end(Cause::MemoryLimit, Step::Kill);
        }
        self.was_over_memory_limit = is_over;
        self.file_megabytes = self.file_megabytes.max(sample.file_megabytes);
        self.ending.usage.peak_megabytes = self.ending.usage.peak_megabytes.max(sample.megabytes);

        // Measuring a large job takes at most a tenth of the time, unless the job may be about to be killed.
        let tick = if self.memory_limit.is_some() { WATCHFUL_TICK } else { TICK };
        self.next_look =
            if is_over { Instant::now() + tick } else { start + tick.max(10 * start.elapsed()).min(10 * TICK) };
        let ticks: u64 =
            processes.iter().map(|it| it.stat.utime + it.stat.stime + (it.stat.cutime + it.stat.cstime) as u64).sum();
        Usage {
            cpu_seconds: self.ending.usage.cpu_seconds + ticks as f64 / procfs::ticks_per_second() as f64,
            run_seconds: self.run_time().as_secs_f64(),
            megabytes: sample.megabytes,
            peak_megabytes: self.ending.usage.peak_megabytes,
        }
    }
}
