//! The planner against a plain one that takes one job at a time and looks at every host.

use std::{collections::BTreeMap, sync::Arc};

use fastrand::Rng;
use model::{
    Host, JobId, JobRequest, Kind, Resource, Schema, Snapshot, Units, Value,
    bookkeeping::Note,
    builtin::*,
    policy::{Bound, Consumers, Limit, Measure, NameList, Policy, Queue},
};
use planner::{Discipline, Now, Planner, Rules};
use workers::Workers;

const LICENCES: u32 = 25;
const SLOTS_PER_USER: u32 = 70;
const SLOTS_PER_HOST_IN_LOW: u32 = 3;

#[derive(Clone, Debug, Default)]
struct PlainHost {
    name: String,
    slots: u32,
    memory: u32,
    rack: u32,
    takes_only_chip: bool,
    used: u32,
    used_by_low: u32,
    is_locked: bool,
    database: Option<u32>,
}

#[derive(Clone, Debug)]
struct Job {
    user: usize,
    is_high: bool,
    is_chip: bool,
    slots: (u32, u32),
    /// `mem > n` or, which a placement can turn true, `mem < n`.
    select: Option<(bool, u32)>,
    packs: bool,
    memory: u32,
    is_per_task: bool,
    licences: u32,
    is_one_host: bool,
    same_rack: bool,
    is_exclusive: bool,
    database: Option<u32>,
}

type Placement = Vec<(String, u32)>;

impl Job {
    fn random(rng: &mut Rng) -> Self {
        let fewest = [1, 1, 2, 5, 9][rng.usize(..5)];
        let mut one_in = |n: u32| rng.u32(..n) == 0;
        let [
            is_high,
            is_chip,
            has_select,
            packs,
            is_per_task,
            has_licences,
            is_one_host,
            same_rack,
            is_exclusive,
            has_database,
            has_range,
        ] = [3, 2, 2, 2, 2, 5, 3, 4, 9, 3, 4].map(&mut one_in);
        Job {
            user: rng.usize(..3),
            slots: (fewest, fewest + 3 * u32::from(has_range)),
            select: has_select.then(|| (rng.u32(..3) > 0, 1000 * rng.u32(1..9))),
            memory: 500 * rng.u32(..4),
            licences: 2 * u32::from(has_licences),
            database: has_database.then(|| rng.u32(..2)),
            is_high,
            is_chip,
            packs,
            is_per_task,
            is_one_host,
            same_rack,
            is_exclusive,
        }
    }

    fn request(&self) -> JobRequest {
        let sections = [
            self.select.map(|(is_above, bound)| format!("select[mem {} {bound}]", if is_above { ">" } else { "<" })),
            Some(format!("order[{}]", if self.packs { "-slots" } else { "mem" })),
            Some(format!(
                "rusage[mem={}/{}:lic={}]",
                self.memory,
                if self.is_per_task { "task" } else { "host" },
                self.licences
            )),
            self.is_one_host.then(|| "span[hosts=1]".into()),
            self.same_rack.then(|| "same[rack]".into()),
            self.database.map(|database| format!("resident[db=d{database}]")),
        ];
        JobRequest {
            user: format!("u{}", self.user).into(),
            queues: vec![if self.is_high { "high" } else { "low" }.into()],
            project: self.is_chip.then(|| "chip".into()),
            slots: Some(self.slots.0..=self.slots.1),
            requirements: sections.into_iter().flatten().collect(),
            is_exclusive: self.is_exclusive,
            ..JobRequest::default()
        }
    }

    fn room(&self, host: &PlainHost) -> u32 {
        let is_usable = self
            .select
            .is_none_or(|(is_above, bound)| if is_above { host.memory > bound } else { host.memory < bound })
            && (self.is_chip || !host.takes_only_chip)
            && !host.is_locked
            && (!self.is_exclusive || host.used == 0)
            && self.database.zip(host.database).is_none_or(|(wanted, held)| wanted == held)
            && host.memory >= self.memory;
        let by_memory = host.memory.checked_div(self.memory).filter(|_| self.is_per_task).unwrap_or(u32::MAX);
        let by_queue = if self.is_high { u32::MAX } else { SLOTS_PER_HOST_IN_LOW - host.used_by_low };
        if is_usable { (host.slots - host.used).min(by_memory).min(by_queue) } else { 0 }
    }
}

/// Every subtraction here would panic if anything were over-committed.
struct Plain {
    hosts: Vec<PlainHost>,
    licences: u32,
    slots_left: [u32; 3],
}

impl Plain {
    fn start(&mut self, job: &Job, ranking: &[usize]) -> Option<Placement> {
        let (fewest, most) = (job.slots.0, job.slots.1.min(self.slots_left[job.user]));
        let fill = |rack: Option<u32>| {
            let (mut left, mut taken) = (most, Vec::new());
            for &index in ranking.iter().filter(|&&index| rack.is_none_or(|rack| self.hosts[index].rack == rack)) {
                let tasks = job.room(&self.hosts[index]).min(left);
                if tasks > 0 && (!job.is_one_host || (taken.is_empty() && tasks >= fewest)) {
                    taken.push((index, tasks));
                    left -= tasks;
                }
            }
            (most - left >= fewest && self.licences >= job.licences).then_some(taken)
        };
        // Racks take turns as their best hosts with a free slot stood, among those that the select took at the start.
        let racks = ranking
            .iter()
            .map(|&index| &self.hosts[index])
            .filter(|host| host.used < host.slots)
            .map(|host| Some(host.rack));
        let taken = if job.same_rack { racks.into_iter().find_map(fill) } else { fill(None) }?;
        self.licences -= job.licences;
        for &(index, tasks) in &taken {
            let host = &mut self.hosts[index];
            host.memory -= job.memory * if job.is_per_task { tasks } else { 1 };
            (host.used, host.is_locked, host.database) =
                (host.used + tasks, job.is_exclusive, job.database.or(host.database));
            host.used_by_low += tasks * u32::from(!job.is_high);
            self.slots_left[job.user] -= tasks;
        }
        Some(taken.into_iter().map(|(index, tasks)| (self.hosts[index].name.clone(), tasks)).collect())
    }

    /// Starts those of `jobs` that fit, in priority order, with hosts ranked as they are now.
    fn cycle(&mut self, jobs: &[Job], waiting: &[usize]) -> BTreeMap<usize, Placement> {
        let (before, mut waiting) = (self.hosts.clone(), waiting.to_vec());
        waiting.sort_by_key(|&job| (!jobs[job].is_high, job));
        let start = |id: usize| {
            let job = &jobs[id];
            let mut ranking: Vec<_> = (0..before.len())
                .filter(|&index| !matches!(job.select, Some((true, bound)) if before[index].memory <= bound))
                .collect();
            ranking.sort_by_key(|&index| {
                if job.packs { before[index].slots - before[index].used } else { u32::MAX - before[index].memory }
            });
            Some((id, self.start(job, &ranking)?))
        };
        waiting.into_iter().filter_map(start).collect()
    }
}

fn cluster(hosts: &[PlainHost]) -> (Arc<Rules>, Snapshot) {
    let mut schema = Schema::default();
    let [rack, accept] = [("rack", Kind::String), ("accept", Kind::String)]
        .map(|(name, kind)| schema.add(Resource::new(name, kind)).unwrap());
    let licences = schema.add(Resource { shared: true, ..Resource::new("lic", Kind::Number) }).unwrap();
    let (pool, schema) = (Note::Pool(licences).declare(&mut schema).unwrap(), Arc::new(schema));
    let host = |plain: &PlainHost| {
        let numbers =
            [(SLOTS, plain.slots), (MAXSLOTS, plain.slots), (MEM, plain.memory), (licences, LICENCES), (pool, 0)];
        let others = [
            (STATUS, "ok".into()),
            (SERVER, Value::Flag(true)),
            (rack, plain.rack.to_string().as_str().into()),
            (accept, plain.takes_only_chip.then_some("job.project == chip").into()),
        ];
        Host {
            name: plain.name.parse().unwrap(),
            values: numbers.map(|(id, number)| (id, f64::from(number).into())).into_iter().chain(others).collect(),
        }
    };
    let (each, slots) = (Consumers::Each(NameList::of("all")), |name, most: u32| {
        Limit::new(name, Measure::Slots, Bound::Fixed(most.into()))
    });
    let policy = Policy {
        queues: [("low", 1), ("high", 2)]
            .map(|(name, priority)| (name.into(), Ok(Queue { priority, allows_exclusive: true, ..Queue::default() })))
            .into(),
        limits: vec![
            Limit { users: each.clone(), ..slots("user", SLOTS_PER_USER) },
            Limit {
                hosts: each,
                queues: Consumers::Together(NameList::of("low")),
                ..slots("low", SLOTS_PER_HOST_IN_LOW)
            },
        ],
        ..Policy::default()
    };
    (
        Arc::new(Rules::new(policy, Some(schema.clone()), Units::default()).unwrap()),
        Snapshot::of(schema, hosts.iter().map(host).collect()),
    )
}

fn random_host(index: usize, rng: &mut Rng) -> PlainHost {
    let (slots, memory, rack, takes_only_chip) = (rng.u32(..9), 500 * rng.u32(..20), rng.u32(..5), rng.u32(..5) == 0);
    PlainHost { name: format!("h{index:03}"), slots, memory, rack, takes_only_chip, ..PlainHost::default() }
}

#[test]
fn the_planner_decides_as_the_plain_one_explains_every_host_and_gives_everything_back() {
    let (pools, now, mut totals) = ([1, 2, 5].map(|threads| Workers::new(threads).unwrap()), Now::default(), [0; 2]);
    for (seed, workers) in (0..40).flat_map(|seed| pools.iter().map(move |workers| (seed, workers))) {
        let mut rng = Rng::with_seed(seed);
        let hosts: Vec<_> = (0..rng.usize(1..90)).map(|index| random_host(index, &mut rng)).collect();
        let kinds: Vec<_> = (0..rng.usize(1..120)).map(|_| Job::random(&mut rng)).collect();
        let jobs: Vec<_> = (0..150).map(|_| kinds[rng.usize(..kinds.len())].clone()).collect();
        let ((rules, snapshot), mut plain) =
            (cluster(&hosts), Plain { hosts, licences: LICENCES, slots_left: [SLOTS_PER_USER; 3] });
        let (mut planner, mut waiting) = (Planner::new(rules.clone(), Discipline::FirstFit, &snapshot), Vec::new());
        let buckets: Vec<_> =
            jobs.iter().map(|job| planner.bucket_for(&rules.admit(&job.request(), None).unwrap()).unwrap()).collect();

        // A whole cycle, one on the same load, one on new load, and one on a new roster.
        for (round, arrivals) in [0..30, 30..60, 60..100, 100..150].into_iter().enumerate() {
            arrivals.clone().for_each(|job| planner.submit(JobId(job as u64), buckets[job], now));
            waiting.extend(arrivals);
            match round {
                2 => planner.observe(&snapshot, Vec::new()),
                3 => planner.observe(
                    &Snapshot::of(
                        snapshot.roster.schema.clone(),
                        snapshot.hosts().map(|host| snapshot.host(host)).collect(),
                    ),
                    Vec::new(),
                ),
                _ => {}
            }
            let started = planner.cycle(now, workers);
            let placement = |job| {
                planner.hosts_of(job).unwrap().into_iter().map(|(host, tasks)| (host.to_string(), tasks)).collect()
            };
            let found: BTreeMap<_, Placement> =
                started.into_iter().map(|job| (job.0 as usize, placement(job))).collect();
            assert_eq!(found, plain.cycle(&jobs, &waiting), "seed {seed}, round {round}");
            waiting.retain(|job| !found.contains_key(job));
        }
        let mut explainer = planner.explainer(now);
        for &job in &waiting {
            let pending = explainer.pending(&planner, buckets[job], false);
            assert_eq!(
                pending.reasons.iter().map(|line| line.hosts).sum::<usize>(),
                snapshot.host_count(),
                "seed {seed}: {pending:?}"
            );
        }
        assert_eq!(planner.is_ledger_empty(), waiting.len() == jobs.len());
        (0..jobs.len() as u64).for_each(|job| planner.release(JobId(job)));
        assert!(planner.is_ledger_empty(), "seed {seed}");
        totals = [totals[0] + waiting.len(), totals[1] + jobs.len() - waiting.len()];
    }
    assert!(totals.iter().all(|&jobs| jobs > 3000), "too few jobs wait, or too few start: {totals:?}");
}
