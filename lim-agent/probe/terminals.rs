//! `ls` and `it`, from the pseudo-terminals: unlike utmp, every system and container has them.

use std::os::unix::fs::MetadataExt;

use itertools::Itertools;
use model::builtin::*;
use procfs::Uptime;

use super::{Indices, Root};

pub fn sample(root: &Root, load: &mut Indices) {
    let devices = std::fs::read_dir(root.path("/dev/pts")).into_iter().flatten().flatten();
    let terminals =
        devices.filter(|device| device.file_name() != "ptmx").filter_map(|device| device.metadata().ok()).collect_vec();
    load[LS.index()] = terminals.iter().map(MetadataExt::uid).unique().count() as f64;
    // Typing is a read from the terminal. With no terminal, the host has been idle since it started.
    let since_typing =
        terminals.iter().filter_map(|terminal| Some(terminal.accessed().ok()?.elapsed().unwrap_or_default())).min();
    let idle = since_typing.or_else(|| root.parse::<Uptime>("/proc/uptime").map(|uptime| uptime.uptime_duration()));
    load[IT.index()] = idle.map_or(f64::NAN, |idle| (idle.as_secs() / 60) as f64);
}
