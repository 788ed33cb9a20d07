//! The unfinished jobs. [`Book::record`] is the one place where a job changes, in memory, in the planner and in the store.
//!
//! A pending job is only an index here and an id in the planner. What it runs is read from the store when it starts.

mod classes;
mod dependencies;
mod reloading;
mod starting;
mod views;

use std::{collections::BTreeSet, rc::Rc, sync::Arc};

use ahash::{AHashMap, AHashSet};
use anyhow::{Context, Result};
use jobs::{
    Event, Indices, Job, Millis, Payload, State, Submitted, Usage,
    dependency::{Dependency, Target},
    protocol::{Filter, Receipt, Run},
};
use model::{HostName, JobId, Snapshot};
use planner::{BucketId, Explainer, Now, Planner, Rules};
use store::{Records, Store};

use self::classes::Classes;

const MOST_UNFINISHED_JOBS: u64 = 20_000_000;

/// A submission with a job that has not finished.
struct Open {
    class: usize,
    batch: u32,
    at: Millis,
    is_held: bool,
    unfinished: BTreeSet<u32>,
    on_hosts: u32,
    /// Until it holds.
    dependency: Option<Box<Dependency>>,
    throttle: Option<Box<Throttle>>,
}

/// An array's `%limit`.
#[derive(Default)]
struct Throttle {
    limit: usize,
    /// The elements that the planner has, and those that are ready to take their places.
    inside: BTreeSet<u32>,
    outside: BTreeSet<u32>,
}

/// What has happened since it was last asked.
#[derive(Default)]
pub struct News {
    pub is_any: bool,
    pub completed: u64,
    /// The submissions whose last job has finished.
    pub finished: Vec<u32>,
}

pub struct Book {
    pub planner: Planner,
    pub rules: Arc<Rules>,
    pub last_number: u32,
    pub has_new_usage: bool,
    store: Rc<Store>,
    classes: Classes,
    open: AHashMap<u32, Open>,
    /// The unfinished jobs to which something has happened.
    jobs: AHashMap<JobId, Job>,
    unfinished: u64,
    /// By batch: its open submissions.
    batches: AHashMap<u32, u32>,
    /// By first host.
    on_host: AHashMap<HostName, AHashSet<JobId>>,
    usage: AHashMap<JobId, Usage>,
    /// The submissions that wait on each job or array, and those of these that have moved.
    dependents: AHashMap<Target, Vec<u32>>,
    stirred: AHashSet<Target>,
    /// Of the last job to start, since the next is usually its sibling.
    last_started: Option<(Arc<Submitted>, Arc<Payload>)>,
    /// By bucket and by whether a job is behind another, until the next cycle.
    reasons: AHashMap<(BucketId, bool), Arc<[String]>>,
    explainer: Option<Explainer>,
    news: News,
}

impl Book {
    pub fn load(store: Rc<Store>, rules: Arc<Rules>, snapshot: &Snapshot) -> Result<Self> {
        let (classes, open, jobs, batches, on_host, usage, dependents, stirred, reasons, news) = Default::default();
        let mut book = Book {
            planner: new_planner(&rules, snapshot),
            last_number: store.records.last_number()?,
            has_new_usage: false,
            store: store.clone(),
            unfinished: 0,
            explainer: None,
            last_started: None,
            rules,
            classes,
            open,
            jobs,
            batches,
            on_host,
            usage,
            dependents,
            stirred,
            reasons,
            news,
        };
        store.records.together(|| book.read_jobs(&store.records))?;
        Ok(book)
    }

    fn read_jobs(&mut self, records: &Records) -> Result<()> {
        for number in records.numbers(&Filter::default(), 0)? {
            let (submitted, mut jobs) =
                (records.submission(number, 0)?.context("a submission has vanished")?, Vec::new());
            records.for_each_job(&submitted, 0, &State::UNFINISHED, |id, job| {
                jobs.push(id);
                self.jobs.extend((!job.events().is_empty()).then_some((id, job)));
                true
            })?;
            let class = self.classes.of_stored(&submitted, &self.rules, &mut self.planner);
            self.open_submission(submitted, class, &jobs);
        }
        Ok(())
    }

    /// Stores a new submission if a queue takes it, and adds its jobs to `count`.
    pub fn accept(&mut self, mut new: Submitted, count: &mut u64) -> Result<Result<Receipt, String>> {
        let Some(number) = self.last_number.checked_add(1) else {
            return Ok(Err("the job numbers are used up".into()));
        };
        new.number = number;
        let jobs: Vec<_> = new.jobs_from(0).collect();
        if self.unfinished + jobs.len() as u64 > MOST_UNFINISHED_JOBS {
            return Ok(Err(format!("a cluster has at most {MOST_UNFINISHED_JOBS} unfinished jobs")));
        }
        let (class, warnings) = match self.classes.admit(&mut new, &self.rules, &mut self.planner) {
            Ok(admitted) => admitted,
            Err(refusal) => return Ok(Err(refusal)),
        };
        self.store.add_submission(&new)?;
        // It knows only the resources and lists of the buckets that there were.
        self.explainer = None;
        (self.last_number, *count) = (number, *count + jobs.len() as u64);
        let receipt = Receipt { number, queue: new.queue().into(), warnings };
        self.open_submission(new, class, &jobs);
        Ok(Ok(receipt))
    }

    fn open_submission(&mut self, submitted: Submitted, class: usize, jobs: &[JobId]) {
        let Submitted { number, batch, at, spec, mut dependency, .. } = submitted;
        dependency.iter_mut().for_each(|dependency| self.watch(number, dependency));
        let limit = spec.array.and_then(|array| array.limit);
        let throttle = limit.map(|limit| Box::new(Throttle { limit: limit.get() as usize, ..Throttle::default() }));
        let (unfinished, dependency) = (jobs.iter().map(|id| id.index()).collect(), dependency.map(Box::new));
        self.open.insert(
            number,
            Open { class, batch, at, is_held: spec.is_held, unfinished, on_hosts: 0, dependency, throttle },
        );
        *self.batches.entry(batch).or_default() += 1;
        self.classes[class].unfinished += jobs.len() as u64;
        self.unfinished += jobs.len() as u64;
        for &id in jobs {
            match self.state_of(id) {
                Some(State::Pending) => self.offer(id),
                Some(State::Running | State::Suspended) => {
                    self.resume(id);
                    self.seat(id);
                }
                _ => {}
            }
        }
        self.top_up(number);
        self.news.is_any = true;
    }

    /// Applies an event, or says why it cannot happen to the job now. An error is the store's.
    pub fn record(&mut self, id: JobId, at: Millis, event: Event) -> Result<Result<(), &'static str>> {
        let Some(before) = self.state_of(id) else { return Ok(Err("Job has already finished")) };
        let job = self.jobs.entry(id).or_insert_with(|| Job::new(before == State::Held));
        if let refused @ Err(_) = job.apply(at, event) {
            return Ok(refused);
        }
        self.store.put_job(id, job)?;
        match (before, job.state()) {
            (State::Pending, State::Running) => self.seat(id),
            (State::Pending, State::Held | State::Done | State::Exited) => self.withdraw(id),
            (State::Held, State::Pending) => self.offer(id),
            (State::Running | State::Suspended, State::Done | State::Exited) => self.unseat(id),
            _ => {}
        }
        self.top_up(id.number());
        if self.jobs[&id].state().is_finished() {
            self.close(id)?;
        }
        self.stir(id);
        self.news.is_any = true;
        Ok(Ok(()))
    }

    fn open_mut(&mut self, id: JobId) -> &mut Open {
        self.open.get_mut(&id.number()).expect("an unfinished job's submission is open")
    }

    /// Lets a pending job wait for hosts, unless something else holds it back.
    fn offer(&mut self, id: JobId) {
        match self.open_mut(id) {
            Open { dependency: Some(_), .. } => {}
            Open { throttle: Some(throttle), .. } => _ = throttle.outside.insert(id.index()),
            _ => self.enqueue(id),
        }
    }

    fn enqueue(&mut self, id: JobId) {
        let Open { class, at, .. } = self.open[&id.number()];
        self.classes[class]
            .bucket()
            .into_iter()
            .for_each(|bucket| self.planner.submit(id, bucket, Now { seconds: seconds(at), minute_of_week: 0 }));
    }

    fn top_up(&mut self, number: u32) {
        while let Some(throttle) = self.open.get_mut(&number).and_then(|open| open.throttle.as_mut())
            && throttle.inside.len() < throttle.limit
            && let Some(index) = throttle.outside.pop_first()
        {
            throttle.inside.insert(index);
            self.enqueue(JobId::new(number, index));
        }
    }

    fn withdraw(&mut self, id: JobId) {
        let Open { class, ref mut throttle, .. } = *self.open_mut(id);
        throttle
            .iter_mut()
            .for_each(|throttle| _ = throttle.inside.remove(&id.index()) || throttle.outside.remove(&id.index()));
        self.classes[class].bucket().into_iter().for_each(|bucket| _ = self.planner.withdraw(id, bucket));
    }

    fn resume(&mut self, id: JobId) {
        if let Some((at, dispatch)) = self.jobs[&id].dispatch() {
            let request = self.classes.request(self.open[&id.number()].class);
            let bucket = self.planner.bucket_of_running(request, &dispatch.requirement);
            self.planner.resume(id, bucket, &dispatch.holdings, seconds(at));
        }
    }

    fn seat(&mut self, id: JobId) {
        let open = self.open_mut(id);
        open.on_hosts += 1;
        open.throttle.iter_mut().for_each(|throttle| _ = throttle.inside.insert(id.index()));
        self.run_of(id).into_iter().for_each(|(_, host)| _ = self.on_host.entry(host).or_default().insert(id));
    }

    fn unseat(&mut self, id: JobId) {
        let open = self.open_mut(id);
        open.on_hosts -= 1;
        open.throttle.iter_mut().for_each(|throttle| _ = throttle.inside.remove(&id.index()));
        self.planner.release(id);
        self.usage.remove(&id);
        if let Some((_, host)) = self.run_of(id)
            && self.on_host.get_mut(&host).is_some_and(|jobs| jobs.remove(&id) && jobs.is_empty())
        {
            self.on_host.remove(&host);
        }
    }

    fn close(&mut self, id: JobId) -> Result<()> {
        self.jobs.remove(&id);
        let Open { class, batch, ref mut unfinished, .. } = *self.open_mut(id);
        let is_last = unfinished.remove(&id.index()) && unfinished.is_empty();
        self.classes[class].unfinished -= 1;
        (self.unfinished, self.news.completed) = (self.unfinished - 1, self.news.completed + 1);
        if is_last {
            self.open.remove(&id.number());
            self.store.finish_submission(id.number(), cli::now_millis())?;
            self.news.finished.push(id.number());
            if *self.batches.entry(batch).and_modify(|open| *open -= 1).or_default() == 0 {
                self.batches.remove(&batch);
                self.store.drop_payload(batch)?;
            }
        }
        Ok(())
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    /// Nothing once it has finished.
    fn state_of(&self, id: JobId) -> Option<State> {
        let open = self.open.get(&id.number()).filter(|open| open.unfinished.contains(&id.index()))?;
        Some(self.jobs.get(&id).map_or(Job::new(open.is_held).state(), Job::state))
    }

    /// An unfinished job to which something has happened.
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id)
    }

    /// A job that has been dispatched, and its first host.
    pub fn run_of(&self, id: JobId) -> Option<(Run, HostName)> {
        let (at, dispatch) = self.jobs.get(&id)?.dispatch()?;
        Some((Run(id, at), dispatch.first_host().parse().ok()?))
    }

    /// Nothing once all its jobs have finished.
    pub fn owner_of(&self, number: u32) -> Option<&str> {
        Some(&self.classes.request(self.open.get(&number)?.class).user)
    }

    pub fn unfinished_of(&self, number: u32, indices: Option<&Indices>) -> Vec<JobId> {
        let Some(Open { unfinished, .. }) = self.open.get(&number) else { return Vec::new() };
        let asked = indices.into_iter().flat_map(|indices| indices.from(0)).filter(|index| unfinished.contains(index));
        asked
            .chain(unfinished.iter().copied().take_while(|_| indices.is_none()))
            .map(|index| JobId::new(number, index))
            .collect()
    }

    pub fn has_pending(&self) -> bool {
        self.unfinished > self.planner.running_jobs() as u64
    }

    pub fn jobs_on(&self, host: &HostName) -> Vec<JobId> {
        self.on_host.get(host).into_iter().flatten().copied().collect()
    }

    pub fn busy_hosts(&self) -> impl Iterator<Item = (&HostName, &AHashSet<JobId>)> {
        self.on_host.iter()
    }

    /// A job as the store has it.
    fn stored(&self, id: JobId) -> Result<Option<Job>> {
        let (records, mut found) = (&self.store.records, None);
        for submitted in records.submission(id.number(), 0)?.iter() {
            records.for_each_job(submitted, id.index(), &State::ALL, |first, job| {
                found = (first == id).then_some(job);
                false
            })?;
        }
        Ok(found)
    }

    pub fn has_finished(&self, Run(id, at): Run) -> Result<bool> {
        Ok(self
            .stored(id)?
            .is_some_and(|job| job.state().is_finished() && job.dispatch().is_some_and(|(started, _)| started == at)))
    }
}

fn new_planner(rules: &Arc<Rules>, snapshot: &Snapshot) -> Planner {
    let planner = Planner::new(rules.clone(), rules.policy().discipline, snapshot);
    planner.host_faults().iter().for_each(|fault| tracing::warn!("{}", cli::printable(fault)));
    planner
}

fn seconds(at: Millis) -> u64 {
    (at / 1000).max(0) as u64
}
