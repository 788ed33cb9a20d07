//! What commands, the scheduler, agents and supervisors say to each other.
//!
//! A connection to the scheduler starts with one [`Request`]. Each reply is a `Result<T, String>`, with the `T` that
//! the request names.

use std::sync::Arc;

use model::{JobId, Text, policy::NameList, reason::Promised};
use serde::{Deserialize, Serialize};

use crate::{Ending, Indices, Job, Millis, Payload, Spec, State, Submitted, Usage};

/// The first message on a connection to the scheduler.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// From the master's agent: who is at the far end of this connection. That one's own request follows.
    Vouch(Voucher),
    /// From a host's agent. [`Notice`]s follow, and the replies are bare [`Order`]s.
    Attend(Greeting),
    /// Gives a `Vec<Result<Receipt, String>>`.
    Submit(Batch),
    /// Gives pages, each a `Vec<Listed>` and whether more follow. The flag asks for their [`Live`] parts.
    List(Filter, bool),
    /// Gives a `Vec<(String, Result<(), String>)>`: each job's or array's name, and how it went.
    Control(Filter, Action),
    /// Gives `()` once this submission has finished.
    Wait(u32),
    /// Gives an unfinished submission's [`Payload`].
    Payload(u32),
    /// Gives the board.
    Board,
    /// Gives the last cycle's record.
    Cycle,
    /// Gives the policy in force, and the planner's ledger.
    Ledger,
    /// Opens or closes hosts, and gives their names as a `Vec<Text>`.
    Gate(NameList, bool),
    /// Reads the lsb.* files again, and gives the warnings as a `Vec<String>`.
    Reconfigure,
}

/// The far end of a connection that the master's agent has carried from another host.
#[derive(Debug, Serialize, Deserialize)]
pub struct Voucher {
    /// The host, by its certificate.
    pub host: Text,
    /// The user, by that host's word; nothing if it is the agent itself.
    pub user: Option<Text>,
    /// The only users for whom the host was enrolled; empty for all.
    pub users: Vec<Text>,
}

/// The submissions of one `bsub`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    /// Random. A batch that is sent again gets the first one's answer.
    pub token: u64,
    /// The working folder.
    pub folder: String,
    /// What they share.
    pub payload: Payload,
    /// Each job or array.
    pub specs: Vec<Spec>,
}

/// The proof that a submission is on disk.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// Its number.
    pub number: u32,
    /// The queue that took it.
    pub queue: Text,
    /// What is doubtful about it, or not applied.
    pub warnings: Vec<String>,
}

/// Which jobs a command is about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Filter {
    /// Only these submissions, each whole or just some elements; empty for any.
    pub ids: Vec<(u32, Option<Indices>)>,
    /// Only this user's.
    pub user: Option<Text>,
    /// Only those in this queue.
    pub queue: Option<Text>,
    /// Only those of this project.
    pub project: Option<Text>,
    /// Only those that run or ran on this host.
    pub host: Option<Text>,
    /// Only those with this name, where `*` stands for anything, and perhaps only some elements.
    pub name: Option<(Text, Option<Indices>)>,
    /// Only those in these states.
    pub states: Vec<State>,
    /// Whether to look past `CLEAN_PERIOD`.
    pub is_historic: bool,
}

/// A submission and some of its jobs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    /// The submission.
    pub submitted: Submitted,
    /// Each job's index, its life so far, and what is known of it only while it lasts.
    pub jobs: Vec<(u32, Job, Option<Live>)>,
}

/// What the scheduler knows of an unfinished job, but does not store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Live {
    /// Why it waits, a line for each reason.
    pub reasons: Arc<[String]>,
    /// What it has used.
    pub usage: Option<Usage>,
    /// When it will start, in seconds since 1970, if it has a reservation.
    pub promised: Option<Promised>,
}

/// What a user wants of some jobs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// `bstop`
    Stop,
    /// `bresume`
    Resume,
    /// `bkill -s`
    Signal(i32),
    /// `bkill`
    Kill {
        /// `-d`
        marks_done: bool,
        /// `-s KILL`
        is_immediate: bool,
        /// `-r`
        removes: bool,
    },
}

impl Action {
    /// A plain `bkill`.
    pub const KILL: Action = Action::Kill { marks_done: false, is_immediate: false, removes: false };
}

/// One start of one job. The time of its dispatch tells it from a job of the same number in another store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run(pub JobId, pub Millis);

/// An agent's account of itself.
#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    /// Its host.
    pub host: Text,
    /// It changes whenever the host may have lost track of a job.
    pub epoch: u64,
    /// Its own user, if it cannot run any other's jobs.
    pub only_user: Option<Text>,
    /// Every run that it has been given in this epoch and has not been told to forget.
    pub runs: Vec<Run>,
}

/// From the scheduler to an agent, and on to a supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Run a job.
    Start(Run, Box<Launch>),
    /// Send its processes this signal.
    Signal(Run, i32),
    /// Stop it, or with `false` let it go on.
    Suspend(Run, bool),
    /// End it; with `true`, at once.
    Terminate(Run, bool),
    /// Its end is on disk.
    Forget(Run),
}

impl Order {
    /// The run that it is about.
    pub fn run(&self) -> Run {
        use Order::*;
        let (Start(run, _) | Signal(run, _) | Suspend(run, _) | Terminate(run, _) | Forget(run)) = self;
        *run
    }
}

/// All that it takes to run a job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    /// The submission.
    pub submitted: Arc<Submitted>,
    /// Its script and environment.
    pub payload: Arc<Payload>,
    /// Its hosts, and the slots on each.
    pub hosts: Vec<(Text, u32)>,
    /// The seconds between the signals that end it.
    pub grace_seconds: u32,
}

/// From a supervisor to its agent, and on to the scheduler.
#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// What a job has used so far.
    Usage(Run, Usage),
    /// None of its processes is left. This is said again on each new connection, until the run is forgotten.
    Ended(Run, Ending),
}
