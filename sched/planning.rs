//! `sched plan`

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Instant};

use anyhow::{Result, bail, ensure};
use cli::{Cluster, JsonObject, Output, Reported, warn};
use formats::{TextFile, bsub::Submission};
use itertools::Itertools;
use jobs::Spec;
use model::{
    JobId, Text,
    reason::{Pending, PendingReason, Reason},
};
use planner::{Admitted, BucketId, Now, Planner, Rules};
use resreq::Submitter;
use serde_json::json;
use table::Reader;

use crate::{policy::PolicyChoice, trial::Trial};

const MOST_JOBS: u64 = 10_000_000;
const LINES_PER_ROUND: usize = 512;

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

/// One line's jobs, which have consecutive ids, below those of any real job.
struct Line {
    number: usize,
    jobs: Result<Jobs, Box<str>>,
}

struct Jobs {
    first: u64,
    bucket: BucketId,
    array: Box<[u32]>,
    is_held: bool,
    memory_limit: Option<f64>,
}

impl Jobs {
    fn ids(&self) -> impl Iterator<Item = (JobId, Option<u32>)> {
        (0..self.array.len().max(1)).map(|place| (JobId(self.first + place as u64), self.array.get(place).copied()))
    }
}

pub fn run(cluster: &Cluster, arguments: &Arguments, out: &mut Output) -> Result<()> {
    let (file, mut reader, now) = (TextFile::read(&arguments.file)?, Reader::open(&cluster.names)?, cli::now());
    let (texts, snapshot) = (file.entries().collect_vec(), reader.refresh()?);
    let (rules, ignored) = cluster.rules(Some(snapshot))?;
    cli::warnings_about(&rules, &ignored).iter().for_each(warn);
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
    let ledger = cluster.ledger()?.unwrap_or_default();
    planner.adopt(&ledger, now);
    planner.host_faults().iter().for_each(warn);
    let user = arguments.user.clone().map_or_else(cli::this_user, Text::from);

    let (mut lines, mut next) = (Vec::with_capacity(texts.len()), 0);
    for texts in texts.chunks(LINES_PER_ROUND) {
        for (&(number, _), admitted) in
            texts.iter().zip(workers.map(texts, |(_, text)| admit(text, &user, submitter.as_ref(), &rules, cluster)))
        {
            let jobs = admitted.and_then(|(submission, admitted)| {
                admitted.warnings.iter().for_each(|warning| warn(format!("line {number}: {warning}")));
                let unapplied = admitted.unapplied.iter().chain(&submission.unapplied);
                unapplied.for_each(|section| warn(format!("line {number}: {section}: not applied")));
                let (bucket, Spec { array, is_held, memory_limit, .. }) =
                    (planner.bucket_for(&admitted)?, submission.spec);
                let array = array.iter().flat_map(|array| array.indices.from(0)).collect_vec();
                ensure!(next + array.len().max(1) as u64 <= MOST_JOBS, "a plan has at most {MOST_JOBS} jobs");
                Ok(Jobs { first: next, bucket, array: array.into(), is_held, memory_limit })
            });
            for (jobs, (job, _)) in jobs.iter().flat_map(|jobs| jobs.ids().map(move |id| (jobs, id))) {
                (!jobs.is_held).then(|| planner.submit(job, jobs.bucket, now));
                next += 1;
            }
            lines.push(Line { number, jobs: jobs.map_err(|error| error.to_string().into()) });
        }
    }

    let (started, time) = workers.run(|| -> Result<_> {
        let mut last = (Vec::new(), Default::default());
        for _ in 0..arguments.trial.repeat.get() {
            last.0.iter().rev().for_each(|&job| planner.requeue(job));
            let (start, snapshot) = (Instant::now(), reader.refresh_on(&workers)?);
            ensure!(snapshot.roster.schema == schema, "the cluster's resources changed meanwhile: run the plan again");
            planner.observe_beside(snapshot, &ledger);
            last = (planner.cycle(now, &workers), start.elapsed());
        }
        Ok(last)
    })?;

    print(&lines, &planner, now, out)?;
    if arguments.stats {
        let [cycle, commit] = [time, planner.timings.commit].map(|time| time.as_micros() as f64 / 1e3);
        match out.is_json {
            true => {
                eprintln!("{}", json!({"jobs": next, "started": started.len(), "cycle_ms": cycle, "commit_ms": commit}))
            }
            false => eprintln!(
                "{} of {next} jobs start; the last cycle took {cycle} ms, {commit} ms of it in the serial commit",
                started.len()
            ),
        }
    }
    if lines.iter().all(|line| line.jobs.is_ok()) { Ok(()) } else { Err(Reported.into()) }
}

fn admit(
    text: &str,
    user: &Text,
    submitter: Option<&Submitter>,
    rules: &Rules,
    cluster: &Cluster,
) -> Result<(Submission, Admitted)> {
    let mut submission = Submission::from_line(text, cluster.units).map_err(anyhow::Error::msg)?;
    ensure!(!submission.command.is_empty(), "there is no command after the options");
    ensure!(submission.spec.dependency.is_none(), "-w cannot be honoured: a plan has no jobs to depend on");
    ensure!(
        submission.spec.array.iter().all(|array| array.limit.is_none()),
        "an array's % is for `bsub`, not for a plan"
    );
    ensure!(submission.pack.is_none(), "a pack cannot hold another");
    submission.spec.request.user.clone_from(user);
    let admitted = rules.admit(&submission.spec.request, submitter)?;
    Ok((submission, admitted))
}

fn print(lines: &[Line], planner: &Planner, now: Now, out: &mut Output) -> Result<()> {
    let (snapshot, mut explainer, mut explained) = (planner.snapshot(), planner.explainer(now), HashMap::new());
    let held = PendingReason { reason: Reason::Held, hosts: snapshot.host_count(), is_lasting: false, shortfall: None };
    let held = Pending { reasons: vec![held], can_never_run: false, next_alternative: None };
    let kept = planner
        .kept_slots()
        .into_iter()
        .map(|(job, _, host, slots)| (job, (snapshot.name(host), slots)))
        .into_group_map();
    (!out.is_json).then(|| out.line("     LINE  OUTCOME")).transpose()?;
    for Line { number, jobs } in lines {
        let jobs = match jobs {
            Ok(jobs) => jobs,
            Err(error) => {
                out.either(&json!({"line": number, "error": error}), format!("{number:>9}  error: {error}"))?;
                continue;
            }
        };
        for (job, index) in jobs.ids() {
            let (mut record, mut text) = (json!({"line": number}), Vec::new());
            index.into_iter().for_each(|index| record["index"] = index.into());
            if let Some(hosts) = planner.hosts_of(job) {
                let reserved = planner
                    .reserved_by(job)
                    .into_iter()
                    .map(|(id, amount)| (snapshot.schema()[id].name.as_str(), amount.into()));
                text.push(hosts.iter().map(|(host, slots)| format!("{slots}*{host}")).join(" "));
                record["hosts"] = hosts.into_iter().map(|(host, slots)| (host.to_string(), slots)).collect();
                Some(JsonObject(reserved.collect()))
                    .into_iter()
                    .filter(|all| !all.0.is_empty())
                    .for_each(|all| record["reserved"] = json!(all));
                if let Some(footprint) = planner.has_shape(job).then(|| planner.footprint_of(job)).flatten() {
                    let topology::Measures { form, mean_hops, io_hops } = &footprint.measures;
                    record["shape"] = json!({"form": form, "mean_hops": mean_hops, "io_hops": io_hops, "extra_hosts": footprint.extra_hosts});
                    text.push(format!("  {footprint}"));
                }
                jobs.memory_limit
                    .into_iter()
                    .for_each(|limit| record["memory_limit"] = json!(cli::JsonValue(limit.into())));
            } else {
                let is_behind = planner.is_behind_another(job, jobs.bucket);
                let pending = if jobs.is_held {
                    &held
                } else {
                    explained
                        .entry((jobs.bucket, is_behind))
                        .or_insert_with(|| explainer.pending(planner, jobs.bucket, is_behind))
                };
                match out.is_json {
                    true => {
                        (record["pending"], record["can_never_run"]) =
                            (cli::pending_json(pending), pending.can_never_run.into());
                        pending
                            .next_alternative
                            .into_iter()
                            .for_each(|minutes| record["next_alternative_minutes"] = minutes.into());
                    }
                    false => text.extend(cli::pending_lines(pending)),
                }
                if let Some(promised) = planner.promise_to(job) {
                    let start = promised.time().map(|time| time - now.seconds);
                    let hosts = kept.get(&job).into_iter().flatten();
                    let when = promised.in_words(|time| format!("within {} s", time - now.seconds));
                    let holds = hosts.clone().map(|(host, slots)| format!(" {slots}*{host}")).join("");
                    text.push(format!("  {when}{}{holds}", if holds.is_empty() { "" } else { "; holds" }));
                    let hosts: serde_json::Map<_, _> =
                        hosts.map(|(host, slots)| (host.to_string(), json!(slots))).collect();
                    record["reservation"] = json!({"start_seconds": start, "holds": hosts});
                }
            }
            if out.is_json {
                out.json(&record)?;
                continue;
            }
            let labels = [index.map_or(number.to_string(), |index| format!("{number}[{index}]"))]
                .into_iter()
                .chain(std::iter::repeat(String::new()));
            labels.zip(text).try_for_each(|(label, line)| out.line(format!("{label:>9}  {line}")))?;
        }
    }
    Ok(())
}
