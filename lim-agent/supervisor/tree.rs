//! The supervisor's descendants, which are its job.

use jobs::Usage;
use nix::{sys::signal::Signal, unistd::Pid};
use procfs::process::Process;

/// Parents come before their children.
fn descendants() -> Vec<i32> {
    let (mut found, mut next) = (vec![std::process::id() as i32], 0);
    while let Some(&pid) = found.get(next) {
        let threads = Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten().flatten();
        found.extend(threads.flat_map(|thread| thread.children().unwrap_or_default()).map(|child| child as i32));
        next += 1;
    }
    found.split_off(1)
}

pub fn signal(signal: i32) {
    let signal = Signal::try_from(signal).ok();
    descendants().into_iter().for_each(|pid| _ = nix::sys::signal::kill(Pid::from_raw(pid), signal));
}

/// What the living processes use. A page that several share counts for each.
pub fn usage() -> Usage {
    let mut usage = Usage::default();
    for stat in descendants().into_iter().filter_map(|pid| Process::new(pid).ok()?.stat().ok()) {
        let ticks = stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
        usage.cpu_seconds += ticks as f64 / procfs::ticks_per_second() as f64;
        usage.megabytes += (stat.rss * procfs::page_size()) as f64 / f64::from(1 << 20);
    }
    usage
}

/// The memory with each shared page counted once, which takes the kernel far longer to tell.
pub fn exact_megabytes() -> f64 {
    let bytes = |pid| {
        let process = Process::new(pid).ok()?;
        let shared_out = || process.smaps_rollup().ok()?.memory_map_rollup.0.first()?.extension.map.get("Pss").copied();
        // A process may hide its mappings, but not its size.
        shared_out().or_else(|| Some(process.stat().ok()?.rss * procfs::page_size()))
    };
    descendants().into_iter().filter_map(bytes).sum::<u64>() as f64 / f64::from(1 << 20)
}
