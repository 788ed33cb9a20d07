//! Supervisors, and what a dead one leaves behind, as /proc shows them. This holds whatever files have been deleted.

use std::ffi::OsStr;

use ahash::AHashMap;
use anyhow::Result;
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, getuid},
};
use procfs::process::{Process, all_processes};
use shm::FileId;

use super::spool::Spool;
use crate::supervisor::{MARK, PROCESS_NAME};

/// This host's supervisors.
pub fn living_supervisors(spool: &Spool) -> Result<AHashMap<FileId, Process>> {
    let id_of = |process: &Process| {
        let words = process.cmdline().ok()?;
        if words.first()? != PROCESS_NAME {
            return None;
        }
        let id = spool.id_of_socket(words.get(2)?)?;
        // A child has its supervisor's command line until it has started the job's program.
        let parent = Process::new(process.stat().ok()?.ppid).and_then(|parent| parent.cmdline());
        let is_own = process.status().ok()?.ruid == getuid().as_raw();
        (is_own && !parent.is_ok_and(|parents| parents == words)).then_some(id)
    };
    Ok(all_processes()?.flatten().filter_map(|process| Some((id_of(&process)?, process))).collect())
}

/// Kills what a dead supervisor has left. Those processes have its mark in their environment, or if they have cleared
/// that, they are still in its `session`.
pub fn kill_strays(supervisor: FileId, session: Option<i32>) {
    let mark = supervisor.to_string();
    let is_marked = |process: &Process| {
        process.environ().is_ok_and(|variables| variables.get(OsStr::new(MARK)).is_some_and(|value| *value == *mark))
    };
    for process in all_processes().into_iter().flatten().flatten() {
        // This agent may itself have been started by one of its jobs.
        let is_this_agent = process.pid as u32 == std::process::id();
        if !is_this_agent && (process.stat().is_ok_and(|stat| Some(stat.session) == session) || is_marked(&process)) {
            kill(Pid::from_raw(process.pid), Signal::SIGKILL).ok();
        }
    }
}
