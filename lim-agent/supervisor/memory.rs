//! A job's memory: the pages that the kernel could not simply drop, each counted once.
//!
//! The processes are read one after another while they run. So the figure is made never to be too high, since jobs are
//! killed on it and other jobs are started on it.

use ahash::AHashMap;
use procfs::process::Process;

use super::tree::{self, Descendant};

const MEGABYTE: f64 = (1 << 20) as f64;

/// One look at a job.
#[derive(Default)]
pub struct Sample {
    pub megabytes: f64,
    /// Whether it is one process's own count, which no race can have touched.
    pub is_exact: bool,
    /// The most that one process has mapped of files, which the kernel counts in a process's peak.
    pub file_megabytes: f64,
}

/// The kernel's running counts for one process, in bytes. They are cheap to read, and count a shared page in full.
#[derive(Clone, Copy)]
struct Resident {
    anonymous_and_shared: u64,
    of_files: u64,
}

fn resident_by_pid(processes: &[Descendant]) -> AHashMap<i32, Resident> {
    let read = |process: &Descendant| {
        let status = Process::new(process.stat.pid).ok()?.status().ok()?;
        let anonymous_and_shared = 1024 * (status.rssanon? + status.rssshmem?);
        Some((process.stat.pid, Resident { anonymous_and_shared, of_files: 1024 * status.rssfile? }))
    };
    processes.iter().filter(|process| !process.shares_parents_memory).filter_map(read).collect()
}

/// A process's pages, each divided by the number of processes that share it. The kernel walks them all to tell.
fn proportional_bytes(pid: i32, resident: Resident) -> u64 {
    let rollup = match Process::new(pid).and_then(|process| process.smaps_rollup()) {
        Ok(rollup) => rollup.memory_map_rollup.0,
        // A process may hide its mappings, but not its size.
        Err(procfs::ProcError::PermissionDenied(_)) => return resident.anonymous_and_shared,
        Err(_) => return 0,
    };
    let field = |name| rollup.first()?.extension.map.get(name).copied();
    match field("Pss_Anon").zip(field("Pss_Shmem")) {
        Some((anonymous, shared)) => anonymous + shared,
        // Before Linux 5.3 there is only the total.
        None => field("Pss").unwrap_or(0).saturating_sub(resident.of_files),
    }
}

pub fn measure(processes: &[Descendant]) -> Sample {
    let before = resident_by_pid(processes);
    let largest = before.values().map(|resident| resident.anonymous_and_shared).max().unwrap_or(0);
    let file_megabytes = before.values().map(|resident| resident.of_files).max().unwrap_or(0) as f64 / MEGABYTE;
    if before.len() <= 1 {
        return Sample { megabytes: largest as f64 / MEGABYTE, is_exact: true, file_megabytes };
    }
    let total: u64 = before.iter().map(|(&pid, &resident)| proportional_bytes(pid, resident)).sum();

    // Each page that a process maps or unmaps meanwhile shifts the others' shares of it, by less than one page in all.
    let mut after = resident_by_pid(&tree::descendants());
    let mut changed = 0;
    for (pid, resident) in &before {
        let now = after.remove(pid).map_or(0, |resident| resident.anonymous_and_shared);
        changed += now.abs_diff(resident.anonymous_and_shared);
    }
    changed += after.values().map(|resident| resident.anonymous_and_shared).sum::<u64>();
    Sample { megabytes: total.saturating_sub(changed).max(largest) as f64 / MEGABYTE, is_exact: false, file_megabytes }
}
