//! How a job ended.

use std::fmt;

use model::{Text, is_default};
use serde::{Deserialize, Serialize};

/// What a job's processes have used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// CPU time.
    pub cpu_seconds: f64,
    /// The time for which it has run and not been suspended, by a clock of its host that is never set.
    pub run_seconds: f64,
    /// Its memory now.
    #[serde(skip_serializing_if = "is_default")]
    pub megabytes: f64,
    /// The most that its memory has been.
    pub peak_megabytes: f64,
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
    /// No host could start its command. This is the last host's reason.
    NotStarted(String),
    /// Its supervisor died, or its host started again.
    Lost,
    /// Its end was stored, and then the job store was restored from an older copy.
    StoreRestored,
}

/// Why an attempt never started. Nothing of the job has run, so it can wait again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StartFailure {
    /// The host's agent died while it was passing the job on.
    NotDelivered,
    /// The host tried, and failed for this reason.
    Failed(String),
}

impl fmt::Display for StartFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            StartFailure::NotDelivered => f.write_str("the host's agent was stopped meanwhile"),
            StartFailure::Failed(reason) => f.write_str(reason),
        }
    }
}

/// The end of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// Nothing if it never ran, or nobody saw.
    pub status: Option<Status>,
    /// Nothing if it ended by itself.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,
    /// What it used.
    pub usage: Usage,
    /// The milliseconds from its start, by the same clock as its run time.
    pub elapsed: Option<u64>,
    /// The processes that were killed because they outstayed its command, each as `NAME (PID)`.
    #[serde(skip_serializing_if = "is_default")]
    pub leftovers: Vec<Text>,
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

    /// A sentence that names its leftovers, if any were killed.
    pub fn leftovers_in_words(&self) -> Option<String> {
        let names = self.leftovers.join(", ");
        (!names.is_empty())
            .then(|| format!("Killed because they were still running after the command had ended: {names}"))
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
            Cause::StoreRestored => "TERM_UNKNOWN: job has ended, but the job store was restored from before".into(),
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
