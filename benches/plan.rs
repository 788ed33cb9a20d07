//! Whole scheduling cycles on the typical farm, with `rusage[mem=4000]` in every request.
//!
//! The farm comes from farm.py, and the time of numpy's match alone from compare.py.

mod support;

use std::{
    alloc::System,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use formats::{bsub::Submission, config::Batch};
use itertools::Itertools;
use model::{JobId, Units};
use planner::{BucketId, Discipline, Now, Planner, Rules};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use support::{Scratch, farm::Farm};
use table::Reader;
use workers::Workers;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

struct Case {
    reader: Reader,
    rules: Arc<Rules>,
    planner: Planner,
    buckets: Vec<BucketId>,
    started: Vec<JobId>,
    now: Now,
}

impl Case {
    fn new(cluster: &Scratch, requests: &[String], options: &str, jobs: usize) -> Self {
        Case::under(Discipline::FirstFit, cluster, requests, options, jobs)
    }

    fn under(discipline: Discipline, cluster: &Scratch, requests: &[String], options: &str, jobs: usize) -> Self {
        let mut reader = Reader::open(&cluster.0).unwrap();
        let snapshot = reader.refresh().unwrap();
        let mut policy = Batch::read(&Default::default(), snapshot.schema()).unwrap().policy;
        for (rack, hosts) in snapshot.roster.names.chunks(40).enumerate().filter(|_| options.contains("cu[")) {
            let members = hosts.iter().flat_map(|host| model::policy::NameList::of(host.as_str()).0).collect();
            policy.host_groups.insert(format!("rack{rack}").into(), model::policy::NameList(members));
            policy.compute_units.entry("rack".into()).or_default().push(format!("rack{rack}").into());
        }
        let rules = Arc::new(Rules::new(policy, Some(snapshot.roster.schema.clone()), Units::default()).unwrap());
        let mut planner = Planner::new(rules.clone(), discipline, snapshot);
        let bucket = |(index, request)| {
            let line =
                format!("-R '{request}' -R rusage[mem=4000] -P p{} -W {} {options}", index % 20, 10 + index % 3 * 20);
            planner
                .bucket_for(
                    &rules.admit(&Submission::from_line(&line, Units::default()).unwrap().spec.request, None).unwrap(),
                )
                .unwrap()
        };
        let buckets = requests.iter().enumerate().map(bucket).collect();
        let mut case =
            Case { reader, rules, planner, buckets, started: Vec::new(), now: Now { seconds: 1, minute_of_week: 0 } };
        case.submit(0..jobs);
        case
    }

    fn submit(&mut self, jobs: std::ops::Range<usize>) {
        jobs.for_each(|job| {
            self.planner.submit(JobId(job as u64), self.buckets[job % self.buckets.len()], Now::default())
        });
    }

    /// Undoes the cycle before, and times one from the snapshot on.
    fn cycle(&mut self) -> Duration {
        self.started.iter().rev().for_each(|&job| self.planner.requeue(job));
        self.next_cycle()
    }

    fn next_cycle(&mut self) -> Duration {
        let start = Instant::now();
        self.planner.observe(self.reader.refresh().unwrap(), Vec::new());
        self.started = self.planner.cycle(self.now, &Workers::ALONE);
        start.elapsed()
    }
}

/// Fills the farm with jobs of many lengths and ends one in fifty. Behind a hundred wide jobs come the usual 20,000.
/// Gives the times of four whole cycles: the first, the next, one ten seconds on that checks every reservation against
/// the load, and one after a hundred more jobs have ended. Also gives the jobs that start, and the reservations.
fn busy_cycles(farm: &Farm, discipline: Discipline) -> ([Duration; 4], usize, usize) {
    const FILLERS: u64 = 1 << 32;
    let mut case = Case::under(discipline, &farm.cluster, &farm.requests, "", 0);
    let mut bucket = |options: String| {
        let request = Submission::from_line(&options, Units::default()).unwrap().spec.request;
        case.planner.bucket_for(&case.rules.admit(&request, None).unwrap()).unwrap()
    };
    let fillers: Vec<_> =
        (1..=600).map(|minutes| bucket(format!("-n 1,8 -R span[hosts=1] -W {}", 1 + minutes * 277 % 600))).collect();
    let wide: Vec<_> = farm.requests[..100]
        .iter()
        .map(|request| bucket(format!("-n 256 -W 120 -R '{request}' -R rusage[mem=4000]")))
        .collect();
    let jobs = (FILLERS..FILLERS + 60_000).map(JobId);
    jobs.clone()
        .zip(fillers.iter().cycle())
        .for_each(|(job, &bucket)| case.planner.submit(job, bucket, Now::default()));
    case.next_cycle();
    jobs.zip(fillers.iter().cycle()).for_each(|(job, &bucket)| _ = case.planner.withdraw(job, bucket));
    let running = std::mem::take(&mut case.started);
    running.iter().step_by(50).for_each(|&job| case.planner.release(job));
    case.submit(0..20_000);
    for (job, bucket) in (0..100).map(JobId).zip(wide) {
        case.planner.withdraw(job, case.buckets[job.0 as usize]);
        case.planner.submit(job, bucket, Now::default());
    }
    let (first, started) = (case.next_cycle(), case.started.len());
    let second = case.next_cycle();
    case.now.seconds += 10;
    let (third, promises) =
        (case.next_cycle(), (0..20_000).filter_map(|job| case.planner.promise_to(JobId(job))).count());
    running.iter().skip(1).step_by(running.len() / 100).for_each(|&job| case.planner.release(job));
    ([first, second, third, case.next_cycle()], started, promises)
}

fn compare_with_backfill(farm: &Farm) {
    let rounds: Vec<_> = (0..21)
        .map(|_| [Discipline::FirstFit, Discipline::Backfill(100)].map(|policy| busy_cycles(farm, policy)))
        .collect();
    for (cycle, title) in ["making", "keeping", "auditing", "improving"].into_iter().enumerate() {
        let [plain, backfill] =
            [0, 1].map(|policy| rounds.iter().map(|round| round[policy].0[cycle]).sorted().nth(10).unwrap());
        let ratios = rounds.iter().map(|[plain, backfill]| backfill.0[cycle].div_duration_f64(plain.0[cycle]));
        let ratio = ratios.sorted_by(f64::total_cmp).nth(10).unwrap();
        let [(_, started, _), (_, backfilled, promises)] = rounds[0];
        println!(
            "busy farm, {title} {promises} reservations: {backfill:.2?}, {ratio:.2} times first-fit's {plain:.2?}; {backfilled} and {started} start"
        );
    }
}

/// Each case's median, over rounds in which they take turns.
fn cycle_times<const N: usize>(mut cases: [&mut Case; N]) -> [Duration; N] {
    let mut rounds: Vec<_> = (0..41).map(|_| cases.each_mut().map(|case| case.cycle())).collect();
    std::array::from_fn(|case| rounds.select_nth_unstable_by_key(20, |round| round[case]).1[case])
}

fn numpy_milliseconds() -> f64 {
    let output = Command::new("python3").arg("benches/compare.py").output().unwrap();
    serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["numpy_ms"].as_f64().unwrap()
}

fn main() {
    let farm = Farm::generate("typical", 10_000);
    compare_with_backfill(&farm);

    let policy =
        |host: usize| format!("job.project != p{} || job.runlimit <= 30 || swp > {}", host % 10, host % 50 * 100);
    let accepting =
        farm.changed(|host, index, schema| host.set(schema.find("accept").unwrap(), policy(index).as_str()));
    let full = farm.changed(|host, _, _| host.set(model::builtin::SLOTS, 0.0));
    let usual = |cluster| Case::new(cluster, &farm.requests, "", 20_000);
    let (mut plain, mut two_sided) = (usual(&farm.cluster), usual(&accepting));
    let mut reserving = Case::under(Discipline::Backfill(4), &farm.cluster, &farm.requests, "", 20_000);
    let [whole, with_accept, backfill] = cycle_times([&mut plain, &mut two_sided, &mut reserving]);
    println!("whole cycle under backfill: {backfill:.2?}, {:.1} times first-fit's", backfill.div_duration_f64(whole));
    let last = plain.cycle();
    let (numpy, commit) = (numpy_milliseconds(), 100.0 * plain.planner.timings.commit.div_duration_f64(last));
    println!(
        "whole cycle: {whole:.2?}, {:.1} times faster than numpy's {numpy} ms; {} of 20,000 start; commit {commit:.0}%",
        numpy / 1e3 / whole.as_secs_f64(),
        plain.started.len()
    );
    println!(
        "with ACCEPT: {with_accept:.2?}, {:.2} times; {} start",
        with_accept.div_duration_f64(whole),
        two_sided.started.len()
    );

    let start = Instant::now();
    for job in 20_000..21_000 {
        plain.submit(job..job + 1);
        plain.planner.cycle(plain.now, &Workers::ALONE);
    }
    println!(
        "after one submission: {:.1?}, {:.3} of a whole cycle",
        start.elapsed() / 1000,
        (start.elapsed() / 1000).div_duration_f64(whole)
    );

    let [mut some, mut many] = [50_000, 0].map(|jobs| Case::new(&full, &farm.requests, "", jobs));
    let region = Region::new(ALLOCATOR);
    many.submit(0..500_000);
    let bytes = (region.change().bytes_allocated - region.change().bytes_deallocated) / 500_000;
    let [some_time, many_time] = cycle_times([&mut some, &mut many]);
    assert!(many.started.is_empty());
    println!(
        "full farm: {many_time:.2?} with 500,000 pending, {:.2} times that with 50,000; {bytes} bytes a job",
        many_time.div_duration_f64(some_time)
    );

    for options in ["-n 64", "-n 64 -R same[type]", "-n 64 -R cu[maxcus=2]"] {
        let mut wide = Case::new(&farm.cluster, &farm.requests[..1000], options, 1000);
        let [time] = cycle_times([&mut wide]);
        println!("1,000 jobs with {options}: {time:.2?}; {} start", wide.started.len());
    }
}
