//! What the book shows: counts, buckets, and why jobs wait.

use std::sync::Arc;

use ahash::AHashMap;
use board::Counts;
use itertools::Itertools;
use jobs::{State, protocol::Live};
use model::{JobId, Text, reason::Reason};

use super::Book;

#[derive(Default)]
pub struct Census {
    pub jobs: Counts,
    pub users: usize,
    pub slots_by_queue: AHashMap<Text, Counts>,
    pub suspended_on: AHashMap<Text, u64>,
}

impl Book {
    pub fn census(&self) -> Census {
        let mut census = Census { jobs: Counts { pending: self.unfinished, ..Counts::default() }, ..Census::default() };
        let slots = |class: &super::classes::Class| class.taken.as_ref().map_or(1, |taken| u64::from(taken.slots));
        let queue = |request: &model::JobRequest| request.queues.first().cloned().unwrap_or_default();
        census.users = self.classes.in_use().map(|(request, _)| &request.user).unique().count();
        for (request, class) in self.classes.in_use() {
            census.slots_by_queue.entry(queue(request)).or_default().pending += class.unfinished * slots(class);
        }
        for (id, job) in self.on_host.values().flatten().map(|id| (id, &self.jobs[id])) {
            let (class, Some((_, dispatch))) = (self.open[&id.number()].class, job.dispatch()) else { continue };
            let is_suspended = job.state() == State::Suspended;
            let count = |counts: &mut Counts, pending: u64, taken: u64| {
                counts.pending -= pending;
                *(if is_suspended { &mut counts.suspended } else { &mut counts.running }) += taken;
            };
            count(&mut census.jobs, 1, 1);
            count(
                census.slots_by_queue.entry(queue(self.classes.request(class))).or_default(),
                slots(&self.classes[class]),
                dispatch.slots().into(),
            );
            for holding in dispatch.holdings.iter().filter(|_| is_suspended) {
                *census.suspended_on.entry(holding.host.clone()).or_default() += u64::from(holding.tasks);
            }
        }
        census
    }

    /// The buckets that have unfinished jobs, those with most waiting first.
    pub fn buckets(&self) -> Vec<board::Bucket> {
        let taken =
            self.classes.in_use().filter_map(|(_, class)| class.taken.as_ref().ok()).unique_by(|taken| taken.bucket);
        let buckets = taken.map(|taken| board::Bucket {
            user: taken.request.user.clone(),
            queue: taken.request.queues[0].clone(),
            slots: taken.slots,
            waiting: self.planner.waiting_in(taken.bucket),
            hosts: self.planner.matching_hosts(taken.bucket),
            requirement: taken.combined.clone(),
        });
        buckets.sorted_by_key(|bucket| std::cmp::Reverse(bucket.waiting)).collect()
    }

    pub fn annotate(&mut self, jobs: &[JobId]) -> Vec<Live> {
        let (mut explainer, mut known) = (self.explainer.take(), std::mem::take(&mut self.reasons));
        let live = |&id: &JobId| {
            let line = |reason: &dyn ToString| Arc::from([reason.to_string()]);
            let reasons = match self.state_of(id).zip(self.open.get(&id.number())) {
                Some((State::Held, _)) => line(&Reason::Held),
                Some((State::Pending, open)) => {
                    match (&open.dependency, &open.throttle, &self.classes[open.class].taken) {
                        (Some(dependency), ..) => {
                            line(&if dependency.is_possible() { Reason::Dependency } else { Reason::DependencyFailed })
                        }
                        (_, _, Err(refusal)) => line(&format!(
                            "The configuration no longer admits it: {}",
                            refusal.lines().next().unwrap_or_default()
                        )),
                        (_, Some(throttle), _) if throttle.outside.contains(&id.index()) => line(&Reason::ArrayLimit),
                        (_, _, Ok(taken)) => {
                            let is_behind = self.planner.is_behind_another(id, taken.bucket);
                            let explain = || {
                                let pending = explainer
                                    .get_or_insert_with(|| self.planner.explainer(cli::now()))
                                    .pending(&self.planner, taken.bucket, is_behind);
                                let verdict =
                                    pending.can_never_run.then(|| "There are no suitable hosts for the job".into());
                                verdict.into_iter().chain(cli::reason_lines(&pending)).collect()
                            };
                            known.entry((taken.bucket, is_behind)).or_insert_with(explain).clone()
                        }
                    }
                }
                _ => Arc::default(),
            };
            Live { reasons, usage: self.usage.get(&id).copied(), promised: self.planner.promise_to(id) }
        };
        let lives = jobs.iter().map(live).collect();
        (self.explainer, self.reasons) = (explainer, known);
        lives
    }
}
