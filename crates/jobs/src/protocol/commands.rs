//! Between the users' commands and the scheduler.

use std::sync::Arc;

use model::{Text, is_default, reason::Promised};
use serde::{Deserialize, Serialize};

use crate::{Grace, Indices, Job, Payload, Spec, State, Submitted, Usage};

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
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
}

/// `12`, or `12[3-5]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRange {
    /// The submission.
    pub number: u32,
    /// Its elements, if not all.
    pub indices: Option<Indices>,
}

impl JobRange {
    /// A whole submission.
    pub fn whole(number: u32) -> Self {
        JobRange { number, indices: None }
    }

    /// Whether it has the element with this index.
    pub fn contains(&self, index: u32) -> bool {
        self.indices.as_ref().is_none_or(|indices| indices.contains(index))
    }
}

impl std::fmt::Display for JobRange {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.indices {
            Some(indices) => write!(f, "{}[{indices}]", self.number),
            None => write!(f, "{}", self.number),
        }
    }
}

/// Which jobs a command is about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Only these; empty for any.
    pub ids: Vec<JobRange>,
    /// Only this user's.
    pub user: Option<Text>,
    /// Only those in this queue.
    pub queue: Option<Text>,
    /// Only those of this project.
    pub project: Option<Text>,
    /// Only those that have or had tasks on this host.
    pub host: Option<Text>,
    /// Only those that `bjobs` shows the caller under this name, where `*` stands for anything.
    pub name: Option<Text>,
    /// Only these elements of each array: the indices after the name.
    pub indices: Option<Indices>,
    /// Only those in these states.
    pub states: Vec<State>,
    /// Whether to look past `CLEAN_PERIOD`.
    pub is_historic: bool,
}

impl Filter {
    /// Whether it takes this element of a submission that it takes. `job` is nothing if no event has touched it.
    pub fn takes_element(&self, index: u32, job: Option<&Job>) -> bool {
        let is_on = |wanted: &Text| {
            let mut hosts = job.and_then(Job::dispatch).into_iter().flat_map(|found| found.allocation.task_hosts());
            hosts.any(|found| found.host.eq_ignore_ascii_case(wanted))
        };
        self.indices.as_ref().is_none_or(|indices| indices.contains(index)) && self.host.as_ref().is_none_or(is_on)
    }
}

/// A request for a list of jobs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    /// The jobs.
    pub filter: Filter,
    /// How much to tell of each.
    pub detail: Detail,
}

/// How much a list tells of each job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    /// What the store has.
    Stored,
    /// Also the [`Live`] part, which costs the scheduler's own time.
    Live,
}

/// One part of the answer to a [`Query`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    /// The submissions, oldest first. A large array goes on over several pages.
    pub submissions: Vec<Listed>,
    /// Whether another page follows.
    pub has_more: bool,
}

/// A submission and some of its jobs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    /// The submission.
    pub submitted: Submitted,
    /// Its jobs.
    pub jobs: Vec<ListedJob>,
}

/// One job of a [`Listed`] submission.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListedJob {
    /// Its array index, or 0.
    #[serde(skip_serializing_if = "is_default")]
    pub index: u32,
    /// Its life so far.
    #[serde(skip_serializing_if = "is_default")]
    pub job: Job,
    /// What is known of it only while it lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<Live>,
}

/// What the scheduler knows of an unfinished job, but does not store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Live {
    /// Why it waits, a line for each reason.
    pub reasons: Arc<[String]>,
    /// What it has used.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// When it will start, in seconds since 1970, if it has a reservation.
    #[serde(skip_serializing_if = "is_default")]
    pub promised: Option<Promised>,
}

/// `bkill`, `bstop` or `bresume`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Control {
    /// The jobs.
    pub filter: Filter,
    /// How many of the submissions that the filter takes are meant.
    pub extent: Extent,
    /// What is wanted of them.
    pub action: Action,
}

/// How many of the matching submissions a [`Control`] acts on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Extent {
    /// The latest, as when a command has options and no job ID.
    Latest,
    /// All, as with job IDs or `0`.
    All,
}

/// What a user wants of some jobs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// `bstop`
    Stop,
    /// `bresume`
    Resume,
    /// `bkill -s`
    Signal {
        /// The signal's number.
        signal: i32,
    },
    /// `bkill`
    Kill {
        /// `-d`
        marks_done: bool,
        /// None with `-s KILL`.
        grace: Grace,
        /// `-r`
        removes: bool,
    },
}

impl Action {
    /// A plain `bkill`.
    pub const KILL: Action = Action::Kill { marks_done: false, grace: Grace::Usual, removes: false };
}

/// The answer to a [`Control`].
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Controlled {
    /// One for each job or array that was acted on.
    pub outcomes: Vec<ControlOutcome>,
    /// Under [`Extent::Latest`], how many earlier submissions match too.
    pub more_matches: usize,
}

/// How a [`Control`] went for one job or array.
#[derive(Debug, Serialize, Deserialize)]
pub struct ControlOutcome {
    /// The job or array.
    pub jobs: JobRange,
    /// Why nothing was done, if so.
    pub refusal: Option<String>,
}
