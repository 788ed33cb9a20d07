//! What a job asks for, as far as placing it goes.

use std::ops::RangeInclusive;

use crate::{Text, policy::NameList};

/// A job's number. Of two jobs in queues of one priority, the lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u64);

/// A job as it was submitted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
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
