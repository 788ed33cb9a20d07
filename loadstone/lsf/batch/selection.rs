//! Which jobs a command is about.

use std::rc::Rc;

use anyhow::{Result, ensure};
use cli::Cluster;
use itertools::Itertools;
use jobs::{
    Array, Indices, Job, State, Submitted,
    protocol::{Filter, Live},
};
use model::{JobId, Text};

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
    name: Option<(Text, Option<Indices>)>,
    /// Only these jobs, such as 12 or "12[3-5]"; 0 is all that the options leave
    #[arg(value_name = "JOB", value_parser = id)]
    ids: Vec<(u32, Option<Indices>)>,
}

fn name(text: &str) -> Result<(Text, Option<Indices>), String> {
    Array::split(text).map(|(name, array)| (name.into(), array.map(|array| array.indices)))
}

fn id(text: &str) -> Result<(u32, Option<Indices>), String> {
    let (number, indices) = name(text.trim().trim_end_matches("[0]").trim_end_matches("[*]"))?;
    Ok((number.parse().map_err(|_| "Illegal job ID")?, indices))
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

/// One job in a listing.
pub struct Row {
    pub id: JobId,
    pub submitted: Rc<Submitted>,
    pub job: Job,
    pub live: Live,
}

impl Row {
    pub fn name(&self) -> String {
        let name = self.submitted.name();
        if self.id.index() == 0 { name.into() } else { format!("{name}[{}]", self.id.index()) }
    }

    pub fn usage(&self) -> Option<jobs::Usage> {
        self.job
            .ending()
            .filter(|(_, ending)| ending.status.is_some())
            .map(|(_, ending)| ending.usage)
            .or(self.live.usage)
    }

    /// The seconds in PEND, PSUSP, RUN, USUSP, SSUSP and UNKWN, up to `now`.
    pub fn seconds_by_state(&self, now: jobs::Millis) -> [f64; 6] {
        let (mut job, mut since, mut seconds) = (Job::new(self.submitted.spec.is_held), self.submitted.at, [0.0; 6]);
        for (at, event) in self.job.events().iter().map(|(at, event)| (*at, Some(event))).chain([(now, None)]) {
            if !job.state().is_finished() {
                seconds[if job.is_silent() { 5 } else { job.state() as usize }] += (at - since).max(0) as f64 / 1e3;
            }
            event.into_iter().for_each(|event| _ = job.apply(at, event.clone()));
            since = at;
        }
        seconds
    }

    /// The seconds that it has been on its hosts and not suspended.
    pub fn run_seconds(&self, now: jobs::Millis) -> f64 {
        let [_, _, running, .., silent] = self.seconds_by_state(now);
        running + silent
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
        !self.ids.is_empty() && self.ids.iter().all(|(number, _)| *number != 0)
    }

    /// Whether any job, or any option but the user, was given.
    pub fn is_narrowed(&self) -> bool {
        !self.ids.is_empty()
            || [&self.queue, &self.project, &self.host].iter().any(|option| option.is_some())
            || self.name.is_some()
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_ref().map(|(name, _)| name.as_str())
    }

    pub fn filter(&self, states: Vec<State>, is_historic: bool) -> Filter {
        let user = self.user.clone().or_else(|| (!self.names_jobs()).then(cli::this_user)).filter(|user| user != "all");
        let (ids, name) = (if self.names_jobs() { self.ids.clone() } else { Vec::new() }, self.name.clone());
        Filter {
            queue: self.queue.clone(),
            project: self.project.clone(),
            host: self.host.clone(),
            ids,
            user,
            name,
            states,
            is_historic,
        }
    }
}

/// Visits each job of a filter.
pub fn for_each(
    cluster: &Cluster,
    filter: &Filter,
    wants_live: bool,
    mut visit: impl FnMut(Row) -> Result<()>,
) -> Result<Missing> {
    let (mut unseen, mut found_none) = (filter.ids.iter().cloned().into_group_map(), true);
    cluster.list(filter, wants_live, |listed| {
        let submitted = Rc::new(listed.submitted);
        for (index, job, live) in listed.jobs {
            let still_unseen =
                |indices: &Option<Indices>| indices.as_ref().is_some_and(|indices| !indices.contains(index));
            unseen.get_mut(&submitted.number).into_iter().for_each(|asked| asked.retain(still_unseen));
            found_none = false;
            visit(Row {
                id: JobId::new(submitted.number, index),
                submitted: submitted.clone(),
                job,
                live: live.unwrap_or_default(),
            })?;
        }
        Ok(())
    })?;
    let ids = filter.ids.iter().filter(|(number, indices)| unseen[number].contains(indices));
    Ok(Missing { ids: ids.map(|(number, indices)| jobs::label(*number, indices.as_ref())).collect(), found_none })
}
