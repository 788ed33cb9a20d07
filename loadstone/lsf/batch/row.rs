//! One job in a listing, and how it has spent its time.

use std::rc::Rc;

use jobs::{Job, Millis, State, Submitted, Usage, protocol::Live};
use model::JobId;

pub struct Row {
    pub id: JobId,
    pub submitted: Rc<Submitted>,
    pub job: Job,
    pub live: Live,
}

/// The seconds that a job has spent in each state.
#[derive(Default)]
pub struct Times {
    pub pending: f64,
    pub held: f64,
    pub running: f64,
    pub suspended: f64,
    pub unknown: f64,
}

impl Times {
    pub fn total(&self) -> f64 {
        self.pending + self.held + self.running + self.suspended + self.unknown
    }

    fn add(&mut self, job: &Job, millis: Millis) {
        let seconds = millis.max(0) as f64 / 1e3;
        match job.state() {
            State::Done | State::Exited => {}
            _ if job.is_host_lost() => self.unknown += seconds,
            State::Pending => self.pending += seconds,
            State::Held => self.held += seconds,
            State::Running => self.running += seconds,
            State::Suspended => self.suspended += seconds,
        }
    }
}

impl Row {
    pub fn name(&self) -> String {
        let name = self.submitted.name();
        if self.id.index() == 0 { name.into() } else { format!("{name}[{}]", self.id.index()) }
    }

    /// The seconds for which it may run: on its host, once it has one.
    pub fn run_limit(&self) -> Option<u32> {
        self.job.dispatch().map_or(self.submitted.effective.run_limit, |dispatch| dispatch.run_limit)
    }

    /// What its host has measured.
    pub fn usage(&self) -> Option<Usage> {
        self.job.final_usage().or(self.live.usage)
    }

    /// Its times up to `now`, or up to its end.
    pub fn times(&self, now: Millis) -> Times {
        let mut job = Job::new(self.submitted.spec.is_held);
        let mut since = self.submitted.at;
        let mut times = Times::default();
        for entry in self.job.history() {
            times.add(&job, entry.at - since);
            job.apply(entry.at, entry.event.clone()).ok();
            since = entry.at;
        }
        times.add(&job, now - since);
        times
    }

    /// The seconds that it has been on its hosts and not suspended. The host's own measure counts where there is one,
    /// since the master's clock may have been set meanwhile.
    pub fn run_seconds(&self, now: Millis) -> f64 {
        let by_history = || {
            let times = self.times(now);
            times.running + times.unknown
        };
        match self.usage() {
            Some(usage) if self.job.state().is_finished() => usage.run_seconds,
            Some(usage) => usage.run_seconds.max(by_history()),
            None => by_history(),
        }
    }
}
