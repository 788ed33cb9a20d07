//! From the store of release 0.1.0, whose blobs have their fields by position.
//!
//! The types here are those that have changed since. The others still read that form, which the fixture in
//! `tests/versions.rs` proves.

use std::ops::RangeInclusive;

use jobs::{
    Array, Cause, DispatchStamp, EffectiveRequest, Event, Grace, HostKind, Job, Millis, Payload, Redirect,
    StartFailure, Status, Suspension, decode, dependency::Dependency, encode, protocol::Receipt,
};
use model::{Allocation, HostAllocation, JobId, Kilobytes, ReservedAmount, Text, policy::NameList};
use rusqlite::{Connection, params};
use serde::{Deserialize, de::IgnoredAny};

use super::TABLES;
use crate::{Error, records::blob, rows};

const SET_ASIDE: &str = "
    ALTER TABLE batches RENAME TO old_batches;
    ALTER TABLE submissions RENAME TO old_submissions;
    ALTER TABLE jobs RENAME TO old_jobs;
    ALTER TABLE closed_hosts RENAME TO old_closed_hosts;
    DROP TABLE ballast;
";

const CLEAR_UP: &str = "
    INSERT INTO closed_hosts SELECT name FROM old_closed_hosts;
    DROP TABLE old_batches;
    DROP TABLE old_submissions;
    DROP TABLE old_jobs;
    DROP TABLE old_closed_hosts;
";

pub fn migrate(connection: &Connection) -> Result<(), Error> {
    connection.execute_batch(SET_ASIDE)?;
    connection.execute_batch(TABLES)?;
    copy_batches(connection)?;
    copy_submissions(connection)?;
    Ok(connection.execute_batch(CLEAR_UP)?)
}

fn copy_batches(connection: &Connection) -> Result<(), Error> {
    let mut select = connection.prepare("SELECT number, user, token, receipts, payload FROM old_batches")?;
    let mut insert = connection.prepare("INSERT INTO batches VALUES (?, ?, ?, ?, ?)")?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let number: u32 = row.get(0)?;
        let user: String = row.get(1)?;
        let token: i64 = row.get(2)?;
        let receipts: Vec<Result<Receipt, String>> = decode(blob(row, 3)?).map_err(Error::damaged(number))?;
        let payload = match row.get::<_, Option<Vec<u8>>>(4)? {
            Some(bytes) => Some(encode(&decode::<Payload>(&bytes).map_err(Error::damaged(number))?)),
            None => None,
        };
        insert.execute(params![number, user, token, encode(&receipts), payload])?;
    }
    Ok(())
}

fn copy_submissions(connection: &Connection) -> Result<(), Error> {
    let mut select = connection.prepare("SELECT number, finished, submitted FROM old_submissions")?;
    let mut select_jobs = connection.prepare("SELECT element, events FROM old_jobs WHERE number = ?")?;
    let mut submissions = select.query([])?;
    while let Some(row) = submissions.next()? {
        let number: u32 = row.get(0)?;
        let submitted = decode::<OldSubmitted>(blob(row, 2)?).map_err(Error::damaged(number))?.converted();
        rows::insert_submission(connection, &submitted, row.get(1)?)?;

        let mut has_been_dispatched = false;
        let mut jobs = select_jobs.query([number])?;
        while let Some(row) = jobs.next()? {
            let events = decode(blob(row, 1)?).map_err(Error::damaged(number))?;
            let job = replay(&submitted, events).map_err(Error::damaged(number))?;
            has_been_dispatched |= job.attempts().next().is_some();
            rows::put_job(connection, JobId::new(number, row.get(0)?), &job)?;
        }
        if has_been_dispatched && submitted.dependency.is_some() {
            rows::mark_dependency_met(connection, number)?;
        }
    }
    Ok(())
}

fn replay(submitted: &jobs::Submitted, events: Vec<(Millis, OldEvent)>) -> Result<Job, jobs::NotAllowed> {
    let mut job = Job::new(submitted.spec.is_held);
    for (at, event) in events {
        let event = match event {
            OldEvent::Stopped(by) => {
                let cause = if by == submitted.user() { Suspension::Owner } else { Suspension::Administrator };
                Event::Suspended { cause, by: Some(by) }
            }
            // A job then had one cause at a time.
            OldEvent::Resumed(by) => {
                Event::Resumed { cause: *job.suspensions().first().ok_or(jobs::NotAllowed::NotSuspended)?, by }
            }
            OldEvent::Dispatched(dispatch) => Event::Dispatched(Box::new(dispatch.converted(submitted))),
            OldEvent::Silent => Event::HostLost,
            OldEvent::Heard => Event::HostBack,
            OldEvent::Killed(OldKill { by, marks_done, is_immediate }) => Event::Killed(jobs::Kill {
                by,
                marks_done,
                grace: if is_immediate { Grace::None } else { Grace::Usual },
            }),
            OldEvent::Ended(ending) => {
                if let Some(Cause::NotStarted(reason)) = &ending.cause {
                    job.apply(at, Event::NotStarted(StartFailure::Failed(reason.clone())))?;
                }
                Event::Ended(ending.converted(run_seconds(&job, at)))
            }
        };
        job.apply(at, event)?;
    }
    Ok(job)
}

/// The time for which a job that ends at `end` has been on its hosts and not suspended.
fn run_seconds(job: &Job, end: Millis) -> f64 {
    let mut running_since = None;
    let mut total = 0;
    for entry in job.history() {
        match entry.event {
            Event::Dispatched(_) => running_since = Some(entry.at),
            Event::Suspended { .. } => total += running_since.take().map_or(0, |since| entry.at - since),
            Event::Resumed { .. } | Event::Killed(_)
                if job.current_attempt().is_some_and(|it| it.start <= entry.at) =>
            {
                running_since = running_since.or(Some(entry.at));
            }
            Event::NotStarted(_) => running_since = None,
            _ => {}
        }
    }
    total += running_since.map_or(0, |since| (end - since).max(0));
    total as f64 / 1e3
}

#[derive(Deserialize)]
struct OldSubmitted {
    number: u32,
    batch: u32,
    at: Millis,
    host: Text,
    host_kind: HostKind,
    folder: String,
    spec: OldSpec,
    combined: String,
    slots: u32,
    dependency: Option<Dependency>,
    script_summary: Option<String>,
    may_be_root: bool,
}

#[derive(Deserialize)]
struct OldSpec {
    request: OldRequest,
    name: Option<Text>,
    array: Option<Array>,
    memory_limit: Option<f64>,
    is_held: bool,
    dependency: Option<String>,
    folder: Option<String>,
    input: Option<String>,
    output: Option<Redirect>,
    errors: Option<Redirect>,
    group: Option<Text>,
    environment: Vec<String>,
    command: String,
}

#[derive(Deserialize)]
struct OldRequest {
    user: Text,
    queues: Vec<Text>,
    project: Option<Text>,
    slots: Option<RangeInclusive<u32>>,
    requirements: Vec<String>,
    hosts: Option<NameList>,
    is_exclusive: bool,
    run_limit: Option<u32>,
    estimate: Option<u32>,
}

impl OldSubmitted {
    /// Only the effective request was kept, so it stands for the typed one too.
    fn converted(self) -> jobs::Submitted {
        let old = self.spec;
        let request = model::JobRequest {
            user: old.request.user,
            queues: old.request.queues,
            project: old.request.project,
            slots: old.request.slots,
            takes_whole_hosts: false,
            requirements: old.request.requirements,
            hosts: old.request.hosts,
            is_exclusive: old.request.is_exclusive,
            run_limit: old.request.run_limit,
            run_limit_host: None,
            estimate: old.request.estimate,
            memory_limit: old.memory_limit.map(Kilobytes::from_megabytes),
        };
        let effective = EffectiveRequest {
            queue: request.queues.first().cloned().unwrap_or_default(),
            project: request.project.clone().unwrap_or_default(),
            requirement: self.combined,
            slots: self.slots,
            run_limit: request.run_limit,
            run_limit_host: None,
            memory_limit: request.memory_limit,
        };
        let spec = jobs::Spec {
            request,
            name: old.name,
            array: old.array,
            has_hard_memory_limit: false,
            is_held: old.is_held,
            dependency: old.dependency,
            folder: old.folder,
            input: old.input,
            output: old.output,
            errors: old.errors,
            group: old.group,
            environment: old.environment,
            command: old.command,
        };
        jobs::Submitted {
            number: self.number,
            batch: self.batch,
            at: self.at,
            host: self.host,
            host_kind: self.host_kind,
            folder: self.folder,
            spec,
            effective,
            dependency: self.dependency,
            script_summary: self.script_summary,
            may_be_root: self.may_be_root,
        }
    }
}

#[derive(Deserialize)]
enum OldEvent {
    Stopped(Text),
    Resumed(Text),
    Dispatched(OldDispatch),
    Silent,
    Heard,
    Killed(OldKill),
    Ended(OldEnding),
}

#[derive(Deserialize)]
struct OldKill {
    by: Text,
    marks_done: bool,
    is_immediate: bool,
}

#[derive(Deserialize)]
struct OldDispatch {
    holdings: Vec<OldHolding>,
    requirement: String,
    /// The totals over all hosts, by resource.
    reserved: Vec<(Text, f64)>,
    host_epoch: u64,
    #[serde(default)]
    shape: Option<String>,
}

#[derive(Deserialize)]
struct OldHolding {
    host: Text,
    tasks: u32,
    _part: IgnoredAny,
    _rusage_branch: IgnoredAny,
    is_exclusive: bool,
}

impl OldDispatch {
    /// Amounts were not stored by host, so each total is divided among the hosts by their tasks.
    fn converted(self, submitted: &jobs::Submitted) -> jobs::Dispatch {
        let mut hosts = indexmap::IndexMap::<Text, HostAllocation>::new();
        for holding in self.holdings {
            let host = hosts.entry(holding.host.clone()).or_default();
            host.host = holding.host;
            host.tasks += holding.tasks;
            host.is_exclusive |= holding.is_exclusive;
        }
        let mut allocation = Allocation { consumer: submitted.consumer(), hosts: hosts.into_values().collect() };
        let slots = f64::from(allocation.slots());
        for host in allocation.hosts.iter_mut().filter(|host| host.tasks > 0) {
            for (resource, total) in &self.reserved {
                let amount = total * f64::from(host.tasks) / slots;
                host.amounts.push(ReservedAmount { resource: resource.clone(), amount, phases: Vec::new() });
            }
        }
        jobs::Dispatch {
            stamp: DispatchStamp::default(),
            allocation,
            host_epoch: self.host_epoch,
            run_limit: submitted.effective.run_limit,
            requirement: self.requirement,
            shape: self.shape,
        }
    }
}

#[derive(Deserialize)]
struct OldEnding {
    status: Option<Status>,
    cause: Option<Cause>,
    usage: OldUsage,
    elapsed: Option<u64>,
}

#[derive(Deserialize)]
struct OldUsage {
    cpu_seconds: f64,
    megabytes: f64,
    peak_megabytes: f64,
}

impl OldEnding {
    fn converted(self, run_seconds: f64) -> jobs::Ending {
        let OldUsage { cpu_seconds, megabytes, peak_megabytes } = self.usage;
        jobs::Ending {
            status: self.status,
            cause: self.cause,
            usage: jobs::Usage { cpu_seconds, run_seconds, megabytes, peak_megabytes },
            elapsed: self.elapsed,
            leftovers: Vec::new(),
        }
    }
}
