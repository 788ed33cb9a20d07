//! One job's life.

use itertools::Itertools;
use model::{Holding, Text};
use serde::{Deserialize, Serialize};

use crate::{Cause, Ending, Millis};

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// `PEND`
    Pending = 0,
    /// `PSUSP`
    Held = 1,
    /// `RUN`
    Running = 2,
    /// `USUSP`
    Suspended = 3,
    /// `DONE`
    Done = 4,
    /// `EXIT`
    Exited = 5,
}

impl State {
    /// Every one.
    pub const ALL: [State; 6] =
        [State::Pending, State::Held, State::Running, State::Suspended, State::Done, State::Exited];
    /// Those of a job that has not finished.
    pub const UNFINISHED: [State; 4] = [State::Pending, State::Held, State::Running, State::Suspended];
    /// Those of a job that has.
    pub const FINISHED: [State; 2] = [State::Done, State::Exited];

    /// Whether the job holds slots.
    pub fn is_on_a_host(self) -> bool {
        matches!(self, State::Running | State::Suspended)
    }

    /// Whether nothing more will happen to the job.
    pub fn is_finished(self) -> bool {
        State::FINISHED.contains(&self)
    }
}

/// The decision to start a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    /// Its hosts. Its command runs on the first.
    pub holdings: Vec<Holding>,
    /// The combined requirement under which it was placed.
    pub requirement: String,
    /// What it reserves in all, by resource.
    pub reserved: Vec<(Text, f64)>,
    /// The first host's epoch. For as long as that lasts, the host can tell whether it has ever been given the job.
    pub epoch: u64,
    /// Its shape on the network in words, if it asked for one.
    #[serde(default)]
    pub shape: Option<String>,
}

impl Dispatch {
    /// Each host, and the slots on it.
    pub fn hosts(&self) -> Vec<(Text, u32)> {
        let used = self.holdings.iter().filter(|holding| holding.tasks > 0);
        if let Ok(only) = used.clone().exactly_one() {
            return vec![(only.host.clone(), only.tasks)];
        }
        let tasks = used.clone().map(|holding| (&holding.host, holding.tasks)).into_grouping_map().sum();
        used.map(|holding| &holding.host).unique().map(|host| (host.clone(), tasks[host])).collect()
    }

    /// The slots on all its hosts.
    pub fn slots(&self) -> u32 {
        self.holdings.iter().map(|holding| holding.tasks).sum()
    }

    /// The host that runs the command.
    pub fn first_host(&self) -> &str {
        self.holdings.first().map_or("", |holding| &holding.host)
    }
}

/// The wish that a job should end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kill {
    /// Whose.
    pub by: Text,
    /// `-d`: it is then to count as done.
    pub marks_done: bool,
    /// `-s KILL`: it gets no time to clear up.
    pub is_immediate: bool,
}

/// Something that happens to a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// This user's `bstop`.
    Stopped(Text),
    /// This user's `bresume`.
    Resumed(Text),
    /// It is to start.
    Dispatched(Dispatch),
    /// Its host can no longer be heard.
    Silent,
    /// Its host can be heard again.
    Heard,
    /// `bkill`
    Killed(Kill),
    /// It is over.
    Ended(Ending),
}

/// A job, or one element of an array.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    state: State,
    is_silent: bool,
    events: Vec<(Millis, Event)>,
}

impl Job {
    /// A job that has just been submitted, perhaps with `-H`.
    pub fn new(is_held: bool) -> Self {
        Job { state: if is_held { State::Held } else { State::Pending }, is_silent: false, events: Vec::new() }
    }

    /// The job that these events lead to.
    pub fn replay(is_held: bool, events: Vec<(Millis, Event)>) -> Result<Self, &'static str> {
        let mut job = Job::new(is_held);
        events.into_iter().try_for_each(|(at, event)| job.apply(at, event))?;
        Ok(job)
    }

    /// Takes the next event, or says in LSF's words why that cannot happen now.
    pub fn apply(&mut self, at: Millis, event: Event) -> Result<(), &'static str> {
        use State::*;
        self.state = match (self.state, &event) {
            (Done | Exited, _) => return Err("Job has already finished"),
            (Pending, Event::Stopped(_)) => Held,
            (Running, Event::Stopped(_)) if self.kill().is_none() => Suspended,
            (Running, Event::Stopped(_)) => return Err("Job is being terminated"),
            (Held | Suspended, Event::Stopped(_)) => return Err("Job has already been suspended"),
            (Held, Event::Resumed(_)) => Pending,
            (Suspended, Event::Resumed(_) | Event::Killed(_)) => Running,
            (_, Event::Resumed(_)) => return Err("Job is not suspended"),
            (Pending, Event::Dispatched(_)) => Running,
            (_, Event::Dispatched(_)) => return Err("Job is not pending"),
            (Pending | Held, Event::Silent | Event::Heard) => return Err("Job has not started yet"),
            (state, Event::Silent | Event::Heard | Event::Killed(_)) => state,
            (_, Event::Ended(ending)) => {
                let was_killed = matches!(ending.cause, Some(Cause::Killed | Cause::Removed));
                if ending.is_success() || (was_killed && self.kill().is_some_and(|kill| kill.marks_done)) {
                    Done
                } else {
                    Exited
                }
            }
        };
        self.is_silent =
            self.state.is_on_a_host() && (event == Event::Silent || (self.is_silent && event != Event::Heard));
        // Most jobs have two events, and there may be millions of jobs.
        self.events.reserve_exact(1);
        self.events.push((self.events.last().map_or(at, |(last, _)| at.max(*last)), event));
        Ok(())
    }

    /// Where it stands.
    pub fn state(&self) -> State {
        self.state
    }

    /// Whether it is on a host that cannot be heard.
    pub fn is_silent(&self) -> bool {
        self.is_silent
    }

    /// LSF's word for where it stands.
    pub fn word(&self) -> &'static str {
        match self.state {
            _ if self.is_silent && self.kill().is_some() => "ZOMBI",
            _ if self.is_silent => "UNKWN",
            State::Pending => "PEND",
            State::Held => "PSUSP",
            State::Running => "RUN",
            State::Suspended => "USUSP",
            State::Done => "DONE",
            State::Exited => "EXIT",
        }
    }

    /// All that has happened to it since its submission.
    pub fn events(&self) -> &[(Millis, Event)] {
        &self.events
    }

    /// When and where it was started.
    pub fn dispatch(&self) -> Option<(Millis, &Dispatch)> {
        self.events
            .iter()
            .find_map(|(at, event)| if let Event::Dispatched(found) = event { Some((*at, found)) } else { None })
    }

    /// When and how it ended.
    pub fn ending(&self) -> Option<(Millis, &Ending)> {
        self.events
            .last()
            .and_then(|(at, event)| if let Event::Ended(found) = event { Some((*at, found)) } else { None })
    }

    /// The latest wish that it should end.
    pub fn kill(&self) -> Option<&Kill> {
        self.events.iter().rev().find_map(|(_, event)| if let Event::Killed(kill) = event { Some(kill) } else { None })
    }

    /// Who last stopped it.
    pub fn stopped_by(&self) -> Option<&str> {
        self.events
            .iter()
            .rev()
            .find_map(|(_, event)| if let Event::Stopped(by) = event { Some(by.as_str()) } else { None })
    }

    /// Why it was ended, if it did not end by itself.
    pub fn exit_reason(&self, owner: &str) -> Option<String> {
        self.ending()?.1.reason(self.kill().is_none_or(|kill| kill.by == owner))
    }

    /// Its exit code as a shell would give it, if it has one.
    pub fn exit_code(&self) -> Option<i32> {
        Some(self.ending()?.1.status?.code())
    }
}
