//! What a job asks for, as far as placing it goes.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Kilobytes, Text, is_default, policy::NameList};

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

/// A job as it was submitted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRequest {
    /// Who submitted it.
    pub user: Text,
    /// `-q`: the queues to try, or none for the default ones.
    #[serde(skip_serializing_if = "is_default")]
    pub queues: Vec<Text>,
    /// `-P`
    #[serde(skip_serializing_if = "is_default")]
    pub project: Option<Text>,
    /// `-n`
    #[serde(skip_serializing_if = "is_default")]
    pub slots: Option<RangeInclusive<u32>>,
    /// `-nnodes` without `-n`: `slots` counts hosts, and the job gets every slot of each.
    #[serde(skip_serializing_if = "is_default")]
    pub takes_whole_hosts: bool,
    /// Each `-R`.
    #[serde(skip_serializing_if = "is_default")]
    pub requirements: Vec<String>,
    /// `-m`
    #[serde(skip_serializing_if = "is_default")]
    pub hosts: Option<NameList>,
    /// `-x`
    #[serde(skip_serializing_if = "is_default")]
    pub is_exclusive: bool,
    /// `-W`, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub run_limit: Option<u32>,
    /// The host or model in `-W 10/hostA`, on which the run limit is as long as it says.
    #[serde(skip_serializing_if = "is_default")]
    pub run_limit_host: Option<Text>,
    /// `-We`, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub estimate: Option<u32>,
    /// `-M`
    #[serde(skip_serializing_if = "is_default")]
    pub memory_limit: Option<Kilobytes>,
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
