//! Promises are kept, and nothing starves.

use std::{collections::BTreeMap, sync::Arc};

use fastrand::Rng;
use model::{
    Host, JobId, JobRequest, Kind, Resource, Schema, Snapshot, Units, Value,
    bookkeeping::Note,
    builtin::*,
    policy::{Bound, Consumers, JobOrder, Limit, Measure, NameList, Policy, Queue},
    reason::Promised,
};
use planner::{Discipline, Now, Planner, Rules};
use workers::Workers;

#[derive(Clone, Debug)]
struct Job {
    submitted: u64,
    seconds: u64,
    request: JobRequest,
}

fn job(submitted: u64, seconds: u64, slots: u32, requirement: &str) -> Job {
    let (slots, requirements) = (Some(slots..=slots), vec![requirement.into()]);
    Job {
        submitted,
        seconds,
        request: JobRequest { slots, requirements, run_limit: Some(seconds as u32), ..JobRequest::default() },
    }
}

impl Job {
    fn with(mut self, change: impl FnOnce(&mut JobRequest)) -> Self {
        change(&mut self.request);
        self
    }
}

/// The same job with no run limit.
fn endless(job: Job) -> Job {
    job.with(|request| request.run_limit = None)
}

/// Hosts with these slots and 100 MB each, of which the first has `rare`; and 6 licences for all.
fn cluster(slots: &[u32], policy: Policy) -> (Arc<Rules>, Snapshot) {
    let mut schema = Schema::default();
    let [rare, rack] = [("rare", Kind::Boolean), ("rack", Kind::Number)]
        .map(|(name, kind)| schema.add(Resource::new(name, kind)).unwrap());
    let licences = schema.add(Resource { shared: true, ..Resource::new("lic", Kind::Number) }).unwrap();
    let (pool, schema) = (Note::Pool(licences).declare(&mut schema).unwrap(), Arc::new(schema));
    let host = |(&slots, index): (&u32, u32)| {
        let mut host = Host::new(format!("h{index:03}").parse().unwrap());
        let numbers =
            [(SLOTS, slots), (MAXSLOTS, slots), (MEM, 100), (MAXMEM, 100), (licences, 6), (pool, 0), (rack, index % 2)];
        numbers.into_iter().for_each(|(id, number)| host.set(id, f64::from(number)));
        host.values.extend([(STATUS, "ok".into()), (SERVER, Value::Flag(true)), (rare, Value::Flag(index == 0))]);
        host
    };
    let queue = |(name, priority): (&str, i32)| {
        (name.into(), Ok(Queue { priority, allows_exclusive: true, ..Queue::default() }))
    };
    let policy =
        Policy { queues: [("low", 1), ("high", 2)].map(queue).into(), default_queues: vec!["low".into()], ..policy };
    (
        Arc::new(Rules::new(policy, Some(schema.clone()), Units::default()).unwrap()),
        Snapshot::of(schema, slots.iter().zip(0..).map(host).collect()),
    )
}

/// Each job's start, and the earliest that it was ever promised.
fn run(
    (rules, snapshot): &(Arc<Rules>, Snapshot),
    discipline: Discipline,
    jobs: &[Job],
) -> Vec<(Option<u64>, Option<u64>)> {
    let (mut planner, mut outcomes) =
        (Planner::new(rules.clone(), discipline, snapshot), vec![(None, None); jobs.len()]);
    let mut events = BTreeMap::<u64, Vec<(usize, bool)>>::new();
    jobs.iter().enumerate().for_each(|(index, job)| events.entry(job.submitted).or_default().push((index, true)));
    while let Some((seconds, happening)) = events.pop_first() {
        let now = Now { seconds, minute_of_week: 0 };
        for (index, is_submission) in happening {
            if is_submission {
                let bucket = planner.bucket_for(&rules.admit(&jobs[index].request, None).unwrap()).unwrap();
                planner.submit(JobId(index as u64), bucket, now);
            } else {
                planner.release(JobId(index as u64));
            }
        }
        (seconds % 7 == 0).then(|| planner.observe(snapshot, Vec::new()));
        for index in planner.cycle(now, &Workers::ALONE).into_iter().map(|job| job.0 as usize) {
            outcomes[index].0 = Some(seconds);
            events.entry(seconds + jobs[index].seconds).or_default().push((index, false));
        }
        planner.next_due().into_iter().for_each(|due| _ = events.entry(due).or_default());
        assert!(snapshot.hosts().map(|host| planner.host_status(host)).all(|host| {
            host.used <= host.slots
                && host.reserved.iter().all(|&(id, amount)| amount <= if id == MEM { 100.0 } else { 6.0 })
        }));
        for (index, (_, promised)) in outcomes.iter_mut().enumerate() {
            if let Some(Promised::By(time)) = planner.promise_to(JobId(index as u64)) {
                *promised = Some(time.min(promised.unwrap_or(time)));
            }
        }
    }
    assert!(planner.is_ledger_empty());
    outcomes
}

fn random_job(rng: &mut Rng, submitted: u64) -> Job {
    let sections = [
        format!("select[{}]", rng.choice(["rare", "!rare", "mem > 50", "rack == 1"]).unwrap()),
        format!("rusage[mem={}{}:lic={}]", rng.u32(..50), rng.choice(["", "/task"]).unwrap(), rng.u32(..5)),
        rng.choice(["span[hosts=1]", "span[ptile=2]", "same[rack]"]).unwrap().into(),
        format!("resident[db=d{}]", rng.u32(..2)),
    ];
    let requirement: String = sections.into_iter().filter(|_| rng.u32(..3) == 0).collect();
    let limit = rng.u64(1..200);
    job(
        submitted,
        if rng.bool() { limit } else { rng.u64(1..=limit) },
        rng.choice([1, 1, 1, 2, 3, 4, 8, 14]).unwrap(),
        &requirement,
    )
    .with(|request| {
        request.run_limit = (rng.u32(..25) > 0).then_some(limit as u32);
        (request.is_exclusive, request.user) = (rng.u32(..10) == 0, format!("u{}", rng.u32(..3)).into());
    })
}

#[test]
fn while_jobs_keep_their_limits_none_starts_later_than_promised() {
    let mut promises = 0;
    for seed in 0..std::env::var("LOADSTONE_TEST_SEEDS").map_or(300, |count| count.parse().unwrap()) {
        let mut rng = Rng::with_seed(seed);
        let each = || Consumers::Each(NameList::of("all"));
        let limits = [
            Limit { users: each(), ..Limit::new("user", Measure::Slots, Bound::Fixed(14.0)) },
            Limit { hosts: each(), ..Limit::new("host", Measure::Jobs, Bound::Fixed(3.0)) },
        ];
        let (limits, (_, job_order)) =
            (limits.into_iter().filter(|_| rng.u32(..3) == 0).collect(), rng.choice(JobOrder::NAMED).unwrap());
        let slots: Vec<_> = (0..rng.usize(1..9)).map(|_| rng.u32(1..9)).collect();
        let cluster = cluster(&slots, Policy { limits, job_order, age_bound: 300, ..Policy::default() });
        let jobs: Vec<_> = (0..60).map(|index| random_job(&mut rng, 1 + index / 3 * 15)).collect();
        let (outcomes, first_fit) = (
            run(&cluster, Discipline::Backfill(rng.choice([1, 2, 5, 100]).unwrap()), &jobs),
            run(&cluster, Discipline::FirstFit, &jobs),
        );
        for (index, (&(start, promised), (can_start, _))) in outcomes.iter().zip(first_fit).enumerate() {
            assert!(start.is_some() == can_start.is_some(), "seed {seed}, job {index}: {:?}", jobs[index]);
            assert!(
                promised.is_none() || (start.is_some() && start <= promised),
                "seed {seed}, job {index}: {start:?} after {promised:?}: {:?}",
                jobs[index]
            );
            promises += usize::from(promised.is_some());
        }
    }
    assert!(promises > 3000, "{promises}");
}

/// When the job at `index` starts under first-fit, and under backfill of depth 1.
fn starts(slots: &[u32], jobs: &[Job], index: usize) -> [u64; 2] {
    let cluster = cluster(slots, Policy::default());
    [Discipline::FirstFit, Discipline::Backfill(1)].map(|discipline| run(&cluster, discipline, jobs)[index].0.unwrap())
}

/// One job of ten minutes in each minute, for a hundred minutes.
fn stream(slots: u32, requirement: &str) -> impl Iterator<Item = Job> {
    (0..100).map(move |minute| job(3 + 60 * minute, 600, slots, requirement))
}

#[test]
fn a_wide_job_starts_as_soon_as_those_ahead_of_it_end() {
    let jobs: Vec<_> = [job(1, 600, 32, ""), job(2, 600, 256, "")].into_iter().chain(stream(32, "")).collect();
    let [first_fit, backfill] = starts(&[1; 256], &jobs, 1);
    assert!(first_fit > 6000 && backfill == 601, "{first_fit} {backfill}");
}

#[test]
fn a_host_drains_for_an_exclusive_job_another_database_or_licences_with_or_without_limits() {
    let exclusive = job(2, 60, 1, "").with(|request| request.is_exclusive = true);
    let cases = [
        (exclusive, ""),
        (job(2, 60, 1, "resident[db=b]"), "resident[db=a]"),
        (job(2, 60, 1, "rusage[lic=6]"), "rusage[lic=1]"),
        (job(2, 60, 1, "rusage[mem=95]"), "rusage[mem=10]"),
    ];
    for ((blocked, others), has_limits) in cases.into_iter().flat_map(|case| [(case.clone(), true), (case, false)]) {
        let jobs = [job(1, 600, 1, others), blocked].into_iter().chain(stream(1, others));
        let jobs: Vec<_> =
            jobs.map(|job| job.with(|request| request.run_limit = request.run_limit.filter(|_| has_limits))).collect();
        let [first_fit, backfill] = starts(&[4], &jobs, 1);
        assert!(first_fit > 6000 && backfill == 601, "{others} {has_limits}: {first_fit} {backfill}");
    }
}

#[test]
fn only_the_hosts_that_a_blocked_job_needs_are_held() {
    let mut jobs: Vec<_> = (0..3).map(|host| endless(job(1, 1000, 1, &format!("hname == h00{host}")))).collect();
    jobs.push(job(2, 60, 2, "span[hosts=1]"));
    jobs.extend((0..3).map(|_| endless(job(3, 10, 1, ""))));
    let starts: Vec<_> = run(&cluster(&[2; 3], Policy::default()), Discipline::Backfill(1), &jobs)
        .iter()
        .map(|(start, _)| start.unwrap())
        .collect();
    assert_eq!(starts[3..], [1001, 3, 3, 13]);
}

#[test]
fn jobs_that_wait_for_scarce_things_or_can_never_run_leave_a_wide_job_its_protection() {
    for scarce in ["select[rare]", "select[!rare] rusage[lic=6]", "span[hosts=1] rusage[mem=500]"] {
        let mut jobs: Vec<_> = (0..200).map(|index| job(1, 9000 + index, 1, scarce)).collect();
        jobs.extend([job(1, 600, 4, "!rare"), job(2, 600, 7, "!rare")].into_iter().chain(stream(2, "!rare")));
        assert_eq!(starts(&[1; 9], &jobs, 201)[1], 601, "{scarce}");
    }
}

#[test]
fn a_higher_queue_goes_ahead_of_a_promise_but_takes_other_hosts_first() {
    let urgent = |slots| job(3, 900, slots, "").with(|request| request.queues = vec!["high".into()]);
    let jobs = |slots| [job(1, 600, 1, "rare"), job(2, 60, 2, "rack == 0"), urgent(slots)];
    assert_eq!([2, 3].map(|slots| [1, 2].map(|index| starts(&[1; 4], &jobs(slots), index)[1])), [[601, 3], [903, 3]]);
}

/// Each job's start on six hosts of four slots.
fn starts_on_six_hosts(policy: Policy, jobs: &[Job]) -> Vec<u64> {
    let outcomes = run(&cluster(&[4; 6], policy), Discipline::Backfill(4), jobs);
    outcomes.iter().map(|(start, _)| start.unwrap()).collect()
}

#[test]
fn no_host_is_held_for_a_job_that_its_own_limit_blocks() {
    let each = || Consumers::Each(NameList::of("all"));
    let twelve = || Limit::new("twelve", Measure::Slots, Bound::Fixed(12.0));
    for limit in [Limit { users: each(), ..twelve() }, Limit { queues: each(), ..twelve() }] {
        let other = |request: &mut JobRequest| {
            request.user = "other".into();
            request.queues = vec!["low".into()];
        };
        let first = job(1, 9000, 12, "").with(|request| request.queues = vec!["high".into()]);
        let jobs = [first.clone(), first, job(2, 9000, 12, "").with(other)].map(endless);
        assert_eq!(starts_on_six_hosts(Policy { limits: vec![limit], ..Policy::default() }, &jobs), [1, 9001, 2]);
    }
}

#[test]
fn a_job_for_one_whole_host_does_not_wait_for_the_host_of_a_long_job() {
    let mut jobs = vec![job(1, 100_000, 1, "rare"), job(10, 5, 4, "span[hosts=1]")];
    // Three arrive in each second for each that the farm can run.
    jobs.extend((0..3000).map(|index| job(1 + index / 36, 2 + index % 2, 1, "")));
    jobs[1].request.queues = vec!["high".into()];
    let jobs: Vec<_> = jobs.into_iter().map(endless).collect();
    let start = starts_on_six_hosts(Policy::default(), &jobs)[1];
    assert!(start <= 20, "{start}");
}

#[test]
fn beside_an_endless_job_short_jobs_pass_a_wide_one_and_no_slot_idles_without_bound() {
    let endless_for = 1_000_000;
    let mut jobs = vec![endless(job(1, endless_for, 1, "")), endless(job(2, 60, 24, ""))];
    jobs.extend([job(3, 3600, 1, ""), endless(job(3, 5000, 1, ""))]);
    // Short jobs go on arriving after the endless one has ended.
    jobs.extend((0..3000).map(|index| job(endless_for - 5000 + 10 * index, 200, 1, "")));
    let starts = starts_on_six_hosts(Policy::default(), &jobs);
    assert_eq!(starts[2], 3);
    assert!((4..=3700).contains(&starts[3]), "{}", starts[3]);
    assert!((endless_for..=endless_for + 201).contains(&starts[1]), "{}", starts[1]);
}
