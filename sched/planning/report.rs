//! What became of each job of a plan.

use std::{collections::HashMap, io};

use ahash::AHashMap;
use cli::{JsonObject, JsonValue, Output};
use itertools::Itertools;
use model::{
    HostName, JobId,
    reason::{Pending, PendingReason, Reason},
};
use planner::{BucketId, Explainer, Now, Planner};
use serde_json::{Map, Value, json};

use super::lines::{Jobs, Line};

type Hosts<'a> = Vec<(&'a HostName, u32)>;

/// Part of a job's outcome, in just the form that is to be printed.
#[derive(Default)]
struct Told {
    record: Map<String, Value>,
    lines: Vec<String>,
}

struct Report<'a> {
    planner: &'a Planner,
    now: Now,
    is_json: bool,
    /// The free slots that are kept for each promised job.
    kept: HashMap<JobId, Hosts<'a>>,
}

pub fn print(lines: &[Line], planner: &Planner, now: Now, out: &mut Output) -> io::Result<()> {
    let kept =
        planner.kept_slots().into_iter().map(|(job, _, host, slots)| (job, (planner.snapshot().name(host), slots)));
    let report = Report { planner, now, is_json: out.is_json, kept: kept.into_group_map() };
    let (mut explainer, mut explained) = (None, AHashMap::new());
    (!out.is_json).then(|| out.line("     LINE  OUTCOME")).transpose()?;
    for &Line { number, ref jobs } in lines {
        let jobs = match jobs {
            Ok(jobs) => jobs,
            Err(error) => {
                out.either(&json!({"line": number, "error": error}), format!("{number:>9}  error: {error}"))?;
                continue;
            }
        };
        for (job, index) in jobs.ids() {
            if let Some(hosts) = planner.hosts_of(job) {
                write(number, index, &[&report.started(job, hosts, jobs)], out)?;
                continue;
            }
            let cause = (!jobs.is_held).then(|| (jobs.bucket, planner.is_behind_another(job, jobs.bucket)));
            let pending = explained.entry(cause).or_insert_with(|| report.pending(cause, &mut explainer));
            write(number, index, &[pending, &report.promised(job)], out)?;
        }
    }
    Ok(())
}

fn write(line: usize, index: Option<u32>, parts: &[&Told], out: &mut Output) -> io::Result<()> {
    if out.is_json {
        let place = [("line", Some(line.into())), ("index", index.map(Value::from))];
        let place = place.iter().filter_map(|(key, value)| Some((*key, value.as_ref()?)));
        let rest = parts.iter().flat_map(|part| &part.record).map(|(key, value)| (key.as_str(), value));
        return out.json(&indexmap::IndexMap::<_, _, ahash::RandomState>::from_iter(place.chain(rest)));
    }
    let mut label = index.map_or(line.to_string(), |index| format!("{line}[{index}]"));
    let mut lines = parts.iter().flat_map(|part| &part.lines);
    lines.try_for_each(|text| out.line(format_args!("{:>9}  {text}", std::mem::take(&mut label))))
}

fn hosts_json(hosts: &Hosts) -> Value {
    hosts.iter().map(|(host, slots)| (host.to_string(), *slots)).collect()
}

fn hosts_in_words(hosts: &Hosts) -> String {
    hosts.iter().map(|(host, slots)| format!("{slots}*{host}")).join(" ")
}

impl Told {
    fn of_fields<const N: usize>(fields: [(&str, Option<Value>); N]) -> Self {
        let record = fields.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        Told { record, lines: Vec::new() }
    }

    fn of_lines(lines: impl IntoIterator<Item = String>) -> Self {
        Told { record: Map::new(), lines: lines.into_iter().collect() }
    }
}

impl Report<'_> {
    fn started(&self, job: JobId, hosts: Hosts, jobs: &Jobs) -> Told {
        let planner = self.planner;
        let footprint = planner.has_shape(job).then(|| planner.footprint_of(job)).flatten();
        if !self.is_json {
            return Told::of_lines(
                [hosts_in_words(&hosts)].into_iter().chain(footprint.map(|shape| format!("  {shape}"))),
            );
        }
        let allocation = planner.allocation_of(job).unwrap_or_default();
        let reserved = allocation.totals().into_iter().map(|(resource, amount)| (resource.as_str(), amount.into()));
        let reserved = JsonObject(reserved.collect());
        let shape = footprint.map(|footprint| {
            let topology::Measures { form, mean_hops, io_hops } = footprint.measures;
            json!({"form": form, "mean_hops": mean_hops, "io_hops": io_hops, "extra_hosts": footprint.extra_hosts})
        });
        Told::of_fields([
            ("hosts", Some(hosts_json(&hosts))),
            ("reserved", (!reserved.0.is_empty()).then(|| json!(reserved))),
            ("shape", shape),
            ("memory_limit", jobs.memory_limit.map(|limit| json!(JsonValue(limit.megabytes().into())))),
        ])
    }

    /// The `cause` is a bucket and whether the job is behind another's, or nothing for a job that is held.
    fn pending(&self, cause: Option<(BucketId, bool)>, explainer: &mut Option<Explainer>) -> Told {
        let pending = match cause {
            Some((bucket, is_behind)) => explainer.get_or_insert_with(|| self.planner.explainer(self.now)).pending(
                self.planner,
                bucket,
                is_behind,
            ),
            None => {
                let hosts = self.planner.snapshot().host_count();
                let held = PendingReason { reason: Reason::Held, hosts, is_lasting: false, shortfall: None };
                Pending { reasons: vec![held], can_never_run: false, next_alternative: None }
            }
        };
        if !self.is_json {
            return Told::of_lines(cli::pending_lines(&pending));
        }
        Told::of_fields([
            ("pending", Some(cli::pending_json(&pending))),
            ("can_never_run", Some(pending.can_never_run.into())),
            ("next_alternative_minutes", pending.next_alternative.map(Value::from)),
        ])
    }

    fn promised(&self, job: JobId) -> Told {
        let Some(promised) = self.planner.promise_to(job) else { return Told::default() };
        let (holds, seconds_to) =
            (self.kept.get(&job).cloned().unwrap_or_default(), |time: u64| time.saturating_sub(self.now.seconds));
        if self.is_json {
            let reservation = json!({"start_seconds": promised.time().map(seconds_to), "holds": hosts_json(&holds)});
            return Told::of_fields([("reservation", Some(reservation))]);
        }
        let when = promised.in_words(|time| format!("within {} s", seconds_to(time)));
        Told::of_lines([if holds.is_empty() {
            format!("  {when}")
        } else {
            format!("  {when}; holds {}", hosts_in_words(&holds))
        }])
    }
}
