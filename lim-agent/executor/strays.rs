//! The processes that a dead supervisor leaves behind.

use std::ffi::OsStr;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::{Process, all_processes};
use shm::FileId;

use crate::supervisor::MARK;

/// They have its mark in their environment, or if they have cleared that, they are still in its `session`.
pub fn kill_all(supervisor: FileId, session: Option<i32>) {
    let mark = supervisor.to_string();
    let is_marked = |process: &Process| {
        process.environ().is_ok_and(|variables| variables.get(OsStr::new(MARK)).is_some_and(|value| *value == *mark))
    };
    // This agent may itself have been started by one of its jobs.
    let others =
        all_processes().into_iter().flatten().flatten().filter(|process| process.pid as u32 != std::process::id());
    others
        .filter(|process| process.stat().is_ok_and(|stat| Some(stat.session) == session) || is_marked(process))
        .for_each(|process| _ = kill(Pid::from_raw(process.pid), Signal::SIGKILL));
}
