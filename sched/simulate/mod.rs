//! `sched simulate`

mod map;
mod plot;

use std::{path::PathBuf, time::Instant};

use anyhow::{Context, Result, bail, ensure};
use cli::{Align::*, Cluster, Output, Table, WrongCall, plural, printable};
use formats::{
    TextFile,
    job_log::{JobLog, Remarks},
};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use serde_json::json;
use sim::{Machine, Replay, Setting};
use workers::Workers;

use crate::policy::PolicyChoice;

#[derive(clap::Args)]
#[command(after_help = "To compare settings, give several with commas between, or repeat --shape.")]
pub struct Arguments {
    /// An SWF log or an lsb.acct, gzipped or not; `-` is standard input
    log: PathBuf,
    #[command(flatten)]
    policy: PolicyChoice,
    /// The machine's processors [default: those of the SWF header, or the tables of --cluster]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    processors: Option<u32>,
    /// Give every job this shape, such as convex:slack=25, or `none`; may be repeated
    #[arg(long, value_name = "SHAPE")]
    shape: Vec<String>,
    /// Which of the shapes that fit a job takes
    #[arg(long, value_name = "CHOICE", value_delimiter = ',', value_parser = ["best", "first"], default_value = "best")]
    shape_choice: Vec<String>,
    /// On a machine made from --topology, put an I/O node in each block of this size
    #[arg(long, value_name = "XxYxZ", requires = "topology", value_parser = block)]
    io_every: Option<[u32; 3]>,
    /// Replay only the first so many jobs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    first: Option<u64>,
    /// Submit all jobs at the start, as one batch
    #[arg(long)]
    at_once: bool,
    /// Draw utilisation, queue length and waits by job size
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

fn block(text: &str) -> Result<[u32; 3], &'static str> {
    let sides: Option<Vec<u32>> = text.split('x').map(|side| side.parse().ok().filter(|&side| side > 0)).collect();
    let sides = sides.filter(|sides| sides.len() <= 3).ok_or("give up to three sides, such as 4x4x2")?;
    Ok(std::array::from_fn(|axis| sides.get(axis).copied().unwrap_or(1)))
}

/// One setting's replay.
struct Run {
    label: String,
    setting: Setting,
    replay: Replay,
    seconds: f64,
}

impl Arguments {
    fn machine(&self, log: &JobLog, cluster: &Cluster, is_cluster_named: bool) -> Result<Machine> {
        ensure!(!is_cluster_named || self.processors.is_none(), WrongCall("give --processors or --cluster, not both"));
        if let Some(processors) = self.processors.or(log.processors).filter(|_| !is_cluster_named) {
            let lacks_io = self.io_every.is_none() && self.shape.iter().any(|shape| shape.contains("io="));
            ensure!(!lacks_io, WrongCall("the machine has no I/O nodes: give --io-every"));
            let (site, _) = cluster.rules(None)?;
            let on = |topology: topology::Topology| {
                let each = processors.div_ceil(topology.size());
                if processors % topology.size() != 0 {
                    cli::warn(format!(
                        "the {processors} processors are rounded up to {each} on each host of {topology}"
                    ));
                }
                Machine::of_topology(topology, each, self.io_every, site.policy())
            };
            return Ok(self.policy.topology.map_or_else(|| Machine::of_processors(processors, site.policy()), on));
        }
        ensure!(self.io_every.is_none(), WrongCall("on a cluster's tables, the I/O nodes are the hosts with `ionode`"));
        let tables = cluster
            .snapshot()
            .context("the machine is that of --processors, an SWF header's MaxProcs, or a cluster's tables")?;
        let (rules, warnings) = cluster.rules(Some(&tables))?;
        for warning in &warnings {
            cli::warn(warning);
        }
        Ok(Machine::of_site(&tables, rules))
    }

    fn settings(&self, machine: &Machine) -> Result<Vec<Setting>> {
        let mut shapes = Vec::new();
        for text in self
            .shape
            .iter()
            .map(|text| text.trim_start_matches("shape[").trim_end_matches(']'))
            .pad_using(1, |_| "none")
        {
            if text == "none" {
                shapes.push((None, false));
                continue;
            }
            ensure!(machine.rules.topology.is_some(), WrongCall("--shape needs --topology"));
            resreq::read(&format!("shape[{text}]"), &Default::default())?;
            shapes.extend(self.shape_choice.iter().map(|choice| (Some(text.to_string()), choice == "first")));
        }
        let all = itertools::iproduct!(self.policy.all(machine.rules.policy().discipline)?, shapes);
        Ok(all
            .map(|((discipline, order), (shape, takes_first_shape))| Setting {
                discipline,
                order,
                shape,
                takes_first_shape,
            })
            .collect())
    }
}

pub fn run(cluster: &Cluster, is_cluster_named: bool, arguments: &Arguments, out: &mut Output) -> Result<()> {
    ensure!(
        arguments.plot.iter().all(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("svg"))),
        WrongCall("a plot is an .svg file")
    );
    let most_jobs = arguments.first.map_or(usize::MAX, |first| first as usize);
    let mut log = JobLog::read(&TextFile::read_unzipping(&arguments.log)?, most_jobs)?;
    log.jobs.iter_mut().filter(|_| arguments.at_once).for_each(|job| job.submitted = 1);
    let mut machine = arguments.machine(&log, cluster, is_cluster_named)?;
    machine.rules.topology = arguments.policy.topology.or(machine.rules.topology);
    let settings = arguments.settings(&machine)?;
    planner::Planner::new(machine.rules.clone().into(), planner::Discipline::FirstFit, &machine.snapshot)
        .host_faults()
        .iter()
        .for_each(cli::warn);
    tell(&log.remarks, "");

    let bar = ProgressBar::new((log.jobs.len() * settings.len()) as u64)
        .with_style(ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} jobs, {eta} left")?);
    let replay = |setting: &Setting| {
        let (start, replay) = (Instant::now(), sim::replay(&log.jobs, &machine, setting, || bar.inc(1)));
        Run { label: label(setting), setting: setting.clone(), seconds: start.elapsed().as_secs_f64(), replay }
    };
    let runs = Workers::new(std::thread::available_parallelism()?.get().min(settings.len()))?.map(&settings, replay);
    bar.finish_and_clear();
    let all_alike = runs.iter().map(|run| run.replay.remarks.iter().collect_vec()).all_equal();
    runs.iter()
        .take(if all_alike { 1 } else { runs.len() })
        .for_each(|run| tell(&run.replay.remarks, &if all_alike { String::new() } else { format!("{}: ", run.label) }));
    if let Some(empty) = runs.iter().find(|run| run.replay.placed.is_empty()) {
        bail!("no job of the log can run on this machine under {}", empty.label);
    }
    if !runs.iter().map(|run| run.replay.placed.len()).all_equal() {
        cli::warn("these settings could not all run the same jobs, so their figures do not compare");
    }
    print(&runs, &log, &machine, out)?;
    arguments
        .plot
        .iter()
        .try_for_each(|path| plot::draw(path, &runs, &log.jobs).with_context(|| path.display().to_string()))
}

fn label(Setting { discipline, order, shape, takes_first_shape }: &Setting) -> String {
    let depth = discipline.depth().map(|depth| format!("depth {depth}"));
    [
        Some(discipline.name().into()),
        depth,
        order.map(|order| order.name().into()),
        shape.clone(),
        takes_first_shape.then(|| "first fit".into()),
    ]
    .into_iter()
    .flatten()
    .join(", ")
}

fn tell(remarks: &Remarks, prefix: &str) {
    const MOST_CAUSES: usize = 12;
    let mut causes = remarks.iter().sorted_by_key(|&(_, _, count, _)| std::cmp::Reverse(count));
    for (handling, reason, count, line) in causes.by_ref().take(MOST_CAUSES) {
        eprintln!("{prefix}{handling} {}, first on line {line}: {}", plural(count, "record"), printable(reason));
    }
    if causes.len() > 0 {
        let others = plural(causes.len(), "rarer cause");
        eprintln!("{prefix}and {}, for {others}", plural(causes.map(|(_, _, count, _)| count).sum(), "record"));
    }
}

fn print(runs: &[Run], log: &JobLog, machine: &Machine, out: &mut Output) -> Result<()> {
    let headings =
        ["JOBS", "SKIPPED", "SLOWDOWN", "MEAN_WAIT", "MAX_WAIT", "MAX_RESPONSE", "UTILIZATION", "MAKESPAN/BOUND"];
    let mut table = Table::new([("SETTING", Left)].into_iter().chain(headings.map(|heading| (heading, Right))));
    let headings = ["HOSTS_LOST_TO_SLACK", "SHARED_LINKS", "MEAN_HOPS", "IO_HOPS"];
    let mut network_table = Table::new([("SETTING", Left)].into_iter().chain(headings.map(|heading| (heading, Right))));
    for Run { label, setting, replay, seconds } in runs {
        let (summary, skipped) = (replay.summary(&log.jobs), log.remarks.skipped() + replay.remarks.skipped());
        let (mut record, policy) = (serde_json::to_value(&summary)?, machine.rules.policy());
        let orders = policy.queues.values().flatten().map(|queue| setting.order.or(queue.job_order));
        let order = orders.map(|order| order.unwrap_or(policy.job_order).name()).all_equal_value();
        let more = [
            ("skipped", json!(skipped)),
            ("policy", json!(setting.discipline.name())),
            ("depth", json!(setting.discipline.depth())),
            ("job_order", json!(order.unwrap_or("by queue"))),
            ("jobs_per_second", json!((summary.jobs as f64 / seconds).round())),
        ];
        more.into_iter().for_each(|(key, value)| record[key] = value);
        if let Some(topology) = machine.rules.topology {
            let network = replay.network_summary(&log.jobs, topology, summary.makespan);
            let means = [
                Some(network.hosts_lost_to_slack),
                Some(network.shared_links),
                Some(network.mean_hops),
                network.io_hops,
            ];
            network_table.row(
                [label.clone()]
                    .into_iter()
                    .chain(means.map(|mean| mean.map_or("-".into(), |mean| format!("{mean:.2}")))),
            );
            (record["shape"], record["shape_choice"]) =
                (json!(setting.shape), json!(if setting.takes_first_shape { "first" } else { "best" }));
            serde_json::to_value(network)?
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(key, value)| record[key] = value.clone());
        }
        let means = [
            (summary.mean_bounded_slowdown, 2),
            (summary.mean_wait, 0),
            (summary.utilization, 3),
            (summary.makespan_over_bound, 3),
        ];
        let [slowdown, wait, utilization, over_bound] = means.map(|(mean, digits)| format!("{mean:.digits$}"));
        out.record(
            &mut table,
            &record,
            [
                label,
                &summary.jobs,
                &skipped,
                &slowdown,
                &wait,
                &summary.max_wait,
                &summary.max_response,
                &utilization,
                &over_bound,
            ],
        )?;
    }
    out.table(&table)?;
    if machine.rules.topology.is_some() && !out.is_json {
        out.line("").and_then(|()| out.table(&network_table))?;
    }
    Ok(())
}
