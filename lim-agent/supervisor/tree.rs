//! The supervisor's descendants, which are its job.

use std::time::Duration;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::{Process, Stat};

/// The most times that the tree is walked until it stands still. Only a process that cannot be stopped takes so many.
const MAX_FREEZE_ROUNDS: u32 = 200;
/// The kernel's flag on a process that has been forked and has not yet started another program.
const PF_FORKNOEXEC: u32 = 0x40;

/// One of the job's processes.
pub struct Descendant {
    pub stat: Stat,
    /// Whether it still runs in its parent's memory, as the child of `vfork` does until it starts a program.
    pub shares_parents_memory: bool,
}

impl Descendant {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.stat.pid), signal).ok();
    }

    pub fn is_zombie(&self) -> bool {
        // A process whose first thread has exited shows as a zombie while its other threads run.
        self.stat.state == 'Z' && self.stat.num_threads <= 1
    }
}

/// Without the kernel's lists of children a job could be neither measured nor ended.
pub fn check_kernel() -> Result<()> {
    let children = Process::myself().and_then(|own| own.task_main_thread()?.children());
    children.map(drop).context("the kernel does not list a process's children, which takes CONFIG_PROC_CHILDREN")
}

/// Parents come before their children. While the processes run, one that is forked or orphaned meanwhile may be missed.
pub fn descendants() -> Vec<Descendant> {
    let mut found = children_of(std::process::id() as i32, None);
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        let children = children_of(parent.stat.pid, Some(&parent.stat));
        found.extend(children);
        next += 1;
    }
    found
}

fn children_of(pid: i32, parent: Option<&Stat>) -> Vec<Descendant> {
    let mut children = Vec::new();
    for thread in Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten().flatten() {
        for child in thread.children().unwrap_or_default() {
            let Ok(stat) = Process::new(child as i32).and_then(|process| process.stat()) else { continue };
            // The thread that called `vfork` sleeps in state D, or is about to.
            let is_same_memory = |parent: &Stat| {
                (stat.rss == parent.rss && stat.vsize == parent.vsize) || thread.stat().is_ok_and(|it| it.state == 'D')
            };
            let shares_parents_memory = stat.flags & PF_FORKNOEXEC != 0 && parent.is_some_and(is_same_memory);
            children.push(Descendant { stat, shares_parents_memory });
        }
    }
    children
}

/// The whole job, stopped. Stopped processes cannot fork or exit, so this list misses none.
pub struct Frozen {
    pub processes: Vec<Descendant>,
    /// Those that were not stopped already, parents first.
    to_continue: Vec<i32>,
}

pub fn freeze() -> Frozen {
    let mut was_running = IndexMap::new();
    let mut processes = Vec::new();
    for round in 0..MAX_FREEZE_ROUNDS {
        let mut is_still = true;
        processes = descendants();
        for process in &processes {
            let is_new = !was_running.contains_key(&process.stat.pid);
            if is_new {
                was_running.insert(process.stat.pid, process.stat.state != 'T');
            }
            // One in state D stops when it wakes, which for the parent of a stopped `vfork` child is not before the thaw.
            if is_new || matches!(process.stat.state, 'R' | 'S') {
                process.signal(Signal::SIGSTOP);
                is_still = false;
            }
        }
        if is_still {
            break;
        }
        if round > 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    let to_continue = was_running.into_iter().filter(|(_, was_running)| *was_running).map(|(pid, _)| pid).collect();
    Frozen { processes, to_continue }
}

impl Frozen {
    /// Children go first, so that no parent finds one stopped.
    pub fn thaw(&self) {
        for &pid in self.to_continue.iter().rev() {
            kill(Pid::from_raw(pid), Signal::SIGCONT).ok();
        }
    }
}
