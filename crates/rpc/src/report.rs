//! What agents and the master tell each other.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use model::{ElimSettings, Text, builtin::LOAD_INDICES};

/// The times between reports that an agent may choose.
pub const INTERVALS: std::ops::RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(24);

/// All that an agent knows of its host. The parts that seldom change are shared with the report before it until they do.
#[derive(Clone, Debug)]
pub struct Report {
    /// When the load was sampled. On the master, by its own clock.
    pub sampled: Instant,
    /// The static values.
    pub description: Arc<Description>,
    /// What the ELIMs have said.
    pub externals: Arc<Externals>,
    /// The load indices, or NaN.
    pub load: [f64; LOAD_INDICES.len()],
    /// The seconds since each ELIM's last report, or NaN.
    pub elim_ages: Vec<f64>,
}

/// A host as it sees itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    /// The time between its reports.
    pub interval: Duration,
    /// Resources and their values; of two for one resource the later counts.
    pub values: Vec<(Text, Text)>,
}

/// The state of a host's ELIMs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Externals {
    /// Their names.
    pub elims: Vec<Text>,
    /// The values that are believed; of two for one resource the later counts.
    pub values: Vec<(Text, Text)>,
    /// How often they have been restarted since the agent started.
    pub restarts: u64,
}

/// What the master wants of a host's ELIMs.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// The resources to report: `LSF_RESOURCES`.
    pub resources: Vec<Text>,
    /// How to run them.
    pub settings: ElimSettings,
}
