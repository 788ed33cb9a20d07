//! `bkill`, `bstop`, `bresume`, and the opening and closing of hosts.

use anyhow::Result;
use itertools::Itertools;
use jobs::{
    Cause, Ending, Event, Indices, Kill,
    protocol::{Action, Filter, Order},
};
use model::{JobId, Text, policy::NameList};

use super::{door::Caller, round::Scheduler};

type Outcome = Result<(), &'static str>;

impl Scheduler {
    /// An array is answered for as a whole: it has gone well if it has for any of its elements.
    pub fn control(&mut self, caller: &Caller, filter: &Filter, action: Action) -> Result<Vec<(String, Outcome)>> {
        let (numbers, mut outcomes) = (self.store.records.numbers(filter, 0)?, Vec::new());
        let elements = filter.name.as_ref().and_then(|(_, indices)| indices.clone());
        let found = numbers.iter().filter(|_| filter.ids.is_empty()).map(|&number| (number, elements.clone()));
        for (number, indices) in filter.ids.iter().cloned().chain(found) {
            let is_here = |id: &JobId| {
                let is_on = |host: &Text| {
                    self.book.run_of(*id).is_some_and(|(_, first)| first.as_str().eq_ignore_ascii_case(host))
                };
                filter.host.as_ref().is_none_or(is_on)
            };
            let jobs = self.book.unfinished_of(number, indices.as_ref()).into_iter().filter(is_here).collect_vec();
            let outcome = match self.book.owner_of(number) {
                _ if filter.ids.is_empty() && jobs.is_empty() => continue,
                Some(owner) if !caller.may_touch(owner) => Err("User permission denied"),
                Some(_) if numbers.binary_search(&number).is_err() => Err("No matching job found"),
                _ if jobs.is_empty() => Err(self.why_none(number, indices.as_ref())?),
                _ => jobs
                    .into_iter()
                    .map(|id| self.act(caller, id, action))
                    .reduce(|a, b| Ok(b?.or(a?)))
                    .unwrap_or(Ok(Ok(())))?,
            };
            outcomes.push((jobs::label(number, indices.as_ref()), outcome));
        }
        Ok(outcomes)
    }

    fn why_none(&self, number: u32, indices: Option<&Indices>) -> Result<&'static str> {
        let is_asked = |id: JobId| indices.is_none_or(|indices| indices.contains(id.index()));
        let has_been =
            self.store.records.submission(number, 0)?.is_some_and(|submitted| submitted.jobs_from(0).any(is_asked));
        Ok(if has_been { "Job has already finished" } else { "No matching job found" })
    }

    fn act(&mut self, caller: &Caller, id: JobId, action: Action) -> Result<Outcome> {
        let (running, by, now) = (self.book.run_of(id), caller.user.clone(), cli::now_millis());
        let is_administrators = self.book.job(id).and_then(|job| job.stopped_by()).is_some_and(|stopper| stopper != by);
        let (event, order, cause) = match (action, running.as_ref().map(|(run, _)| *run)) {
            (Action::Stop, run) => (Some(Event::Stopped(by)), run.map(|run| Order::Suspend(run, true)), None),
            (Action::Resume, _) if is_administrators && !caller.is_administrator => {
                return Ok(Err("Job was suspended by an administrator"));
            }
            (Action::Resume, run) => (Some(Event::Resumed(by)), run.map(|run| Order::Suspend(run, false)), None),
            (Action::Signal(_), Some(_)) if running.as_ref().is_some_and(|(_, host)| !self.agents.is_linked(host)) => {
                return Ok(Err("Job's host cannot be reached"));
            }
            (Action::Signal(signal), Some(run)) => (None, Some(Order::Signal(run, signal)), None),
            (Action::Signal(libc::SIGINT | libc::SIGTERM), None) => {
                return self.act(caller, id, Action::KILL);
            }
            (Action::Signal(_), None) => return Ok(Err("Job has not started yet")),
            (Action::Kill { marks_done, is_immediate, removes }, run) => {
                let cause = if run.is_none() { Some(Cause::Killed) } else { removes.then_some(Cause::Removed) };
                let is_immediate = is_immediate || removes;
                (
                    Some(Event::Killed(Kill { by, marks_done, is_immediate })),
                    run.map(|run| Order::Terminate(run, is_immediate)),
                    cause,
                )
            }
        };
        for event in event.into_iter().chain(cause.map(|cause| Event::Ended(Ending::because(cause)))) {
            if let refused @ Err(_) = self.book.record(id, now, event)? {
                return Ok(refused);
            }
        }
        running.zip(order).into_iter().for_each(|((_, host), order)| self.agents.order(host, order));
        Ok(Ok(()))
    }

    pub fn gate(&mut self, names: &NameList, is_open: bool) -> Result<Result<Vec<Text>, String>> {
        let hosts = match self.book.planner.hosts_named(names) {
            Ok(hosts) => hosts.iter().map(|host| self.book.planner.snapshot().name(host)).collect_vec(),
            Err(refusal) => return Ok(Err(refusal.to_string())),
        };
        for &host in &hosts {
            self.store.set_host_open(host.folded(), is_open)?;
            _ = if is_open { self.agents.closed.remove(host) } else { self.agents.closed.insert(host.clone()) };
        }
        self.agents.has_changed = true;
        Ok(Ok(hosts.into_iter().map(|host| host.as_str().into()).collect()))
    }
}
