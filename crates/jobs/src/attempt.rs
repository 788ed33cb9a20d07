//! One try at running a job.

use std::fmt;

use model::{Allocation, JobId, is_default};
use serde::{Deserialize, Serialize};

use crate::{Ending, Millis, StartFailure};

/// Names an attempt in every command to a host, and in every report from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    /// The job.
    pub job: JobId,
    /// Which of its attempts, from 1.
    pub attempt: u32,
    /// The epoch of the scheduler that dispatched it. No two runs of a scheduler share one, even on two copies of a
    /// store, so it tells this attempt from any other with the same numbers.
    pub master_epoch: u64,
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "job {} (attempt {})", self.job, self.attempt)
    }
}

/// A dispatch's place in the order of all the cluster's dispatches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DispatchStamp {
    /// The epoch of the scheduler that made it.
    pub master_epoch: u64,
    /// How many that scheduler had made before.
    pub serial: u64,
}

/// The decision to start a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dispatch {
    /// Which dispatch it is.
    pub stamp: DispatchStamp,
    /// What the attempt holds.
    pub allocation: Allocation,
    /// The first host's epoch. For as long as that lasts, the host can tell whether it has ever been given the job.
    pub host_epoch: u64,
    /// The seconds for which it may run on that host.
    #[serde(skip_serializing_if = "is_default")]
    pub run_limit: Option<u32>,
    /// The combined requirement under which it was placed. This is only shown.
    pub requirement: String,
    /// Its shape on the network in words, if it asked for one.
    #[serde(skip_serializing_if = "is_default")]
    pub shape: Option<String>,
}

/// One dispatch of a job, and what came of it.
#[derive(Clone, Copy, Debug)]
pub struct Attempt<'a> {
    /// Its place among the job's attempts, from 1.
    pub number: u32,
    /// When it was dispatched.
    pub start: Millis,
    /// Where, and with what.
    pub dispatch: &'a Dispatch,
    /// Nothing while it holds its allocation.
    pub end: Option<AttemptEnd<'a>>,
}

/// How an attempt came to an end.
#[derive(Clone, Copy, Debug)]
pub enum AttemptEnd<'a> {
    /// Its command never ran.
    NotStarted(&'a StartFailure),
    /// The job ended with it.
    Ended(&'a Ending),
}

impl Attempt<'_> {
    /// Its name, as an attempt of `job`.
    pub fn id(&self, job: JobId) -> AttemptId {
        AttemptId { job, attempt: self.number, master_epoch: self.dispatch.stamp.master_epoch }
    }
}
