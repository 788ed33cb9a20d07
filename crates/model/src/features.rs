//! The Booleans that agents detect.

use crate::{Kind, Resource, Schema};

/// Processor features, under their names in /proc/cpuinfo.
pub const PROCESSOR: [&str; 13] = [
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

/// The others, each with the file that shows it and its description.
pub const DEVICES: [(&str, &str, &str); 4] = [
    ("linux", "/proc/version", "Runs Linux"),
    ("nvidia", "/dev/nvidiactl", "Has an NVIDIA GPU"),
    ("amdgpu", "/dev/kfd", "Has an AMD GPU"),
    ("infiniband", "/dev/infiniband", "Has an InfiniBand adapter"),
];

/// Whether it is one of them.
pub fn is_detected(name: &str) -> bool {
    PROCESSOR.contains(&name) || DEVICES.iter().any(|(device, ..)| *device == name)
}

/// Adds them to `schema`, except where the site has its own use for a name.
pub fn declare(schema: &mut Schema) {
    let processor = PROCESSOR.into_iter().map(|name| (name, "Processor feature"));
    for (name, description) in processor.chain(DEVICES.map(|(name, _, description)| (name, description))) {
        schema.add(Resource { description: description.into(), ..Resource::new(name, Kind::Boolean) }).ok();
    }
}
