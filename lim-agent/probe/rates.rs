//! The indices that are averages over time.

use std::time::Instant;

use model::builtin::*;
use procfs::{DiskStats, VmStat};

use super::{Indices, Root, cgroup::Cgroup};

/// The kernel's running totals at one moment.
pub struct Counters {
    taken: Instant,
    /// Other processes that are running or waiting for a disk.
    runnable: Option<f64>,
    /// The busy and total ticks of the allowed CPUs.
    ticks: Option<(f64, f64)>,
    quota_seconds: Option<f64>,
    pages: Option<f64>,
    kilobytes: Option<f64>,
}

impl Counters {
    pub fn read(root: &Root, cpus: &[usize], disks: &[String], cgroup: &Cgroup) -> Self {
        // Read by hand, since `procfs` drops each line's CPU number, and offline CPUs leave gaps.
        let statistics = root.text("/proc/stat").unwrap_or_default();
        let lines = || statistics.lines().filter_map(|line| line.split_once(' '));
        let count = |key| lines().find(|(name, _)| *name == key).and_then(|(_, count)| count.parse::<f64>().ok());
        let is_allowed = |name: &str| {
            name.strip_prefix("cpu")
                .and_then(|cpu| cpu.parse().ok())
                .is_some_and(|cpu| cpus.binary_search(&cpu).is_ok())
        };
        let ticks = lines().filter(|(name, _)| is_allowed(name)).filter_map(|(_, ticks)| {
            // User, nice, system, idle, iowait, irq, softirq and steal. Guests' time is in the first two already.
            let ticks: Vec<f64> = ticks.split(' ').take(8).map_while(|ticks| ticks.parse().ok()).collect();
            let total: f64 = ticks.iter().sum();
            Some((total - ticks.get(3)? - ticks.get(4)?, total))
        });
        let sectors = |statistics: DiskStats| {
            let local = statistics.0.into_iter().filter(|disk| disks.contains(&disk.name));
            local.map(|disk| (disk.sectors_read + disk.sectors_written) as f64).sum::<f64>()
        };
        Counters {
            taken: Instant::now(),
            runnable: count("procs_running")
                .map(|running| (running - 1.0).max(0.0) + count("procs_blocked").unwrap_or(0.0)),
            ticks: ticks.reduce(|a, b| (a.0 + b.0, a.1 + b.1)),
            quota_seconds: cgroup.cpu_seconds(),
            pages: root.parse::<VmStat>("/proc/vmstat").map(|VmStat(counts)| {
                ["pswpin", "pswpout"].iter().filter_map(|key| counts.get(*key)).sum::<i64>() as f64
            }),
            kilobytes: root.parse("/proc/diskstats").map(|statistics| sectors(statistics) / 2.0),
        }
    }
}

/// An exponential average. Until a window has passed it is the mean so far, so that no early sample lingers.
#[derive(Default)]
struct Average {
    value: Option<f64>,
    weight: f64,
}

impl Average {
    fn add(&mut self, sample: Option<f64>, step: f64, window: f64) -> Option<f64> {
        if let Some(sample) = sample.filter(|sample| sample.is_finite()) {
            let kept = (-step / window).exp();
            self.weight = self.weight * kept + (1.0 - kept);
            let old = self.value.unwrap_or(0.0);
            self.value = Some(old + (sample.max(0.0) - old) * (1.0 - kept) / self.weight);
        }
        self.value.map(|value| (value * 100.0).round() / 100.0)
    }
}

pub struct Rates {
    last: Counters,
    averages: [Average; 4],
}

impl Rates {
    pub fn new(first: Counters) -> Self {
        Rates { last: first, averages: Default::default() }
    }

    /// Sets `r15s`, `ut`, `pg` and `io`. Under a CPU `quota`, `ut` is the fuller of the CPUs and the quota.
    pub fn advance(&mut self, now: Counters, quota: Option<f64>, load: &mut Indices) {
        let (last, step) = (&self.last, (now.taken - self.last.taken).as_secs_f64());
        let rate = |now: Option<f64>, last: Option<f64>| Some((now? - last?) / step);
        let of_cpus = now.ticks.zip(last.ticks).map(|(now, last)| (now.0 - last.0) / (now.1 - last.1));
        let of_quota = rate(now.quota_seconds, last.quota_seconds).zip(quota).map(|(used, quota)| used / quota);
        let utilisation = of_cpus.into_iter().chain(of_quota).reduce(f64::max).map(|share| share.clamp(0.0, 1.0));
        let samples = [
            (R15S, now.runnable, 15.0),
            (UT, utilisation, 60.0),
            (PG, rate(now.pages, last.pages), 60.0),
            (IO, rate(now.kilobytes, last.kilobytes), 60.0),
        ];
        for ((id, sample, window), average) in samples.into_iter().zip(&mut self.averages) {
            load[id.index()] = average.add(sample, step, window).unwrap_or(f64::NAN);
        }
        self.last = now;
    }
}
