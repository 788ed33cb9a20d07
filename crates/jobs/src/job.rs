//! One job's life.

use model::{Text, is_default};
use serde::{Deserialize, Serialize};

use crate::{Attempt, AttemptEnd, Cause, Dispatch, Ending, Millis, StartFailure};

/// Where a job stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// `PEND`
    #[default]
    Pending,
    /// `PSUSP`
    Held,
    /// `RUN`
    Running,
    /// `USUSP`
    Suspended,
    /// `DONE`
    Done,
    /// `EXIT`
    Exited,
}

impl State {
    /// Every one.
    pub const ALL: [State; 6] =
        [State::Pending, State::Held, State::Running, State::Suspended, State::Done, State::Exited];
    /// Those of a job that has not finished.
    pub const UNFINISHED: [State; 4] = [State::Pending, State::Held, State::Running, State::Suspended];
    /// Those of a job that has.
    pub const FINISHED: [State; 2] = [State::Done, State::Exited];

    /// That of a job that has just been submitted, perhaps with `-H`.
    pub fn initial(is_held: bool) -> Self {
        if is_held { State::Held } else { State::Pending }
    }

    /// Whether the job holds slots.
    pub fn is_on_a_host(self) -> bool {
        matches!(self, State::Running | State::Suspended)
    }

    /// Whether nothing more will happen to the job.
    pub fn is_finished(self) -> bool {
        State::FINISHED.contains(&self)
    }

    /// LSF's word.
    pub fn word(self) -> &'static str {
        match self {
            State::Pending => "PEND",
            State::Held => "PSUSP",
            State::Running => "RUN",
            State::Suspended => "USUSP",
            State::Done => "DONE",
            State::Exited => "EXIT",
        }
    }
}

/// One cause for which a job is suspended or held. It goes on only once it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Suspension {
    /// Its owner's `bstop`, or `-H`.
    Owner,
    /// An administrator's `bstop`.
    Administrator,
    /// The job store was restored from an older copy, and the job may have run since that copy was made.
    StoreRestored,
}

/// Whether a job that is being ended gets time to clear up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grace {
    /// INT, TERM and KILL, with `JOB_TERMINATE_INTERVAL` between them.
    Usual,
    /// KILL at once.
    None,
}

/// The wish that a job should end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kill {
    /// Whose.
    pub by: Text,
    /// `-d`: it is then to count as done.
    pub marks_done: bool,
    /// The time that it gets.
    pub grace: Grace,
}

/// Something that happens to a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// It has one more cause of suspension.
    Suspended {
        /// The cause.
        cause: Suspension,
        /// The user who asked, or nothing for the scheduler.
        by: Option<Text>,
    },
    /// It has one less.
    Resumed {
        /// The cause that is lifted.
        cause: Suspension,
        /// The user who asked.
        by: Text,
    },
    /// A new attempt is to start.
    Dispatched(Box<Dispatch>),
    /// That attempt's command runs. One that ends within moments has no such event.
    Started,
    /// That attempt's command never ran, so the job waits again.
    NotStarted(StartFailure),
    /// Its host can no longer be heard.
    HostLost,
    /// Its host can be heard again.
    HostBack,
    /// `bkill`
    Killed(Kill),
    /// It is over.
    Ended(Ending),
}

/// An event, and its time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    /// When.
    pub at: Millis,
    /// What.
    pub event: Event,
}

/// Why an event cannot happen to a job now, in LSF's words.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum NotAllowed {
    #[error("Job has already finished")]
    Finished,
    #[error("Job is being terminated")]
    BeingTerminated,
    #[error("Job has already been suspended")]
    AlreadySuspended,
    #[error("Job is not suspended")]
    NotSuspended,
    #[error("Job is not pending")]
    NotPending,
    #[error("Job has not started yet")]
    NotDispatched,
    #[error("Job has already started")]
    AlreadyStarted,
}

/// A job, or one element of an array. Its other fields follow from its history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    #[serde(skip_serializing_if = "is_default")]
    state: State,
    #[serde(skip_serializing_if = "is_default")]
    suspensions: Vec<Suspension>,
    #[serde(skip_serializing_if = "is_default")]
    is_host_lost: bool,
    #[serde(skip_serializing_if = "is_default")]
    history: Vec<HistoryEntry>,
}

impl Job {
    /// A job that has just been submitted, perhaps with `-H`.
    pub fn new(is_held: bool) -> Self {
        let suspensions = if is_held { vec![Suspension::Owner] } else { Vec::new() };
        Job { state: State::initial(is_held), suspensions, ..Job::default() }
    }

    /// The job that this history leads to.
    pub fn replay(is_held: bool, history: Vec<HistoryEntry>) -> Result<Self, NotAllowed> {
        let mut job = Job::new(is_held);
        job.history.reserve_exact(history.len());
        for HistoryEntry { at, event } in history {
            job.apply(at, event)?;
        }
        Ok(job)
    }

    /// Takes the next event, or says why that cannot happen now.
    pub fn apply(&mut self, at: Millis, event: Event) -> Result<(), NotAllowed> {
        self.check(&event)?;
        let mut is_on_a_host = self.state.is_on_a_host();
        match &event {
            Event::Suspended { cause, .. } => self.suspensions.push(*cause),
            Event::Resumed { cause, .. } => self.suspensions.retain(|other| other != cause),
            Event::Dispatched(_) => is_on_a_host = true,
            Event::NotStarted(_) | Event::Ended(_) => is_on_a_host = false,
            Event::HostLost => self.is_host_lost = true,
            Event::HostBack => self.is_host_lost = false,
            // A stopped process cannot act on the signals that end it.
            Event::Killed(_) if is_on_a_host => self.suspensions.clear(),
            Event::Killed(_) | Event::Started => {}
        }
        self.is_host_lost &= is_on_a_host;
        self.state = match &event {
            Event::Ended(ending) if self.counts_as_done(ending) => State::Done,
            Event::Ended(_) => State::Exited,
            _ if is_on_a_host && self.suspensions.is_empty() => State::Running,
            _ if is_on_a_host => State::Suspended,
            _ if self.suspensions.is_empty() => State::Pending,
            _ => State::Held,
        };
        // The history stays in order even if the clock is set back.
        let at = self.history.last().map_or(at, |last| at.max(last.at));
        // Most jobs have two or three events, and there may be millions of jobs.
        self.history.reserve_exact(1);
        self.history.push(HistoryEntry { at, event });
        Ok(())
    }

    fn check(&self, event: &Event) -> Result<(), NotAllowed> {
        let is_on_a_host = self.state.is_on_a_host();
        match event {
            _ if self.state.is_finished() => Err(NotAllowed::Finished),
            Event::Suspended { .. } if self.kill().is_some() => Err(NotAllowed::BeingTerminated),
            Event::Suspended { cause, .. } if self.suspensions.contains(cause) => Err(NotAllowed::AlreadySuspended),
            Event::Resumed { cause, .. } if !self.suspensions.contains(cause) => Err(NotAllowed::NotSuspended),
            Event::Dispatched(_) if self.state != State::Pending => Err(NotAllowed::NotPending),
            Event::Started | Event::NotStarted(_) | Event::HostLost | Event::HostBack if !is_on_a_host => {
                Err(NotAllowed::NotDispatched)
            }
            Event::Started | Event::NotStarted(_) if self.has_started() => Err(NotAllowed::AlreadyStarted),
            _ => Ok(()),
        }
    }

    fn counts_as_done(&self, ending: &Ending) -> bool {
        let was_killed = matches!(ending.cause, Some(Cause::Killed | Cause::Removed));
        ending.is_success() || (was_killed && self.kill().is_some_and(|kill| kill.marks_done))
    }

    /// Where it stands.
    pub fn state(&self) -> State {
        self.state
    }

    /// Why it is suspended or held.
    pub fn suspensions(&self) -> &[Suspension] {
        &self.suspensions
    }

    /// Whether it is on a host that cannot be heard.
    pub fn is_host_lost(&self) -> bool {
        self.is_host_lost
    }

    /// LSF's word for where it stands.
    pub fn word(&self) -> &'static str {
        match self.kill() {
            Some(_) if self.is_host_lost => "ZOMBI",
            None if self.is_host_lost => "UNKWN",
            _ => self.state.word(),
        }
    }

    /// All that has happened to it since its submission.
    pub fn history(&self) -> &[HistoryEntry] {
        &self.history
    }

    /// Its attempts, oldest first.
    pub fn attempts(&self) -> impl Iterator<Item = Attempt<'_>> {
        let mut number = 0;
        self.history.iter().enumerate().filter_map(move |(place, entry)| {
            let Event::Dispatched(dispatch) = &entry.event else { return None };
            number += 1;
            let end = self.history[place..].iter().find_map(|later| match &later.event {
                Event::NotStarted(failure) => Some(AttemptEnd::NotStarted(failure)),
                Event::Ended(ending) => Some(AttemptEnd::Ended(ending)),
                _ => None,
            });
            Some(Attempt { number, start: entry.at, dispatch, end })
        })
    }

    /// The attempt that runs, or with which the job ended.
    pub fn current_attempt(&self) -> Option<Attempt<'_>> {
        self.attempts().last().filter(|attempt| !matches!(attempt.end, Some(AttemptEnd::NotStarted(_))))
    }

    /// That attempt's dispatch.
    pub fn dispatch(&self) -> Option<&Dispatch> {
        Some(self.current_attempt()?.dispatch)
    }

    /// Each host that has tried to start it and failed, with the reason.
    pub fn failed_starts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.attempts().filter_map(|attempt| match attempt.end? {
            AttemptEnd::NotStarted(StartFailure::Failed(reason)) => {
                Some((attempt.dispatch.allocation.first_host(), reason.as_str()))
            }
            _ => None,
        })
    }

    /// Whether its command is known to have started. A job that ended on a host counts as started.
    pub fn has_started(&self) -> bool {
        self.history.iter().any(|entry| matches!(entry.event, Event::Started))
            || (self.state.is_finished() && self.current_attempt().is_some())
    }

    /// How it ended.
    pub fn ending(&self) -> Option<&Ending> {
        match &self.history.last()?.event {
            Event::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    /// When it ended.
    pub fn ended_at(&self) -> Option<Millis> {
        self.history.last().filter(|_| self.state.is_finished()).map(|last| last.at)
    }

    /// The latest wish that it should end.
    pub fn kill(&self) -> Option<&Kill> {
        self.history.iter().rev().find_map(|entry| match &entry.event {
            Event::Killed(kill) => Some(kill),
            _ => None,
        })
    }

    /// Who last suspended it for this cause.
    pub fn suspended_by(&self, wanted: Suspension) -> Option<&str> {
        self.history.iter().rev().find_map(|entry| match &entry.event {
            Event::Suspended { cause, by } if *cause == wanted => by.as_deref(),
            _ => None,
        })
    }

    /// Why it was ended, if it did not end by itself.
    pub fn exit_reason(&self, owner: &str) -> Option<String> {
        self.ending()?.reason(self.kill().is_none_or(|kill| kill.by == owner))
    }

    /// Its exit code as a shell would give it, if it has one.
    pub fn exit_code(&self) -> Option<i32> {
        Some(self.ending()?.status?.code())
    }

    /// What it used in all, if its host saw it end.
    pub fn final_usage(&self) -> Option<crate::Usage> {
        self.ending().filter(|ending| ending.status.is_some()).map(|ending| ending.usage)
    }
}
