//! This machine as a host. Whatever cannot be read is unknown.

mod cgroup;
mod hardware;
mod rates;
mod terminals;
#[cfg(test)]
mod tests;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use cgroup::Cgroup;
use hardware::Hardware;
use model::{ResourceId, Value, builtin::*};
use procfs::{FromRead, LoadAverage, Meminfo};
use rates::{Counters, Rates};

/// The time over which the first sample's rates are measured.
const FIRST_STEP: Duration = Duration::from_millis(100);

/// The folder that stands for `/`.
#[derive(Clone)]
pub struct Root(PathBuf);

impl From<&str> for Root {
    fn from(path: &str) -> Self {
        Root(path.into())
    }
}

impl Root {
    fn path(&self, absolute: impl AsRef<Path>) -> PathBuf {
        self.0.join(absolute.as_ref().strip_prefix("/").unwrap_or(absolute.as_ref()))
    }

    fn parse<T: FromRead>(&self, absolute: &str) -> Option<T> {
        T::from_file(self.path(absolute)).ok()
    }

    fn text(&self, absolute: impl AsRef<Path>) -> Option<String> {
        std::fs::read_to_string(self.path(absolute)).ok()
    }
}

/// The load indices, by id; NaN is unknown.
type Indices = [f64; LOAD_INDICES.len()];

/// What one look at the machine found.
pub struct Sample {
    /// The static resources, which change only with the agent's limits.
    pub fixed: Vec<(ResourceId, Value)>,
    pub load: Indices,
}

pub struct Probe {
    root: Root,
    cgroup: Cgroup,
    hardware: Hardware,
    rates: Rates,
}

impl Probe {
    pub fn new(root: Root) -> Self {
        let (cgroup, hardware) = (Cgroup::find(&root), Hardware::read(&root));
        let rates = Rates::new(Counters::read(&root, &hardware::allowed_cpus(), &hardware.disks, &cgroup));
        std::thread::sleep(FIRST_STEP);
        Probe { root, cgroup, hardware, rates }
    }

    /// The detected Booleans that the machine has.
    pub fn features(&self) -> &[&'static str] {
        &self.hardware.features
    }

    pub fn sample(&mut self) -> Sample {
        let (mut fixed, mut load) = (self.hardware.values.clone(), [f64::NAN; _]);
        let (cpus, quota) = (hardware::allowed_cpus(), self.cgroup.cpu_quota());
        fixed.push((NCPUS, quota.map_or(f64::INFINITY, f64::floor).clamp(1.0, cpus.len().max(1) as f64).into()));

        let counters = Counters::read(&self.root, &cpus, &self.hardware.disks, &self.cgroup);
        self.rates.advance(counters, quota, &mut load);
        if let Some(averages) = self.root.parse::<LoadAverage>("/proc/loadavg") {
            // The kernel prints two decimals; rounding undoes their trip through an f32.
            [load[R1M.index()], load[R15M.index()]] =
                [averages.one, averages.fifteen].map(|average| (f64::from(average) * 100.0).round() / 100.0);
        }
        terminals::sample(&self.root, &mut load);

        let mut space = |total_id, free_id: ResourceId, (total, free): (u64, u64)| {
            fixed.push((total_id, ((total >> 20) as f64).into()));
            load[free_id.index()] = (free >> 20) as f64;
        };
        if let Some(memory) = self.root.parse::<Meminfo>("/proc/meminfo") {
            space(MAXMEM, MEM, self.cgroup.memory((memory.mem_total, memory.mem_available.unwrap_or(memory.mem_free))));
            space(MAXSWP, SWP, self.cgroup.swap((memory.swap_total, memory.swap_free)));
        }
        if let Ok(tmp) = nix::sys::statvfs::statvfs(&self.root.path("/tmp")) {
            space(MAXTMP, TMP, (tmp.blocks() * tmp.fragment_size(), tmp.blocks_available() * tmp.fragment_size()));
        }
        Sample { fixed, load }
    }
}
