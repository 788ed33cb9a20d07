//! The limits that the agent's control groups, version 1 or 2, put on it.

use std::path::{Path, PathBuf};

use procfs::{ProcessCGroups, process::MountInfos};

use super::Root;

/// For each controller, the folders of the agent's group and of every group above it.
pub struct Cgroup {
    cpu: Vec<PathBuf>,
    cpu_accounts: Vec<PathBuf>,
    memory: Vec<PathBuf>,
}

fn text(group: &Path, file: &str) -> Option<String> {
    std::fs::read_to_string(group.join(file)).ok()
}

/// The number in the first of `files` that has one. `max` and -1, which mean no limit, are not numbers.
fn number(group: &Path, files: &[&str]) -> Option<u64> {
    files.iter().find_map(|file| text(group, file)?.trim().parse().ok())
}

fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

impl Cgroup {
    pub fn find(root: &Root) -> Self {
        let groups = root.parse::<ProcessCGroups>("/proc/self/cgroup").map_or(Vec::new(), |groups| groups.0);
        let mounts = root.parse::<MountInfos>("/proc/self/mountinfo").map_or(Vec::new(), |mounts| mounts.0);
        let folders = |controller: &str| {
            let version_1 = groups.iter().find(|group| group.controllers.iter().any(|name| name == controller));
            let group = version_1.or_else(|| groups.iter().find(|group| group.hierarchy == 0))?;
            let mut mounts = mounts.iter().filter(|mount| match version_1 {
                Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller),
                None => mount.fs_type == "cgroup2",
            });
            mounts.find_map(|mount| {
                let below = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?;
                Some(below.ancestors().map(|path| root.path(mount.mount_point.join(path))).collect())
            })
        };
        let [cpu, cpu_accounts, memory] = ["cpu", "cpuacct", "memory"].map(|name| folders(name).unwrap_or_default());
        Cgroup { cpu, cpu_accounts, memory }
    }

    /// The tightest CPU quota, in CPUs, and how many groups up it is set.
    fn tightest_quota(&self) -> Option<(f64, usize)> {
        let quota = |group: &Path| match text(group, "cpu.max") {
            Some(both) => {
                both.trim().split_once(' ').and_then(|(quota, period)| quota.parse().ok().zip(period.parse().ok()))
            }
            None => number(group, &["cpu.cfs_quota_us"])
                .and_then(|quota| Some((quota, number(group, &["cpu.cfs_period_us"])?))),
        };
        let quotas = self
            .cpu
            .iter()
            .zip(0..)
            .filter_map(|(group, level)| quota(group).map(|(quota, period)| (quota as f64 / period as f64, level)));
        quotas.min_by(|a, b| a.0.total_cmp(&b.0))
    }

    pub fn cpu_quota(&self) -> Option<f64> {
        self.tightest_quota().map(|(cpus, _)| cpus)
    }

    /// The CPU seconds that have been used under the quota, if there is one.
    pub fn cpu_seconds(&self) -> Option<f64> {
        let group = self.cpu_accounts.get(self.tightest_quota()?.1)?;
        let nanoseconds =
            number(group, &["cpuacct.usage"]).or_else(|| Some(field(&text(group, "cpu.stat")?, "usage_usec")? * 1000));
        nanoseconds.map(|nanoseconds| nanoseconds as f64 * 1e-9)
    }

    /// The total and available memory within the limits, given the machine's.
    pub fn memory(&self, machine: (u64, u64)) -> (u64, u64) {
        self.within(machine, &["memory.max", "memory.limit_in_bytes"], |group| {
            // The page cache is charged to the group, but gives way to any job.
            let statistics = text(group, "memory.stat").unwrap_or_default();
            let cached = |key: &str| {
                field(&statistics, &format!("total_{key}")).or_else(|| field(&statistics, key)).unwrap_or(0)
            };
            let charged = number(group, &["memory.current", "memory.usage_in_bytes"]).unwrap_or(0);
            charged.saturating_sub(cached("active_file") + cached("inactive_file"))
        })
    }

    /// The same for swap. Version 1 has no limit on swap alone.
    pub fn swap(&self, machine: (u64, u64)) -> (u64, u64) {
        self.within(machine, &["memory.swap.max"], |group| number(group, &["memory.swap.current"]).unwrap_or(0))
    }

    fn within(&self, machine: (u64, u64), limit_files: &[&str], used: impl Fn(&Path) -> u64) -> (u64, u64) {
        self.memory.iter().fold(machine, |(total, free), group| match number(group, limit_files) {
            Some(limit) if limit < machine.0 => (total.min(limit), free.min(limit.saturating_sub(used(group)))),
            _ => (total, free),
        })
    }
}
