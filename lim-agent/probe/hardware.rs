//! What the machine is made of.

use std::env::consts::ARCH;

use itertools::Itertools;
use model::{ResourceId, Value, builtin::*, features};
use nix::{sched, unistd::Pid};
use procfs::CpuInfo;

use super::Root;

/// The CPUs on which the agent may run.
pub fn allowed_cpus() -> Vec<usize> {
    let allowed = sched::sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
    (0..sched::CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).collect()
}

pub struct Hardware {
    pub values: Vec<(ResourceId, Value)>,
    pub features: Vec<&'static str>,
    /// The names of the whole, physical disks.
    pub disks: Vec<String>,
}

impl Hardware {
    pub fn read(root: &Root) -> Self {
        let devices = std::fs::read_dir(root.path("/sys/block")).into_iter().flatten().flatten();
        let disks = devices
            .filter(|disk| disk.path().join("device").exists())
            .filter_map(|disk| disk.file_name().into_string().ok());
        let disks = disks.collect_vec();
        let processor = root.parse::<CpuInfo>("/proc/cpuinfo");
        let field = |name| processor.as_ref().and_then(|processor| processor.get_field(0, name));

        let mut values = vec![
            (TYPE, ARCH.to_uppercase().as_str().into()),
            (MODEL, model_name(field("model name").unwrap_or(ARCH)).as_str().into()),
            (CPUF, 1.0.into()),
            (REXPRI, 0.0.into()),
            (NDISKS, (disks.len() as f64).into()),
        ];
        values.extend(topology(root).into_iter().flatten().map(|(id, count)| (id, (count as f64).into())));
        let flags = field("flags").or(field("Features")).unwrap_or_default().split(' ').collect_vec();
        let devices =
            features::DEVICES.into_iter().filter(|(_, file, _)| root.path(file).exists()).map(|(name, ..)| name);
        let features = features::PROCESSOR.into_iter().filter(|name| flags.contains(name)).chain(devices).collect();
        Hardware { values, features, disks }
    }
}

/// `Intel(R) Xeon(R) Gold 6126 CPU @ 2.60GHz` as `Intel_Xeon_Gold_6126`, which needs no quotes.
fn model_name(full: &str) -> String {
    let words = full.split('@').next().unwrap_or(full).split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !["", "R", "TM", "CPU", "Processor"].contains(word)).join("_")
}

fn topology(root: &Root) -> Option<[(ResourceId, usize); 3]> {
    let place = |cpu| {
        let id = |file| root.text(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}"));
        id("physical_package_id").zip(id("core_id"))
    };
    let threads: Vec<_> = allowed_cpus().into_iter().map(place).collect::<Option<_>>()?;
    let (cores, sockets) = (threads.iter().unique().count(), threads.iter().unique_by(|(socket, _)| socket).count());
    (cores > 0)
        .then(|| [(NPROCS, sockets), (NCORES, cores.div_ceil(sockets)), (NTHREADS, threads.len().div_ceil(cores))])
}
