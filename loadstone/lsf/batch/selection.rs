//! Which jobs a command is about.

use std::rc::Rc;

use anyhow::{Result, ensure};
use cli::Cluster;
use itertools::Itertools;
use jobs::{
    Array, Indices, State,
    protocol::{Detail, Extent, Filter, JobRange, ListedJob, Query},
};
use model::{JobId, Text};

use super::row::Row;

/// `-J name[1-3]`
#[derive(Clone)]
struct JobName {
    pattern: Text,
    indices: Option<Indices>,
}

#[derive(clap::Args)]
pub struct Selection {
    /// Only this user's jobs, or `all` [default: yours]
    #[arg(short = 'u', value_name = "USER")]
    user: Option<Text>,
    /// Only those in this queue
    #[arg(short = 'q', value_name = "QUEUE")]
    queue: Option<Text>,
    /// Only those of this project
    #[arg(short = 'P', value_name = "PROJECT")]
    project: Option<Text>,
    /// Only those on this host
    #[arg(short = 'm', value_name = "HOST")]
    host: Option<Text>,
    /// Only those of this name, where * stands for anything
    #[arg(short = 'J', value_name = "NAME", value_parser = name)]
    name: Option<JobName>,
    /// Only these jobs, such as 12 or "12[3-5]"; 0 means every job that matches the options
    #[arg(value_name = "JOB", value_parser = id)]
    ids: Vec<JobRange>,
}

fn name(text: &str) -> Result<JobName, String> {
    let (pattern, array) = Array::split(text)?;
    Ok(JobName { pattern: pattern.into(), indices: array.map(|array| array.indices) })
}

fn id(text: &str) -> Result<JobRange, String> {
    let JobName { pattern, indices } = name(text.trim().trim_end_matches("[0]").trim_end_matches("[*]"))?;
    Ok(JobRange { number: pattern.parse().map_err(|_| "Illegal job ID")?, indices })
}

/// The options that choose jobs by state.
#[derive(clap::Args)]
pub struct States {
    /// Jobs in any state
    #[arg(short = 'a')]
    all: bool,
    /// Finished jobs
    #[arg(short = 'd')]
    finished: bool,
    /// Pending jobs
    #[arg(short = 'p')]
    pub pending: bool,
    /// Running jobs
    #[arg(short = 'r')]
    running: bool,
    /// Suspended jobs
    #[arg(short = 's')]
    suspended: bool,
}

impl States {
    /// The states asked for, and LSF's word for them. Jobs that are named are shown in any state.
    pub fn chosen(&self, selection: &Selection) -> (Vec<State>, &'static str) {
        let kinds: [(_, &[_], _); 5] = [
            (self.all, &State::ALL, ""),
            (self.finished, &State::FINISHED, "recently finished "),
            (self.pending, &[State::Pending, State::Held], "pending "),
            (self.running, &[State::Running], "running "),
            (self.suspended, &[State::Held, State::Suspended], "suspended "),
        ];
        let asked = kinds.iter().filter(|(is_asked, ..)| *is_asked);
        match asked.clone().next() {
            Some((.., word)) => (asked.flat_map(|(_, states, _)| *states).copied().collect(), word),
            None if selection.names_jobs() => (State::ALL.into(), ""),
            None => (State::UNFINISHED.into(), "unfinished "),
        }
    }
}

/// What a listing did not find.
pub struct Missing {
    /// The jobs that were named in vain.
    pub ids: Vec<String>,
    pub found_none: bool,
}

impl Missing {
    pub fn name_each(&self) {
        self.ids.iter().for_each(|id| eprintln!("Job <{id}> is not found"));
    }

    /// For commands to which an empty history is an error.
    pub fn require_some(&self) -> Result<()> {
        ensure!(!self.found_none, "No matching job found");
        self.name_each();
        Ok(())
    }
}

impl Selection {
    pub fn names_jobs(&self) -> bool {
        !self.ids.is_empty() && self.ids.iter().all(|range| range.number != 0)
    }

    /// Whether any job, or any option but the user, was given.
    pub fn is_narrowed(&self) -> bool {
        !self.ids.is_empty()
            || [&self.queue, &self.project, &self.host].iter().any(|option| option.is_some())
            || self.name.is_some()
    }

    /// With options and no job ID, not even 0, a command that changes jobs means only the latest submission.
    pub fn extent(&self) -> Extent {
        if self.ids.is_empty() { Extent::Latest } else { Extent::All }
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_ref().map(|name| name.pattern.as_str())
    }

    pub fn filter(&self, states: Vec<State>, is_historic: bool) -> Filter {
        let user = self.user.clone().or_else(|| (!self.names_jobs()).then(cli::this_user)).filter(|user| user != "all");
        Filter {
            ids: if self.names_jobs() { self.ids.clone() } else { Vec::new() },
            user,
            queue: self.queue.clone(),
            project: self.project.clone(),
            host: self.host.clone(),
            name: self.name().map(Text::from),
            indices: self.name.as_ref().and_then(|name| name.indices.clone()),
            states,
            is_historic,
        }
    }
}

/// Visits each job of a filter.
pub fn for_each(
    cluster: &Cluster,
    filter: &Filter,
    detail: Detail,
    mut visit: impl FnMut(Row) -> Result<()>,
) -> Result<Missing> {
    let mut unseen = filter.ids.iter().into_group_map_by(|range| range.number);
    let mut found_none = true;
    cluster.list(Query { filter: filter.clone(), detail }, |listed| {
        let submitted = Rc::new(listed.submitted);
        for ListedJob { index, job, live } in listed.jobs {
            if let Some(ranges) = unseen.get_mut(&submitted.number) {
                ranges.retain(|range| !range.contains(index));
            }
            found_none = false;
            let id = JobId::new(submitted.number, index);
            visit(Row { id, submitted: submitted.clone(), job, live: live.unwrap_or_default() })?;
        }
        Ok(())
    })?;
    let ids = filter.ids.iter().filter(|range| unseen[&range.number].contains(range));
    Ok(Missing { ids: ids.map(ToString::to_string).collect(), found_none })
}
