//! `bkill`, `bstop` and `bresume`

use std::io::Write;

use anyhow::{Result, ensure};
use cli::{Cluster, Output};
use jobs::{
    Grace, State,
    protocol::{Action, Control, ControlOutcome, Controlled, Request},
};
use nix::sys::signal::Signal;

use super::selection::Selection;
use crate::lsf::Exit;

#[derive(clap::Args)]
pub struct Kill {
    #[command(flatten)]
    selection: Selection,
    /// Only send this signal, by name or number
    #[arg(short = 's', value_name = "SIGNAL", value_parser = signal, conflicts_with_all = ["removes", "marks_done"])]
    signal: Option<Signal>,
    /// Free the job's slots now, without waiting for its host
    #[arg(short = 'r')]
    removes: bool,
    /// Let the job count as DONE
    #[arg(short = 'd')]
    marks_done: bool,
}

#[derive(clap::Args)]
pub struct Jobs {
    #[command(flatten)]
    selection: Selection,
}

fn signal(text: &str) -> Result<Signal, &'static str> {
    let by_name = || format!("SIG{}", text.to_ascii_uppercase().trim_start_matches("SIG")).parse();
    text.parse::<i32>().map_or_else(|_| by_name(), Signal::try_from).map_err(|_| "Illegal signal value")
}

impl Kill {
    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let action = match self.signal {
            None => Action::Kill { marks_done: self.marks_done, grace: Grace::Usual, removes: self.removes },
            Some(Signal::SIGKILL) => Action::Kill { marks_done: false, grace: Grace::None, removes: false },
            Some(Signal::SIGSTOP) => Action::Stop,
            Some(Signal::SIGCONT) => Action::Resume,
            Some(other) => Action::Signal { signal: other as i32 },
        };
        act(cluster, &self.selection, action, out)
    }
}

impl Jobs {
    pub fn run(&self, action: Action, cluster: &Cluster, out: &mut Output) -> Result<()> {
        act(cluster, &self.selection, action, out)
    }
}

fn act(cluster: &Cluster, selection: &Selection, action: Action, out: &mut Output) -> Result<()> {
    ensure!(
        selection.is_narrowed(),
        "Job ID or one of -J, -m, -P and -q must be specified; 0 stands for all your jobs"
    );
    let control =
        Control { filter: selection.filter(State::UNFINISHED.into(), false), extent: selection.extent(), action };
    let Controlled { outcomes, more_matches } = cluster.ask(&Request::Control(control))?;
    ensure!(!outcomes.is_empty(), "No matching job found");
    let verb = match action {
        Action::Stop => "stopped",
        Action::Resume => "resumed",
        Action::Signal { .. } => "signaled",
        Action::Kill { .. } => "terminated",
    };
    for ControlOutcome { jobs, refusal } in &outcomes {
        match refusal {
            None => out.line(format_args!("Job <{jobs}> is being {verb}"))?,
            Some(reason) => eprintln!("Job <{jobs}>: {reason}"),
        }
    }
    if more_matches > 0 {
        out.stream.flush()?;
        let others = if more_matches == 1 { "earlier job matches" } else { "earlier jobs match" };
        eprintln!("{more_matches} {others} too. Add the job ID 0 to mean all that match.");
    }
    if outcomes.iter().all(|outcome| outcome.refusal.is_none()) { Ok(()) } else { Err(Exit::FAILURE.into()) }
}
