//! Run limits that name a host or a model, as `-W 10/hostA` does: a slower host gets more time.

use model::{HostIndex, JobId, Snapshot, Text, builtin::CPUF};
use smallvec::SmallVec;

use crate::Planner;

/// A run limit as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NamedLimit {
    pub seconds: u32,
    /// The host or model on which it is that long. With none it is that long everywhere.
    pub host: Option<Text>,
}

/// The limits that a job is under: its own, and its queue's longest where the two may differ from host to host.
#[derive(Default)]
pub struct RunLimits(SmallVec<[ScaledLimit; 1]>);

struct ScaledLimit {
    seconds: u32,
    cpu_factor: Option<f64>,
}

fn cpu_factor(snapshot: &Snapshot, host: HostIndex) -> f64 {
    snapshot.value(host, CPUF).number().filter(|factor| *factor > 0.0).unwrap_or(1.0)
}

/// The CPU factor of a host or a model.
pub fn cpu_factor_of(name: &str, snapshot: &Snapshot) -> Result<f64, String> {
    if let Some(host) = snapshot.roster.find(name) {
        return Ok(cpu_factor(snapshot, host));
    }
    match snapshot.schema().about.models.iter().find(|model| model.name == name) {
        Some(model) => Ok(model.cpu_factor),
        None => Err(format!("{name}: Bad host specification: a run limit names a host or a model")),
    }
}

impl RunLimits {
    pub fn new(limits: &[NamedLimit], snapshot: &Snapshot) -> Result<Self, String> {
        let mut scaled = SmallVec::new();
        for limit in limits {
            let cpu_factor = limit.host.as_ref().map(|name| cpu_factor_of(name, snapshot)).transpose()?;
            scaled.push(ScaledLimit { seconds: limit.seconds, cpu_factor });
        }
        Ok(RunLimits(scaled))
    }

    fn seconds_at(&self, host_factor: f64) -> Option<u32> {
        let seconds = |limit: &ScaledLimit| match limit.cpu_factor {
            Some(factor) => (f64::from(limit.seconds) * factor / host_factor).ceil() as u32,
            None => limit.seconds,
        };
        self.0.iter().map(seconds).min()
    }

    /// The limit on the slowest host, which is what backfill must allow for.
    pub fn longest(&self, snapshot: &Snapshot) -> Option<u32> {
        if self.0.iter().all(|limit| limit.cpu_factor.is_none()) {
            return self.seconds_at(1.0);
        }
        self.seconds_at(snapshot.hosts().map(|host| cpu_factor(snapshot, host)).reduce(f64::min).unwrap_or(1.0))
    }
}

impl Planner {
    /// The seconds for which a job that this planner has just placed may run on its first host.
    pub fn run_limit_of(&self, job: JobId) -> Option<u32> {
        let running = self.running.get(&job)?;
        let first_host = running.shares.first()?.host?;
        self.bucket(running.bucket).run_limits.seconds_at(cpu_factor(&self.world.reported, first_host))
    }
}
