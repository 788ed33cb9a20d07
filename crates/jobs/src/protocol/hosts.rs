//! Between the scheduler and the agents, and between an agent and its supervisors.

use std::sync::Arc;

use model::{Allocation, Text};
use serde::{Deserialize, Serialize};

use super::Unreadable;
use crate::{AttemptId, DispatchStamp, Ending, Grace, Payload, StartFailure, Submitted, Usage};

/// An agent's account of itself.
///
/// Within one host epoch, every attempt that the host was given is in `attempts` until the scheduler has had it
/// forgotten, and none was dispatched after `history.last_dispatch`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentHello {
    /// Its host.
    pub host: Text,
    /// Its own user, if it cannot run any other's jobs.
    pub only_user: Option<Text>,
    /// It changes whenever the host may have lost track of an attempt.
    pub host_epoch: u64,
    /// The attempts that the host has, whether they still run or not.
    pub attempts: Vec<HeldAttempt>,
    /// Whether some supervisor lives that has not said what it runs. It may have an attempt that is not listed.
    pub has_unidentified_supervisor: bool,
    /// What the host has been given.
    pub history: HostHistory,
}

/// An attempt on a host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldAttempt {
    /// Which.
    pub id: AttemptId,
    /// What it holds, for a scheduler whose store does not know it.
    pub allocation: Allocation,
}

/// What a host remembers of all the attempts that it has been given. A store that is behind this is an old copy.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostHistory {
    /// The latest.
    pub last_dispatch: Option<LastDispatch>,
    /// The highest job number among them.
    pub highest_job_number: u32,
}

/// The latest attempt that a host has been given.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LastDispatch {
    /// The attempt.
    pub attempt: AttemptId,
    /// Its place among all dispatches.
    pub stamp: DispatchStamp,
}

/// A supervisor's first message to an agent that did not start it.
#[derive(Debug, Serialize, Deserialize)]
pub struct SupervisorHello {
    /// Its [`VERSION`](super::VERSION).
    pub version: u32,
    /// Its attempt.
    pub attempt: HeldAttempt,
}

/// From the scheduler to an agent, and on to a supervisor.
#[derive(Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's comment names its fields")]
pub enum AgentCommand {
    /// Run the attempt as `launch` says.
    Start { attempt: AttemptId, launch: Box<Launch> },
    /// Send its processes the signal of this number.
    Signal { attempt: AttemptId, signal: i32 },
    /// Stop its processes.
    Suspend { attempt: AttemptId },
    /// Let them go on.
    Resume { attempt: AttemptId },
    /// End it, with so much grace.
    Terminate { attempt: AttemptId, grace: Grace },
    /// Its end is on disk.
    Forget { attempt: AttemptId },
}

impl AgentCommand {
    /// The attempt that it is about.
    pub fn attempt(&self) -> AttemptId {
        match *self {
            AgentCommand::Start { attempt, .. }
            | AgentCommand::Signal { attempt, .. }
            | AgentCommand::Suspend { attempt }
            | AgentCommand::Resume { attempt }
            | AgentCommand::Terminate { attempt, .. }
            | AgentCommand::Forget { attempt } => attempt,
        }
    }
}

/// All that it takes to run a job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    /// The submission.
    pub submitted: Arc<Submitted>,
    /// Its script and environment.
    pub payload: Arc<Payload>,
    /// The dispatch's place among all.
    pub stamp: DispatchStamp,
    /// What the attempt holds.
    pub allocation: Allocation,
    /// The seconds for which it may run.
    pub run_limit: Option<u32>,
    /// The seconds that it then has to save its work.
    pub run_limit_grace: u32,
    /// The seconds between the signals that end it.
    pub terminate_interval: u32,
    /// What its memory limit does.
    pub memory_enforcement: MemoryEnforcement,
}

/// What a memory limit does, by `LSB_JOB_MEMLIMIT` and `LSB_MEMLIMIT_ENFORCE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryEnforcement {
    /// The job is killed when its processes together use more.
    pub kills_job: bool,
    /// Each process gets the limit as its `RLIMIT_RSS`.
    pub limits_each_process: bool,
}

/// From a supervisor to its agent, and on to the scheduler.
///
/// `NotStarted` and `Ended` are final. They are said again on each new connection, until the attempt is forgotten.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's comment names its fields")]
pub enum AgentReport {
    /// The attempt's command runs.
    Started { attempt: AttemptId },
    /// It has used so much so far.
    Usage { attempt: AttemptId, usage: Usage },
    /// Its command never ran, because of this failure.
    NotStarted { attempt: AttemptId, failure: StartFailure },
    /// None of its processes is left, and this is how it ended.
    Ended { attempt: AttemptId, ending: Ending },
    /// A command was not carried out, because it could not be read.
    NotUnderstood(Unreadable),
}

impl AgentReport {
    /// The answer to a command that cannot be read. A job that it would have started can then go to another host.
    pub fn about_unreadable(command: Unreadable) -> Self {
        match command.attempt {
            Some(attempt) if command.kind.as_deref() == Some("Start") => {
                AgentReport::NotStarted { attempt, failure: StartFailure::Failed(command.to_string()) }
            }
            _ => AgentReport::NotUnderstood(command),
        }
    }
}
