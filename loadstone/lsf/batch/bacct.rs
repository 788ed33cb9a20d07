//! `bacct`

use anyhow::Result;
use cli::{Cluster, Output};
use jobs::{State, protocol::Detail};

use super::{
    details::{self, Style},
    selection::{Selection, for_each},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Only jobs that are DONE
    #[arg(short = 'd', conflicts_with = "exited")]
    done: bool,
    /// Only jobs that are EXIT
    #[arg(short = 'e')]
    exited: bool,
    /// Show each job too; also spelt -UF
    #[arg(short = 'l', long = "UF")]
    is_long: bool,
}

impl Arguments {
    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let states = [(State::Done, self.exited), (State::Exited, self.done)]
            .into_iter()
            .filter(|(_, is_left_out)| !is_left_out);
        let filter = self.selection.filter(states.map(|(state, _)| state).collect(), true);
        let (mut counts, mut is_first) = ([0u64; 2], true);
        let mut measures =
            ["CPU time", "Wait time", "Run time", "Turnaround time"].map(|name| (name, 0.0, 0.0f64, f64::INFINITY));
        let missing = for_each(cluster, &filter, Detail::Stored, |row| {
            counts[usize::from(row.job.state() == State::Exited)] += 1;
            let times = row.times(0);
            let values = [
                row.usage().map_or(0.0, |usage| usage.cpu_seconds),
                times.pending + times.held,
                row.run_seconds(0),
                times.total(),
            ];
            for ((_, total, most, least), value) in measures.iter_mut().zip(values) {
                (*total, *most, *least) = (*total + value, most.max(value), least.min(value));
            }
            if self.is_long {
                details::separate(&mut is_first, out).and_then(|()| details::print(&row, Style::Accounting, out))
            } else {
                Ok(())
            }
        })?;
        missing.require_some()?;
        out.line("")?;
        out.line("SUMMARY:      ( time unit: second )")?;
        out.line(format_args!(
            " Total number of done jobs: {:>7}      Total number of exited jobs: {:>5}",
            counts[0], counts[1]
        ))?;
        out.line(format_args!(" {:<16}{:>14}{:>12}{:>12}{:>12}", "", "Total", "Average", "Maximum", "Minimum"))?;
        for (name, total, most, least) in measures {
            out.line(format_args!(
                " {name:<16}{total:>14.1}{:>12.1}{most:>12.1}{least:>12.1}",
                total / (counts[0] + counts[1]) as f64
            ))?;
        }
        Ok(())
    }
}
