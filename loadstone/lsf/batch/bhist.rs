//! `bhist`

use anyhow::Result;
use cli::{Cluster, Output};
use itertools::Itertools;
use jobs::protocol::Detail;

use super::{
    details::{self, Style},
    row::{Row, Times},
    selection::{Selection, States, for_each},
};

const STATES: [&str; 7] = ["PEND", "PSUSP", "RUN", "USUSP", "SSUSP", "UNKWN", "TOTAL"];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    states: States,
    /// Show each job's events; also spelt -UF
    #[arg(short = 'l', long = "UF")]
    is_long: bool,
    /// Do not cut names short
    #[arg(short = 'w')]
    is_wide: bool,
    /// The number of logs to search. The whole history always is
    #[arg(short = 'n', value_name = "COUNT")]
    _logs: Option<u32>,
}

fn columns(cells: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    cells.into_iter().map(|cell| format!("{cell:<7}")).join(" ").trim_end().into()
}

impl Arguments {
    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let (filter, now, mut is_first) =
            (self.selection.filter(self.states.chosen(&self.selection).0, true), cli::now_millis(), true);
        let seconds = |row: &Row| {
            let Times { pending, held, running, suspended, unknown } = row.times(now);
            // Nothing but a user suspends a job, so SSUSP has no time.
            let seconds = [pending, held, running, suspended, 0.0, unknown].map(|seconds| seconds.round() as u64);
            columns(seconds.into_iter().chain([seconds.iter().sum()]))
        };
        let missing = for_each(cluster, &filter, Detail::Stored, |row| {
            if self.is_long {
                details::separate(&mut is_first, out)?;
                details::print(&row, Style::History, out)?;
                let until = cli::long_time(row.job.ended_at().unwrap_or(now));
                let lines = [
                    String::new(),
                    format!("Summary of time in seconds spent in various states by {until}"),
                    format!("  {}", columns(STATES)),
                    format!("  {}", seconds(&row)),
                ];
                return Ok(lines.iter().try_for_each(|line| out.line(line))?);
            }
            if std::mem::take(&mut is_first) {
                out.line("Summary of time in seconds spent in various states:")?;
                out.line(format_args!("JOBID   USER    JOB_NAME  {}", columns(STATES)))?;
            }
            // Clients count the columns, so a name has no blank.
            let (name, most) = (row.name().replace(char::is_whitespace, "_"), if self.is_wide { 5000 } else { 9 });
            Ok(out.line(format_args!(
                "{:<7} {:<7} {name:<9.most$} {}",
                row.id.to_string(),
                row.submitted.user(),
                seconds(&row)
            ))?)
        })?;
        missing.require_some()
    }
}
