//! `sched plan`

mod lines;
mod report;

use std::{path::PathBuf, sync::Arc, time::Instant};

use anyhow::{Result, bail, ensure};
use cli::{Cluster, Output, Reported, Standing, warn};
use formats::TextFile;
use itertools::Itertools;
use model::Text;
use planner::{Planner, Rules};
use serde_json::json;
use workers::Workers;

use self::lines::Intake;
use crate::{policy::PolicyChoice, trial::Trial};

#[derive(clap::Args)]
pub struct Arguments {
    /// One job a line: bsub options, then a command; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    policy: PolicyChoice,
    #[command(flatten)]
    trial: Trial,
    /// Whose jobs they are [default: yours]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Print how many jobs start, and the cycle's time, on standard error
    #[arg(long)]
    stats: bool,
}

pub fn run(cluster: &Cluster, arguments: &Arguments, out: &mut Output) -> Result<()> {
    let (file, mut tables, now) = (TextFile::read(&arguments.file)?, cluster.tables()?, cli::now());
    let (texts, snapshot) = (file.entries().collect_vec(), tables.refresh(&Workers::ALONE)?);
    let Standing { rules, warnings, ledger } = cluster.standing(snapshot)?;
    for warning in &warnings {
        warn(warning);
    }
    let [(discipline, order)] = arguments.policy.all(rules.policy().discipline)?[..] else {
        bail!(cli::WrongCall("a plan has one policy, depth and order; `sched simulate` compares several"));
    };
    let mut rules = order.into_iter().fold(rules, Rules::with_job_order);
    rules.topology = arguments.policy.topology.or(rules.topology);
    let (rules, schema, workers) =
        (Arc::new(rules), snapshot.roster.schema.clone(), arguments.trial.workers(snapshot.host_count(), texts.len())?);
    let (mut planner, submitter) = (
        Planner::new(rules.clone(), discipline, snapshot),
        cluster.context(snapshot, arguments.trial.from.as_deref())?.submitter,
    );
    let ledger = ledger.unwrap_or_default();
    planner.adopt(&ledger, now);
    planner.host_faults().iter().for_each(warn);
    let user = arguments.user.clone().map_or_else(cli::this_user, Text::from);

    let intake = Intake { user, submitter, units: cluster.units, rules: &rules, now };
    let (lines, count) = intake.submit(&texts, &mut planner, &workers);

    let (started, time) = workers.run(|| -> Result<_> {
        let mut last = (Vec::new(), Default::default());
        for _ in 0..arguments.trial.repeat.get() {
            last.0.iter().rev().for_each(|&job| planner.requeue(job));
            let (start, snapshot) = (Instant::now(), tables.refresh(&workers)?);
            ensure!(snapshot.roster.schema == schema, "the cluster's resources changed meanwhile: run the plan again");
            planner.observe_beside(snapshot, &ledger);
            last = (planner.cycle(now, &workers), start.elapsed());
        }
        Ok(last)
    })?;

    report::print(&lines, &planner, now, out)?;
    if arguments.stats {
        let [cycle, commit] = [time, planner.timings.commit].map(|time| time.as_micros() as f64 / 1e3);
        match out.is_json {
            true => {
                eprintln!(
                    "{}",
                    json!({"jobs": count, "started": started.len(), "cycle_ms": cycle, "commit_ms": commit})
                )
            }
            false => eprintln!(
                "{} of {count} jobs start; the last cycle took {cycle} ms, {commit} ms of it in the serial commit",
                started.len()
            ),
        }
    }
    if lines.iter().all(|line| line.jobs.is_ok()) { Ok(()) } else { Err(Reported.into()) }
}
