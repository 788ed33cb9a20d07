//! The unfinished jobs. [`JobTable::record`] is the one place where a job changes: in memory, in the planner and in
//! the store.
//!
//! A pending job is only an index here and an id in the planner. What it runs is read from the store when it starts.

mod classes;
mod dependencies;
mod eligibility;
mod reloading;
mod starting;
mod unknown;
mod views;

use std::{collections::BTreeSet, ops::ControlFlow, rc::Rc, sync::Arc};

use ahash::{AHashMap, AHashSet};
use anyhow::Result;
use jobs::{
    AttemptId, Event, Indices, Job, Millis, NotAllowed, State, Submitted, Usage, dependency::Dependency,
    protocol::Receipt,
};
use model::{HostName, JobId, Snapshot};
use planner::{BucketId, Planner, Rules};
use store::{ActiveRecord, Counter, Store};

use self::{
    classes::{ClassId, Classes},
    dependencies::Dependents,
    eligibility::ArrayLimit,
    starting::LastStarted,
    unknown::UnknownAttempts,
    views::ReasonCache,
};
use super::failures::Program;

const MAX_UNFINISHED_JOBS: u64 = 20_000_000;

/// A submission with a job that has not finished.
struct ActiveSubmission {
    class: ClassId,
    batch: u32,
    at: Millis,
    is_held: bool,
    program: Program,
    /// The indices of its unfinished jobs, and how many of those have started.
    unfinished: BTreeSet<u32>,
    started: u32,
    /// Its `-w`, until that holds.
    dependency: Option<Box<Dependency>>,
    array_limit: Option<Box<ArrayLimit>>,
}

/// What has happened since it was last asked.
#[derive(Default)]
pub struct Changes {
    pub is_any: bool,
    pub submitted: u64,
    pub completed: u64,
    /// The submissions whose last job has finished.
    pub finished: Vec<u32>,
}

pub struct JobTable {
    pub planner: Planner,
    pub rules: Arc<Rules>,
    pub last_number: u32,
    pub has_new_usage: bool,
    store: Rc<Store>,
    classes: Classes,
    active: AHashMap<u32, ActiveSubmission>,
    /// The unfinished jobs to which something has happened.
    jobs: AHashMap<JobId, Job>,
    /// How many jobs are unfinished, and how many of those are on hosts.
    unfinished: u64,
    dispatched: u64,
    /// By batch: how many of its submissions are active.
    batches: AHashMap<u32, u32>,
    /// By first host.
    on_host: AHashMap<HostName, AHashSet<JobId>>,
    usage: AHashMap<JobId, Usage>,
    /// The buckets of the jobs that have failed to start somewhere, and so no longer wait with their class.
    retry_buckets: AHashMap<JobId, BucketId>,
    unknown: UnknownAttempts,
    dependents: Dependents,
    last_started: Option<LastStarted>,
    reasons: ReasonCache,
    changes: Changes,
}

impl JobTable {
    pub fn load(store: Rc<Store>, rules: Arc<Rules>, snapshot: &Snapshot) -> Result<Self> {
        let mut table = JobTable {
            planner: new_planner(&rules, snapshot),
            rules,
            last_number: store.records.last_number()?,
            has_new_usage: false,
            store: store.clone(),
            classes: Classes::default(),
            active: AHashMap::new(),
            jobs: AHashMap::new(),
            unfinished: 0,
            dispatched: 0,
            batches: AHashMap::new(),
            on_host: AHashMap::new(),
            usage: AHashMap::new(),
            retry_buckets: AHashMap::new(),
            unknown: UnknownAttempts::default(),
            dependents: Dependents::default(),
            last_started: None,
            reasons: ReasonCache::default(),
            changes: Changes::default(),
        };
        store.records.together(|| store.records.for_each_active(|record| table.load_submission(record)))?;
        Ok(table)
    }

    fn load_submission(&mut self, ActiveRecord { mut submitted, is_dependency_met }: ActiveRecord) -> Result<()> {
        let mut ids = Vec::new();
        self.store.records.for_each_job(&submitted, 0, &State::UNFINISHED, |id, job| {
            if let Some(job) = job {
                ids.push(id);
                if !job.history().is_empty() {
                    self.jobs.insert(id, job);
                }
            }
            ControlFlow::Continue(())
        })?;
        if is_dependency_met {
            submitted.dependency = None;
        }
        let class = self.classes.of_stored(&submitted, &self.rules, &mut self.planner);
        self.activate(submitted, class, &ids);
        Ok(())
    }

    /// Stores a new submission if a queue takes it. The outer error is the store's.
    pub fn accept(&mut self, mut new: Submitted) -> Result<Result<Receipt, String>> {
        let Some(number) = self.last_number.checked_add(1).filter(|&number| number < unknown::RESERVED_NUMBER) else {
            return Ok(Err("the job numbers are used up".into()));
        };
        new.number = number;
        let ids: Vec<_> = new.jobs_from(0).collect();
        if self.unfinished + ids.len() as u64 > MAX_UNFINISHED_JOBS {
            return Ok(Err(format!("a cluster has at most {MAX_UNFINISHED_JOBS} unfinished jobs")));
        }
        let (class, admission) = match self.classes.admit(&new, &self.rules, &mut self.planner) {
            Ok(admitted) => admitted,
            Err(refusal) => return Ok(Err(refusal)),
        };
        new.effective = admission.effective.clone();
        let receipt = Receipt { number, queue: new.effective.queue.clone(), warnings: admission.warnings.clone() };
        self.store.add_submission(&new)?;
        self.reasons.forget_hosts();
        self.last_number = number;
        self.changes.submitted += ids.len() as u64;
        self.activate(new, class, &ids);
        Ok(Ok(receipt))
    }

    /// Gives no later submission a number up to this one.
    pub fn skip_numbers_to(&mut self, number: u32) -> Result<()> {
        if number > self.last_number {
            self.last_number = number;
            self.store.set_counter(Counter::HighestNumberOnHosts, number.into())?;
        }
        Ok(())
    }

    /// Enters a submission whose unfinished jobs are `ids`.
    fn activate(&mut self, submitted: Submitted, class: ClassId, ids: &[JobId]) {
        let number = submitted.number;
        let mut active = ActiveSubmission {
            class,
            batch: submitted.batch,
            at: submitted.at,
            is_held: submitted.spec.is_held,
            program: Program::of(&submitted),
            unfinished: ids.iter().map(|id| id.index()).collect(),
            started: ids.iter().filter(|id| self.jobs.get(id).is_some_and(Job::has_started)).count() as u32,
            dependency: submitted.dependency.map(Box::new),
            array_limit: submitted.spec.array.and_then(|array| array.limit).map(ArrayLimit::new).map(Box::new),
        };
        if let Some(dependency) = &mut active.dependency {
            self.dependents.watch(number, dependency);
        }
        *self.batches.entry(active.batch).or_default() += 1;
        self.active.insert(number, active);
        self.classes[class].unfinished += ids.len() as u64;
        self.unfinished += ids.len() as u64;
        for &id in ids {
            self.choose_retry_bucket(id);
            match self.state_of(id) {
                Some(State::Pending) => self.make_eligible(id),
                Some(State::Running | State::Suspended) => {
                    self.charge_allocation(id);
                    self.mark_dispatched(id);
                }
                _ => {}
            }
        }
        self.fill_array_limit(number);
        self.changes.is_any = true;
    }

    /// Applies an event, or says why it cannot happen to the job now. The outer error is the store's.
    pub fn record(&mut self, id: JobId, at: Millis, event: Event) -> Result<Result<(), NotAllowed>> {
        let Some(before) = self.state_of(id) else { return Ok(Err(NotAllowed::Finished)) };
        let host_before = self.running_attempt(id).map(|running| running.host);
        let job = self.jobs.entry(id).or_insert_with(|| Job::new(before == State::Held));
        let had_started = job.has_started();
        if let Err(refusal) = job.apply(at, event) {
            return Ok(Err(refusal));
        }
        self.store.put_job(id, job)?;
        let after = job.state();
        let counts_as_started = job.has_started() && !after.is_finished();
        let active = self.active_mut(id);
        active.started = active.started + u32::from(counts_as_started) - u32::from(had_started);

        if let Some(host) = host_before
            && !after.is_on_a_host()
        {
            self.release(id, &host);
            self.choose_retry_bucket(id);
        }
        match (before, after) {
            (State::Pending, State::Running) => self.mark_dispatched(id),
            (State::Pending, State::Pending) => {}
            (State::Pending, _) => self.make_ineligible(id),
            (_, State::Pending) => self.make_eligible(id),
            _ => {}
        }
        self.fill_array_limit(id.number());
        if after.is_finished() {
            self.remove_finished(id)?;
        }
        self.mark_dependents_dirty(id);
        self.changes.is_any = true;
        Ok(Ok(()))
    }

    /// The same for an event that the caller knows to be allowed.
    pub fn apply(&mut self, id: JobId, at: Millis, event: Event) -> Result<()> {
        Ok(self.record(id, at, event)??)
    }

    fn active_mut(&mut self, id: JobId) -> &mut ActiveSubmission {
        self.active.get_mut(&id.number()).expect("an unfinished job's submission is active")
    }

    fn remove_finished(&mut self, id: JobId) -> Result<()> {
        self.jobs.remove(&id);
        self.retry_buckets.remove(&id);
        self.unfinished -= 1;
        self.changes.completed += 1;
        let active = self.active_mut(id);
        active.unfinished.remove(&id.index());
        let ActiveSubmission { class, batch, .. } = *active;
        let is_last = active.unfinished.is_empty();
        self.classes[class].unfinished -= 1;
        if !is_last {
            return Ok(());
        }
        self.active.remove(&id.number());
        self.store.finish_submission(id.number(), cli::now_millis())?;
        self.changes.finished.push(id.number());
        let left_in_batch = self.batches.get_mut(&batch).expect("an active submission is counted in its batch");
        *left_in_batch -= 1;
        if *left_in_batch == 0 {
            self.batches.remove(&batch);
            self.store.drop_payload(batch)?;
        }
        Ok(())
    }

    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// Nothing once it has finished.
    pub fn state_of(&self, id: JobId) -> Option<State> {
        let active = self.active.get(&id.number()).filter(|active| active.unfinished.contains(&id.index()))?;
        Some(self.jobs.get(&id).map_or(State::initial(active.is_held), Job::state))
    }

    /// An unfinished job to which something has happened.
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id)
    }

    /// Nothing once all its jobs have finished.
    pub fn owner_of(&self, number: u32) -> Option<&str> {
        Some(&self.classes.request(self.active.get(&number)?.class).user)
    }

    /// What an active submission runs.
    pub fn program_of(&self, number: u32) -> Program {
        self.active[&number].program
    }

    /// The numbers of the active submissions, oldest first.
    pub fn active_numbers(&self) -> Vec<u32> {
        itertools::sorted(self.active.keys().copied()).collect()
    }

    /// A submission's unfinished jobs, or those of them with these indices.
    pub fn unfinished_of(&self, number: u32, indices: Option<&Indices>) -> Vec<JobId> {
        let Some(ActiveSubmission { unfinished, .. }) = self.active.get(&number) else { return Vec::new() };
        let id = |index| JobId::new(number, index);
        match indices {
            Some(indices) => indices.from(0).filter(|index| unfinished.contains(index)).map(id).collect(),
            None => unfinished.iter().copied().map(id).collect(),
        }
    }

    pub fn has_pending(&self) -> bool {
        self.unfinished > self.dispatched
    }

    /// Whether the store has this attempt, running or not.
    pub fn knows(&self, attempt: AttemptId) -> Result<bool> {
        let job = self.store.records.job(attempt.job)?;
        Ok(job.is_some_and(|job| job.attempts().any(|stored| stored.id(attempt.job) == attempt)))
    }
}

fn new_planner(rules: &Arc<Rules>, snapshot: &Snapshot) -> Planner {
    let planner = Planner::new(rules.clone(), rules.policy().discipline, snapshot);
    for fault in planner.host_faults() {
        tracing::warn!("{}", cli::printable(fault));
    }
    planner
}

fn seconds(at: Millis) -> u64 {
    (at / 1000).max(0) as u64
}
