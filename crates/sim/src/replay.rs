//! One log under one setting.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    sync::Arc,
};

use ahash::AHashMap;
use formats::job_log::{Handling, LoggedJob, Remarks};
use model::{
    JobId, JobRequest,
    policy::{Discipline, JobOrder},
};
use planner::{BucketId, Footprint, Now, Planner, Rules};
use workers::Workers;

use crate::Machine;

/// How often a machine on which jobs wait and none runs is looked at again, for a window that opens or a delay that ends.
const IDLE_STEP: u64 = 60;
const WEEK: u64 = 7 * 86_400;

/// What is being tried.
#[derive(Clone, Debug)]
pub struct Setting {
    /// The policy.
    pub discipline: Discipline,
    /// The order in every queue, unless they keep their own.
    pub order: Option<JobOrder>,
    /// What stands within `shape[...]` for every job. With none, jobs on a network take any whole hosts.
    pub shape: Option<String>,
    /// Whether a job takes the first shape that fits and not the best.
    pub takes_first_shape: bool,
}

/// A job's start.
pub struct Placed {
    /// Its place in the log.
    pub job: usize,
    /// When.
    pub start: u64,
    /// Where, if the machine has a network.
    pub footprint: Option<Box<Footprint>>,
}

/// What happened.
pub struct Replay {
    /// In the order of their starts.
    pub placed: Vec<Placed>,
    /// The slots of the machine.
    pub slots: u64,
    /// Its network.
    pub network: Option<topology::Machine>,
    /// The jobs that were changed to suit the machine, or could not run on it.
    pub remarks: Remarks,
}

struct Door<'a> {
    machine: &'a Machine,
    rules: Arc<Rules>,
    buckets: AHashMap<JobRequest, Result<(BucketId, Vec<u64>), String>>,
    shape: Option<String>,
}

impl Door<'_> {
    /// A job's bucket, and the seconds of waiting after which it asks for less.
    fn admit(&mut self, job: &LoggedJob, planner: &mut Planner, remarks: &mut Remarks) -> Option<(BucketId, Vec<u64>)> {
        let plain = JobRequest {
            slots: Some(job.slots..=job.slots),
            run_limit: job.limit,
            requirements: Vec::from_iter(self.shape.clone()),
            is_exclusive: self.rules.topology.is_some() && !self.machine.is_a_sites,
            ..JobRequest::default()
        };
        let mut attempts = vec![plain.clone()];
        if self.machine.is_a_sites {
            let queues = Vec::from_iter(self.rules.policy().queues.contains_key(&job.queue).then(|| job.queue.clone()));
            (queues.is_empty() && !job.queue.is_empty()).then(|| {
                remarks.add(Handling::Repaired, "its queue is not here, so the default one takes it", job.line)
            });
            let own = JobRequest { user: job.user.clone(), queues, ..plain };
            attempts = vec![
                JobRequest {
                    requirements: [job.requirement.to_string()].into_iter().chain(self.shape.clone()).collect(),
                    ..own.clone()
                },
                own,
            ];
        }
        let mut faults = Vec::new();
        for request in attempts {
            let admitted = self.buckets.entry(request).or_insert_with_key(|request| {
                let bucket = self
                    .rules
                    .admit(request, None)
                    .and_then(|admitted| Ok((planner.bucket_for(&admitted)?, admitted.delays())));
                bucket.map_err(|refusal| format!("{refusal:.200}"))
            });
            match admitted {
                Ok(bucket) => {
                    faults.iter().for_each(|fault| {
                        remarks.add(Handling::Repaired, &format!("its requirement is dropped: {fault}"), job.line)
                    });
                    return Some(bucket.clone());
                }
                Err(fault) => faults.push(fault.clone()),
            }
        }
        faults.last().into_iter().for_each(|fault| remarks.add(Handling::Skipped, fault, job.line));
        None
    }
}

/// Replays `jobs`, and tells `progress` of each that starts.
pub fn replay(jobs: &[LoggedJob], machine: &Machine, setting: &Setting, progress: impl Fn()) -> Replay {
    let mut rules = setting.order.into_iter().fold(machine.rules.clone(), Rules::with_job_order);
    rules.takes_first_shapes = setting.takes_first_shape;
    let rules = Arc::new(rules);
    let mut planner = Planner::new(rules.clone(), setting.discipline, &machine.snapshot);
    let slots = machine
        .snapshot
        .hosts()
        .map(|host| planner.host_status(host))
        .filter(|host| host.closure.is_none())
        .map(|host| u64::from(host.slots))
        .sum();
    let mut door = Door {
        machine,
        rules,
        buckets: AHashMap::new(),
        shape: setting.shape.as_ref().map(|shape| format!("shape[{shape}]")),
    };
    let mut alarms = BTreeSet::new();
    let (mut placed, mut remarks, mut waiting) = (Vec::with_capacity(jobs.len()), Remarks::default(), AHashMap::new());
    let (mut arrivals, mut ends, mut time, mut idle_since) =
        (jobs.iter().enumerate().peekable(), BinaryHeap::new(), 0, 0);
    loop {
        let next = [
            ends.peek().map(|Reverse((end, _))| *end),
            arrivals.peek().map(|(_, job)| job.submitted),
            planner.next_due(),
            alarms.first().map(|(time, _)| *time),
        ];
        let is_stalled = next == [None; 4] || (machine.is_a_sites && ends.is_empty());
        let again = (is_stalled && !waiting.is_empty() && time < idle_since + WEEK).then_some(time + IDLE_STEP);
        let Some(next) = next.into_iter().flatten().chain(again).min() else { break };
        time = next;
        let rung =
            alarms.extract_if(..=(time, usize::MAX), |_| true).filter(|(_, index)| waiting.contains_key(index)).count();
        (Some(time) == again || rung > 0).then(|| planner.reconsider());
        let now = Now { seconds: time, minute_of_week: (time % WEEK / 60) as u32 };
        while let Some(&Reverse((_, index))) = ends.peek().filter(|Reverse((end, _))| *end == time) {
            ends.pop();
            planner.release(JobId(index as u64));
            idle_since = time;
        }
        while let Some((index, job)) = arrivals.next_if(|(_, job)| job.submitted == time) {
            if let Some((bucket, delays)) = door.admit(job, &mut planner, &mut remarks) {
                alarms.extend(delays.into_iter().map(|delay| (time + delay, index)));
                planner.submit(JobId(index as u64), bucket, now);
                waiting.insert(index, job.line);
                idle_since = time;
            }
        }
        for index in planner.cycle(now, &Workers::ALONE).into_iter().map(|job| job.0 as usize) {
            waiting.remove(&index);
            ends.push(Reverse((time + u64::from(jobs[index].seconds), index)));
            placed.push(Placed {
                job: index,
                start: time,
                footprint: planner.footprint_of(JobId(index as u64)).map(Box::new),
            });
            progress();
        }
    }
    itertools::sorted(waiting.into_values())
        .for_each(|line| remarks.add(Handling::Skipped, "can never run on this machine", line));
    Replay { placed, slots, network: planner.machine().cloned(), remarks }
}
