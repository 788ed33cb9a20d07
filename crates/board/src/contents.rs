//! What the scheduler shows.

use model::{Text, is_default, policy::Setting};
use serde::{Deserialize, Serialize};

use crate::Posted;

/// Slots, reservations and counts.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Board {
    /// The scheduler's process.
    pub pid: u32,
    /// When it started, in milliseconds since 1970.
    pub started: i64,
    /// The servers, in name order.
    pub hosts: Vec<Host>,
    /// The queues, highest priority first.
    pub queues: Vec<Queue>,
    /// The parameters in force, as lsb.params would give them.
    pub parameters: Vec<(Text, String)>,
    /// The unfinished jobs.
    pub jobs: Counts,
    /// What it has done since it started.
    pub totals: Totals,
    /// The buckets that have waiting jobs.
    pub buckets: usize,
    /// The distinct select terms of the last whole cycle.
    pub criteria: usize,
    /// The users who have unfinished jobs.
    pub users: usize,
    /// The groups of lsb.users.
    pub user_groups: usize,
    /// The scheduler's open files.
    pub open_files: u64,
    /// The most that it may have.
    pub max_open_files: u64,
    /// Its rates and levels.
    pub metrics: Vec<Metric>,
}

/// A count by period, or a level at each period's end.
#[derive(Debug, Serialize, Deserialize)]
pub struct Metric {
    /// LSF's name for it.
    pub name: String,
    /// In the running period.
    pub current: f64,
    /// The most in any.
    pub most: f64,
    /// The least.
    pub least: f64,
    /// The mean.
    pub mean: f64,
    /// In all together, if it is a count.
    pub total: Option<f64>,
}

impl Metric {
    /// The length of a period.
    pub const PERIOD_SECONDS: u64 = 60;
}

impl Posted for Board {
    const ROLE: &str = "b-board";
}

/// Unfinished jobs, or their slots.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// `PEND` and `PSUSP`.
    pub pending: u64,
    /// `RUN` and `UNKWN`.
    pub running: u64,
    /// `USUSP`
    pub suspended: u64,
}

impl Counts {
    /// All together.
    pub fn all(self) -> u64 {
        self.pending + self.running + self.suspended
    }
}

/// Counters.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// Jobs accepted.
    pub submitted: u64,
    /// Jobs started.
    pub dispatched: u64,
    /// Dispatches whose command never ran.
    pub not_started: u64,
    /// Jobs finished.
    pub completed: u64,
    /// Queries of jobs.
    pub queries: u64,
    /// Cycles, whole or not.
    pub cycles: u64,
    /// Their time in all.
    pub cycle_seconds: f64,
    /// The last one's.
    pub last_cycle_seconds: f64,
}

/// Whether a host takes work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum HostStatus {
    /// It does.
    Ok,
    /// It does not report load.
    Unavailable,
    /// Its agent is not in touch with the scheduler.
    Unreachable,
    /// `badmin hclose`
    Closed,
    /// Its load is beyond a threshold.
    Busy,
    /// It is outside its windows.
    OutsideWindow,
    /// An exclusive job has it.
    Exclusive,
    /// It has no free slot.
    Full,
}

impl HostStatus {
    /// LSF's word.
    pub fn word(self) -> &'static str {
        match self {
            HostStatus::Ok => "ok",
            HostStatus::Unavailable => "unavail",
            HostStatus::Unreachable => "unreach",
            HostStatus::Closed => "closed_Adm",
            HostStatus::Busy => "closed_Busy",
            HostStatus::OutsideWindow => "closed_Wind",
            HostStatus::Exclusive => "closed_Excl",
            HostStatus::Full => "closed_Full",
        }
    }
}

/// One host.
#[derive(Debug, Serialize, Deserialize)]
pub struct Host {
    /// Its name.
    pub name: Text,
    /// Whether it takes work.
    pub status: HostStatus,
    /// Its slots.
    pub slots: u32,
    /// Its `JL/U`.
    pub slots_per_user: Option<u32>,
    /// The slots that jobs have, and as `pending` those that are kept for a job that waits.
    pub taken: Counts,
    /// What is reserved on it, or in a pool that it shares.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reserved: Vec<(Text, f64)>,
    /// The megabytes that another job could reserve there.
    pub available_memory: Option<f64>,
    /// The users whose jobs it does not get for now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bars: Vec<Bar>,
}

/// A host gets none of a user's jobs, because they keep failing there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bar {
    /// The user.
    pub user: Text,
    /// How many have failed in a row.
    pub failures: u32,
    /// How the one that brought the bar about failed.
    pub last_failure: String,
    /// When the host is tried again, in milliseconds since 1970.
    pub until: i64,
    /// Whether such jobs are known to do better on other hosts. Until then the bar only has them tried there.
    pub is_confirmed: bool,
}

/// One queue.
#[derive(Debug, Serialize, Deserialize)]
pub struct Queue {
    /// Its name.
    pub name: Text,
    /// The higher goes first.
    pub priority: i32,
    /// Why it takes no job, if it does not.
    pub fault: Option<String>,
    /// Whether it is within its windows.
    pub is_active: bool,
    /// Its settings as lsb.queues gives them.
    pub settings: Vec<Setting>,
    /// The slots of its jobs.
    pub slots: Counts,
    /// The free slots that are kept for its waiting jobs.
    pub kept: u64,
}

/// The last cycle that tried every bucket.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cycle {
    /// When it ran, in milliseconds since 1970.
    pub at: i64,
    /// The hosts.
    pub hosts: usize,
    /// The jobs that it started.
    pub started: usize,
    /// The milliseconds that it took.
    pub milliseconds: f64,
    /// Each phase, and the milliseconds that all threads spent on it.
    pub phases: Vec<(Text, f64)>,
    /// The shared patterns, most used first.
    pub patterns: Vec<Pattern>,
    /// The buckets that have unfinished jobs.
    pub buckets: Vec<Bucket>,
}

impl Posted for Cycle {
    const ROLE: &str = "b-cycle";
}

/// Terms that were evaluated once for several buckets.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pattern {
    /// The terms.
    pub pattern: String,
    /// The hosts that pass them.
    pub hosts: usize,
    /// The buckets that started from them.
    pub uses: usize,
}

/// Jobs with the same needs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Bucket {
    /// Their owner.
    pub user: Text,
    /// Their queue.
    pub queue: Text,
    /// The fewest slots of each.
    pub slots: u32,
    /// Those that wait for hosts.
    pub waiting: usize,
    /// The hosts with a free slot that pass their select.
    pub hosts: Option<usize>,
    /// Their combined requirement.
    pub requirement: String,
}
