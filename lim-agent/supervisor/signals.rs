//! Signals to a whole job.
//!
//! Every process gets each signal, but for the shell that Loadstone has put in front of a command line. That shell
//! must not die of a signal which the user's programs handle, and must not go on to the next command of a job that is
//! being ended.

use nix::sys::signal::Signal;

use super::{
    command::{self, EXIT_AS_COMMAND, EXIT_INTERRUPTED},
    tree::{self, Descendant},
};

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// `bkill -s`, after which the job may well run on.
    Notify,
    End,
}

/// Passes on the signal of `bkill -s`.
pub fn pass_on(number: i32) {
    if let Ok(signal) = Signal::try_from(number) {
        deliver(signal, Purpose::Notify);
    }
}

/// Sends one of the signals that ask a job to end.
pub fn ask_to_end(signal: Signal) {
    deliver(signal, Purpose::End);
}

/// A process that is forked meanwhile may be missed, so the caller repeats this until none is left.
pub fn kill_all() {
    for process in tree::descendants() {
        process.signal(Signal::SIGKILL);
    }
}

pub fn stop_all() {
    tree::freeze();
}

pub fn continue_all() {
    for process in tree::descendants().iter().rev() {
        process.signal(Signal::SIGCONT);
    }
}

fn is_in(mask: u64, signal: Signal) -> bool {
    mask & (1 << (signal as i32 - 1)) != 0
}

fn handles(process: &Descendant, signal: Signal) -> bool {
    is_in(process.stat.sigcatch | process.stat.sigignore, signal)
}

fn deliver(signal: Signal, purpose: Purpose) {
    let frozen = tree::freeze();
    // SIGCONT discards these while they are pending.
    let is_a_stop = matches!(signal, Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU);
    if is_a_stop {
        frozen.thaw();
    }
    let living = frozen.processes.iter().filter(|process| !process.is_zombie());
    let (shells, programs): (Vec<_>, Vec<_>) = living.partition(|process| command::is_front_shell(process.stat.pid));
    let is_handled = programs.iter().any(|program| handles(program, signal));
    for program in programs {
        program.signal(signal);
    }
    for shell in shells {
        for signal in signals_for_shell(shell, signal, is_handled, purpose) {
            shell.signal(signal);
        }
    }
    if !is_a_stop {
        frozen.thaw();
    }
}

fn signals_for_shell(shell: &Descendant, signal: Signal, is_handled: bool, purpose: Purpose) -> Vec<Signal> {
    // bash catches SIGINT by itself while it waits, and goes on unless its child dies of it.
    if signal == Signal::SIGINT && purpose == Purpose::End && !is_in(shell.stat.sigignore, signal) {
        return vec![signal, if is_handled { EXIT_AS_COMMAND } else { EXIT_INTERRUPTED }];
    }
    // A shell that handles the signal has a trap of the user's for it.
    if !is_handled || handles(shell, signal) {
        return vec![signal];
    }
    match purpose {
        Purpose::Notify => Vec::new(),
        Purpose::End => vec![EXIT_AS_COMMAND],
    }
}
