//! Hosts on which jobs fail at once, and which would therefore swallow a whole queue.
//!
//! A host cannot be judged by its failures alone, since the jobs may be at fault. So it is compared with the other
//! hosts on which the same user runs the same program, and is barred to that user only. No user's jobs can then close
//! a host to anyone else.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::{Duration, Instant},
};

use ahash::AHashMap;
use jobs::{Ending, Submitted};
use model::{HostName, Text};

/// A job that fails sooner than this has failed at once.
const QUICK_FAILURE_MILLIS: u64 = 10_000;
/// With so many such failures in a row a host is suspect, and is no longer a standard for the others.
const SUSPECT_STREAK: u32 = 3;
const MIN_BAR_STREAK: u32 = 5;
/// A host that runs jobs without a failure while another fails so many is sound, whatever failed on it before.
const OUTLASTED_FAILURES: usize = 10;
/// A host is barred when its streak would be less likely than this at the other hosts' rate of failure.
const MAX_CHANCE: f64 = 1e-6;
/// If more hosts than this are suspect, and more than are not, the jobs are at fault.
const MAX_SUSPECT_HOSTS: usize = 3;
/// The length of a bar while the program has run nowhere else. It sends some jobs to other hosts, to compare.
const TRIAL_TIME: Duration = Duration::from_secs(60);
/// The length of a host's first bar. Each further one is twice as long.
const FIRST_BAR_TIME: Duration = Duration::from_secs(600);
const MAX_BAR_DOUBLINGS: u32 = 7;
/// A bar is logged once it is this old, since the other hosts' failures may only be on their way.
const CONFIRMATION_TIME: Duration = Duration::from_secs(1);
/// The record of a program that has not been run for so long is dropped.
const RECORD_LIFE: Duration = Duration::from_secs(3600);

/// Stands for the program that a job runs: the first word of its command, without digits. All scripts count as one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Program(u64);

impl Program {
    pub fn of(submitted: &Submitted) -> Self {
        let command = if submitted.script_summary.is_some() { "" } else { &submitted.spec.command };
        let mut hasher = DefaultHasher::new();
        for letter in command.split_whitespace().next().unwrap_or_default().chars().filter(|c| !c.is_ascii_digit()) {
            letter.hash(&mut hasher);
        }
        Program(hasher.finish())
    }
}

/// One user's jobs of one program.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Work {
    pub user: Text,
    pub program: Program,
}

/// What the end of an attempt says about its host.
pub enum Outcome {
    /// It never started, or failed at once, as these words tell.
    FailedAtOnce(String),
    /// It succeeded, or ran for a while.
    Ran,
    /// Nothing, since it was ended from outside.
    Inconclusive,
}

impl Outcome {
    pub fn of(ending: &Ending) -> Self {
        match ending.status {
            _ if ending.is_success() || ending.elapsed.is_some_and(|time| time >= QUICK_FAILURE_MILLIS) => Outcome::Ran,
            Some(status) if ending.cause.is_none() => Outcome::FailedAtOnce(format!("exit code {}", status.code())),
            _ => Outcome::Inconclusive,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct HostRecord {
    dispatched: u64,
    failed: u64,
    running: u64,
    /// Its latest failures, the newest last, each by its place from 1 among the failures on all hosts.
    latest_failures: [u64; OUTLASTED_FAILURES],
    /// The failures since the last job that ran.
    streak: u32,
    /// How many bars have run their full time.
    bars_served: u32,
    has_had_trial: bool,
}

/// The hosts that are not suspect, together.
#[derive(Default)]
struct Standard {
    hosts: usize,
    dispatched: u64,
    failed: u64,
}

struct Bar {
    since: Instant,
    last_failure: String,
    /// Whether the program has run on other hosts, and the bar has been logged.
    is_confirmed: bool,
}

/// How one user's program has fared. `standard` is always the sum over those of `hosts` that are not suspect.
struct WorkRecord {
    hosts: AHashMap<HostName, HostRecord>,
    standard: Standard,
    failure_count: u64,
    /// The open hosts that its jobs could use, counted when a host last became a candidate for a bar.
    usable_hosts: usize,
    bars: AHashMap<HostName, Bar>,
    last_used: Instant,
}

impl WorkRecord {
    fn change(&mut self, host: &HostName, change: impl FnOnce(&mut HostRecord)) -> HostRecord {
        let mut record = HostRecord::default();
        if let Some(&old) = self.hosts.get(host) {
            record = old;
            if old.streak < SUSPECT_STREAK {
                self.standard.hosts -= 1;
                self.standard.dispatched -= old.dispatched;
                self.standard.failed -= old.failed;
            }
        }
        change(&mut record);
        if record.streak < SUSPECT_STREAK {
            self.standard.hosts += 1;
            self.standard.dispatched += record.dispatched;
            self.standard.failed += record.failed;
        }
        self.hosts.insert(host.clone(), record);
        record
    }

    /// Clears the record of each host whose jobs have outlasted the latest failures of `failing`. The earlier failures
    /// were then the jobs' own fault, as when a user has mended a script, and would hide a bad host until too late.
    fn clear_sound_hosts(&mut self, failing: &HostRecord) {
        let [since, ..] = failing.latest_failures;
        let mut sound = Vec::new();
        for (host, record) in &self.hosts {
            let [.., last_failure] = record.latest_failures;
            if record.failed > 0 && record.running > 0 && last_failure < since && !self.bars.contains_key(host) {
                sound.push(host.clone());
            }
        }
        for host in &sound {
            self.change(host, |record| {
                record.dispatched = record.running;
                record.failed = 0;
                record.streak = 0;
            });
        }
    }

    fn suspect_hosts(&self) -> usize {
        self.hosts.len() - self.standard.hosts
    }

    fn stands_out(&self, record: &HostRecord) -> bool {
        // With nothing known of other hosts, one job in twenty is expected to fail.
        let usual_rate = (self.standard.failed as f64 + 0.1) / (self.standard.dispatched as f64 + 2.0);
        record.streak >= MIN_BAR_STREAK
            && usual_rate.powf(record.streak.into()) < MAX_CHANCE
            && self.suspect_hosts() <= self.standard.hosts.max(MAX_SUSPECT_HOSTS)
            && (self.standard.hosts > 0 || !record.has_had_trial)
    }

    fn bar_time(&self, record: &HostRecord) -> Duration {
        if self.standard.hosts == 0 {
            TRIAL_TIME
        } else {
            FIRST_BAR_TIME * (1 << record.bars_served.min(MAX_BAR_DOUBLINGS))
        }
    }

    /// Lifts the bars that have run their time or lost their grounds, and says whether there were any.
    fn lift_bars(&mut self, now: Instant) -> bool {
        let count_before = self.bars.len();
        for (host, bar) in std::mem::take(&mut self.bars) {
            let record = self.hosts[&host];
            if now >= bar.since + self.bar_time(&record) {
                self.change(&host, |record| {
                    record.bars_served += u32::from(bar.is_confirmed);
                    record.has_had_trial = true;
                });
            } else if self.stands_out(&record) && self.suspect_hosts() < self.usable_hosts {
                self.bars.insert(host, bar);
            }
        }
        self.bars.len() < count_before
    }
}

#[derive(Default)]
pub struct Failures {
    records: AHashMap<Work, WorkRecord>,
    /// Whether the planner has yet to learn of a change in the bars.
    pub has_changed: bool,
}

impl Failures {
    fn record(&mut self, work: Work, now: Instant) -> &mut WorkRecord {
        let record = self.records.entry(work).or_insert_with(|| WorkRecord {
            hosts: AHashMap::new(),
            standard: Standard::default(),
            failure_count: 0,
            usable_hosts: 0,
            bars: AHashMap::new(),
            last_used: now,
        });
        record.last_used = now;
        record
    }

    pub fn note_dispatch(&mut self, work: Work, host: &HostName, now: Instant) {
        self.record(work, now).change(host, |record| {
            record.dispatched += 1;
            record.running += 1;
        });
    }

    /// Gives the host's streak of failures. `usable_hosts` counts the open hosts that the job could have used.
    pub fn note_outcome(
        &mut self,
        work: Work,
        host: &HostName,
        outcome: Outcome,
        usable_hosts: impl FnOnce() -> usize,
        now: Instant,
    ) -> u32 {
        let work = self.record(work, now);
        let failure_number = work.failure_count + 1;
        let record = work.change(host, |record| {
            record.running = record.running.saturating_sub(1);
            match outcome {
                Outcome::FailedAtOnce(_) => {
                    record.failed += 1;
                    record.streak += 1;
                    record.latest_failures[0] = failure_number;
                    record.latest_failures.rotate_left(1);
                }
                Outcome::Ran => record.streak = 0,
                Outcome::Inconclusive => {}
            }
        });
        let Outcome::FailedAtOnce(last_failure) = outcome else { return record.streak };
        work.failure_count = failure_number;
        if record.streak as usize >= OUTLASTED_FAILURES {
            work.clear_sound_hosts(&record);
        }
        let mut has_changed = work.lift_bars(now);
        if work.stands_out(&record) && !work.bars.contains_key(host) {
            work.usable_hosts = usable_hosts();
            if work.suspect_hosts() < work.usable_hosts {
                work.bars.insert(host.clone(), Bar { since: now, last_failure, is_confirmed: false });
                has_changed = true;
            }
        }
        self.has_changed |= has_changed;
        record.streak
    }

    /// Lifts the bars whose time is up, logs those that have been confirmed, and drops old records.
    pub fn review(&mut self, now: Instant) {
        self.records.retain(|_, work| !work.bars.is_empty() || now < work.last_used + RECORD_LIFE);
        for (Work { user, .. }, work) in &mut self.records {
            self.has_changed |= work.lift_bars(now);
            for (host, bar) in &mut work.bars {
                if !bar.is_confirmed && work.standard.hosts > 0 && now >= bar.since + CONFIRMATION_TIME {
                    bar.is_confirmed = true;
                    self.has_changed = true;
                    tracing::warn!(
                        "host `{host}` gets no more jobs of user `{user}` for now: {} in a row failed at once there \
                         and not on other hosts, the last with {}; `badmin hopen {host}` lifts this",
                        work.hosts[host].streak,
                        cli::printable(&bar.last_failure)
                    );
                }
            }
        }
    }

    /// Gives a host a fresh start.
    pub fn forgive(&mut self, host: &HostName) {
        for work in self.records.values_mut().filter(|work| work.hosts.contains_key(host)) {
            work.change(host, |record| *record = HostRecord::default());
            self.has_changed |= work.bars.remove(host).is_some();
        }
    }

    /// The bars on each host that has any.
    pub fn bars(&self, now: Instant) -> AHashMap<&HostName, Vec<board::Bar>> {
        let mut by_host = AHashMap::<_, Vec<_>>::new();
        for (Work { user, .. }, work) in &self.records {
            for (host, bar) in &work.bars {
                let record = &work.hosts[host];
                let time_left = (bar.since + work.bar_time(record)).saturating_duration_since(now);
                by_host.entry(host).or_default().push(board::Bar {
                    user: user.clone(),
                    failures: record.streak,
                    last_failure: bar.last_failure.clone(),
                    until: cli::now_millis() + time_left.as_millis() as i64,
                    is_confirmed: bar.is_confirmed,
                });
            }
        }
        by_host
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Trial {
        failures: Failures,
        now: Instant,
        usable_hosts: usize,
    }

    impl Trial {
        fn on(usable_hosts: usize) -> Self {
            Trial { failures: Failures::default(), now: Instant::now(), usable_hosts }
        }

        /// Runs a job unless the host is barred, and says whether it did.
        fn run(&mut self, host: usize, fails: bool) -> bool {
            let host: HostName = format!("h{host}").parse().unwrap();
            if self.failures.bars(self.now).contains_key(&host) {
                return false;
            }
            let work = Work { user: "user".into(), program: Program(0) };
            let outcome = if fails { Outcome::FailedAtOnce("exit code 1".into()) } else { Outcome::Ran };
            self.failures.note_dispatch(work.clone(), &host, self.now);
            self.failures.note_outcome(work, &host, outcome, || self.usable_hosts, self.now);
            true
        }

        fn wait(&mut self, time: Duration) {
            self.now += time;
            self.failures.review(self.now);
        }
    }

    #[test]
    fn half_the_hosts_can_be_barred_and_each_bar_is_twice_as_long_as_the_last() {
        let mut trial = Trial::on(10);
        let failed = (0..1000).filter(|job| trial.run(job % 10, job % 2 == 0) && job % 2 == 0).count();
        assert_eq!(failed, 5 * MIN_BAR_STREAK as usize);
        trial.wait(CONFIRMATION_TIME);
        trial.wait(FIRST_BAR_TIME);
        assert_eq!([trial.run(0, true), trial.run(0, true)], [true, false]);
        trial.wait(FIRST_BAR_TIME);
        assert!(!trial.run(0, true));
        trial.wait(FIRST_BAR_TIME);
        assert_eq!([trial.run(0, false), trial.run(0, true)], [true, true]);
    }

    #[test]
    fn earlier_failures_on_every_host_do_not_hide_a_bad_one() {
        let mut trial = Trial::on(4);
        for job in 0..1000 {
            trial.run(job % 4, true);
        }
        for host in ["h1", "h2", "h3"] {
            let work = Work { user: "user".into(), program: Program(0) };
            trial.failures.note_dispatch(work, &host.parse().unwrap(), trial.now);
        }
        assert_eq!((0..300).filter(|_| trial.run(0, true)).count(), OUTLASTED_FAILURES);
    }

    #[test]
    fn jobs_that_fail_everywhere_leave_no_bar_even_if_they_try_one_host_after_another() {
        for hosts in [1, 2, 3, 4, 50] {
            let mut trial = Trial::on(hosts);
            for _ in 0..100 {
                assert!((0..hosts).any(|host| trial.run(host, true)), "{hosts} hosts");
            }
            assert!(trial.failures.bars(trial.now).is_empty(), "{hosts} hosts");
        }
    }

    #[test]
    fn jobs_that_fail_by_chance_are_seldom_kept_from_a_host() {
        let mut rng = fastrand::Rng::with_seed(1);
        for failing_share in [0.1, 0.5, 0.9] {
            let mut trial = Trial::on(4);
            let refused = (0..20_000).filter(|job| !trial.run(job % 4, rng.f64() < failing_share)).count();
            assert!(refused < 200, "{refused} at {failing_share}");
        }
    }
}
