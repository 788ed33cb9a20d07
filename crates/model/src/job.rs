//! What a job asks for, as far as placing it goes.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Text, policy::NameList};

/// A job's number. Of two jobs in queues of one priority, the lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

impl JobId {
    /// The element of submission `number` with this index, which is 0 unless it is an array.
    pub fn new(number: u32, index: u32) -> Self {
        JobId(u64::from(number) << 32 | u64::from(index))
    }

    /// The number that `bsub` printed.
    pub fn number(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The array index, or 0.
    pub fn index(self) -> u32 {
        self.0 as u32
    }
}

impl std::fmt::Display for JobId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.index() {
            0 => write!(f, "{}", self.number()),
            index => write!(f, "{}[{index}]", self.number()),
        }
    }
}

/// Some of a running job's tasks on one host. One with no tasks only keeps other jobs from the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    /// The host.
    pub host: Text,
    /// The tasks.
    pub tasks: u32,
    /// The simple requirement that they are for, counted through all alternatives.
    pub need: u32,
    /// The branch of its rusage.
    pub choice: u16,
    /// Whether no other job may use the host.
    pub is_exclusive: bool,
}

/// A job as it was submitted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRequest {
    /// Who submitted it.
    pub user: Text,
    /// `-q`: the queues to try, or none for the default ones.
    pub queues: Vec<Text>,
    /// `-P`
    pub project: Option<Text>,
    /// `-n`
    pub slots: Option<RangeInclusive<u32>>,
    /// Each `-R`.
    pub requirements: Vec<String>,
    /// `-m`
    pub hosts: Option<NameList>,
    /// `-x`
    pub is_exclusive: bool,
    /// `-W`, in seconds.
    pub run_limit: Option<u32>,
    /// `-We`, in seconds.
    pub estimate: Option<u32>,
}

/// The attributes of a job that a host's `ACCEPT` can read, with their kinds.
pub const JOB_ATTRIBUTES: [(&str, crate::Kind); 6] = {
    use crate::Kind::*;
    [
        ("job.user", String),
        ("job.queue", String),
        ("job.project", String),
        ("job.slots", Number),
        ("job.mem", Number),
        ("job.runlimit", Number),
    ]
};
