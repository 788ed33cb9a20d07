//! How a job ended.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a job's processes have used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// CPU time.
    pub cpu_seconds: f64,
    /// Resident memory now.
    pub megabytes: f64,
    /// The most that it has been.
    pub most_megabytes: f64,
}

/// How a job's first process ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    /// It exited with this code.
    Code(i32),
    /// This signal ended it.
    Signal(i32),
}

impl Status {
    /// The code that a shell would give.
    pub fn code(self) -> i32 {
        match self {
            Status::Code(code) => code,
            Status::Signal(signal) => 128 + signal,
        }
    }
}

/// What ended a job that did not end by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// `bkill`
    Killed,
    /// `bkill -r`
    Removed,
    /// `-W`
    RunLimit,
    /// `-M`
    MemoryLimit,
    /// Its command could not be started, for this reason.
    NotStarted(String),
    /// Its supervisor died, or its host started again.
    Lost,
}

/// The end of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// Nothing if it never ran, or nobody saw.
    pub status: Option<Status>,
    /// Nothing if it ended by itself.
    pub cause: Option<Cause>,
    /// What it used.
    pub usage: Usage,
    /// The milliseconds from its start, by its host's clock.
    pub elapsed: Option<u32>,
}

impl Ending {
    /// One with no process to tell of.
    pub fn because(cause: Cause) -> Self {
        Ending { cause: Some(cause), ..Ending::default() }
    }

    /// Whether it exited with 0 of its own accord.
    pub fn is_success(&self) -> bool {
        self.cause.is_none() && self.status == Some(Status::Code(0))
    }

    /// LSF's words for the cause.
    pub fn reason(&self, is_by_owner: bool) -> Option<String> {
        let (code, who) = if is_by_owner { ("OWNER", "owner") } else { ("ADMIN", "root or an administrator") };
        Some(match self.cause.as_ref()? {
            Cause::Killed => format!("TERM_{code}: job killed by {who}"),
            Cause::Removed => format!("TERM_FORCE_{code}: job removed by {who} without waiting for its host"),
            Cause::RunLimit => "TERM_RUNLIMIT: job killed after reaching its run time limit".into(),
            Cause::MemoryLimit => "TERM_MEMLIMIT: job killed after reaching its memory usage limit".into(),
            Cause::NotStarted(reason) => format!("TERM_OTHER: job could not start: {reason}"),
            Cause::Lost => "TERM_UNKNOWN: job lost, because its host started again or its supervisor died".into(),
        })
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            _ if self.is_success() => f.write_str("Done successfully"),
            Some(status) => write!(f, "Exited with exit code {}", status.code()),
            None => f.write_str("Exited"),
        }
    }
}
