//! What the machine is made of.

use std::env::consts::ARCH;

use itertools::Itertools;
use model::{Kind, Resource, ResourceId, Schema, Value, builtin::*};
use nix::{sched, unistd::Pid};
use procfs::CpuInfo;

use super::Root;

/// The processor features that are published as Booleans, under their names in /proc/cpuinfo.
const CPU_FEATURES: [&str; 13] = [
    "sse4_2",
    "avx",
    "avx2",
    "fma",
    "avx512f",
    "avx512bw",
    "avx512_vnni",
    "amx_tile",
    "aes",
    "sha_ni",
    "asimd",
    "sve",
    "sve2",
];
/// The other Booleans, and the file that shows each.
const DEVICES: [(&str, &str, &str); 4] = [
    ("linux", "/proc/version", "Runs Linux"),
    ("nvidia", "/dev/nvidiactl", "Has an NVIDIA GPU"),
    ("amdgpu", "/dev/kfd", "Has an AMD GPU"),
    ("infiniband", "/dev/infiniband", "Has an InfiniBand adapter"),
];

/// Adds the detected Booleans to `schema`, unless the site has its own use for a name.
pub fn declare_features(schema: &mut Schema) {
    let features = CPU_FEATURES.into_iter().map(|name| (name, "Processor feature"));
    for (name, description) in features.chain(DEVICES.map(|(name, _, description)| (name, description))) {
        schema.add(Resource { description: description.into(), ..Resource::new(name, Kind::Boolean) }).ok();
    }
}

/// The CPUs on which the agent may run.
pub fn allowed_cpus() -> Vec<usize> {
    let allowed = sched::sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
    (0..sched::CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).collect()
}

pub struct Hardware {
    pub values: Vec<(ResourceId, Value)>,
    /// The names of the whole, physical disks.
    pub disks: Vec<String>,
}

impl Hardware {
    pub fn read(root: &Root, schema: &Schema) -> Self {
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
            (SERVER, Value::Flag(true)),
            (NDISKS, (disks.len() as f64).into()),
        ];
        values.extend(topology(root).into_iter().flatten().map(|(id, count)| (id, (count as f64).into())));
        let flags = field("flags")
            .or(field("Features"))
            .unwrap_or_default()
            .split(' ')
            .filter(|flag| CPU_FEATURES.contains(flag));
        let devices = DEVICES.into_iter().filter(|(_, file, _)| root.path(file).exists()).map(|(name, ..)| name);
        let features = flags.chain(devices).filter_map(|name| schema.find(name)).filter(|&id| schema[id].is_feature());
        values.extend(features.map(|id| (id, Value::Flag(true))));
        Hardware { values, disks }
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
