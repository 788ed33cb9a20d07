//! `shmtool explain`

use anyhow::Result;
use cli::{Align::*, Cluster, JsonObject, Output, Table, plural};
use itertools::Itertools;
use matcher::{Change, Explanation, Subject, Term};
use model::{HostIndex, ResourceId, Snapshot, Units, Value, builtin};
use resreq::Simple;
use serde_json::json;

use crate::placement::{Job, Trial};

#[derive(clap::Args)]
pub struct Arguments {
    /// The requirement; several are merged. Put `--` before one that starts with a hyphen
    #[arg(required = true, value_name = "RESREQ")]
    requirements: Vec<String>,
    /// The submitting host: gives `local` its value, and adds LSF's default `type == local`
    #[arg(long, value_name = "HOST")]
    from: Option<String>,
    #[command(flatten)]
    job: Job,
    /// List each host with the first term that it fails, and its values
    #[arg(long)]
    hosts: bool,
}

pub fn run(cluster: &Cluster, snapshot: &Snapshot, arguments: &Arguments, out: &mut Output) -> Result<()> {
    let context = cluster.context(snapshot, arguments.from.as_deref())?;
    let mut trial = Trial::new(cluster, snapshot, &arguments.job, context.submitter.clone())?;
    let job = trial.admit(&arguments.requirements);
    let requirement = match (&arguments.job.queue, job.as_ref()) {
        (Some(_), Ok(job)) => crate::normalize::report(&job.warnings, false).map(|()| job.combined.clone())?,
        (Some(_), Err(_)) => return job.map(drop),
        (None, _) => crate::normalize::read(&arguments.requirements, &context)?,
    };
    job.iter().flat_map(|job| &job.unapplied).for_each(|section| cli::warn(format!("{section}: not applied")));
    let outcome = job.and_then(|job| trial.outcome(&job));
    for (part, number) in requirement.parts().zip(1..) {
        let mut explanation = matcher::explain(&trial.snapshot, cluster.units, part.select.clone())?;
        let sections = if outcome.is_ok() { trial.sections(part)? } else { Vec::new() };
        sections.into_iter().for_each(|(section, hosts)| explanation.add_section(section, &hosts));
        let report = Report { snapshot: &trial.snapshot, part, explanation, lists_hosts: arguments.hosts };
        if out.is_json {
            let mut record = report.json();
            (!requirement.is_simple()).then(|| record["part"] = number.into());
            record["job"] = match &outcome {
                Ok(Ok(hosts)) => {
                    json!({"hosts": hosts.iter().map(|(host, slots)| (host.to_string(), *slots)).collect::<serde_json::Value>()})
                }
                Ok(Err(pending)) => {
                    json!({"pending": cli::pending_json(pending), "can_never_run": pending.can_never_run})
                }
                Err(refusal) => json!({"error": refusal.to_string()}),
            };
            out.json(&record)?;
        } else {
            (!requirement.is_simple()).then(|| out.line(format!("Part {number}:"))).transpose()?;
            report.print(out)?;
        }
    }
    let mut lines = match outcome {
        _ if out.is_json => return Ok(()),
        Ok(Ok(hosts)) => {
            vec![format!("starts on {}", hosts.iter().map(|(host, slots)| format!("{slots}*{host}")).join(" "))]
        }
        Ok(Err(pending)) => cli::pending_lines(&pending).collect(),
        Err(refusal) => vec![format!("refused: {refusal}")],
    };
    lines[0].insert_str(0, "As a job: ");
    Ok(lines.iter().try_for_each(|line| out.line(line))?)
}

struct Report<'a> {
    snapshot: &'a Snapshot,
    part: &'a Simple,
    explanation: Explanation,
    lists_hosts: bool,
}

impl Report<'_> {
    fn term(&self, place: usize) -> &Subject {
        &self.explanation.terms[place].term
    }

    fn first_failure(&self, host: HostIndex) -> Option<String> {
        self.explanation.first_failures[host.index()].map(|place| self.term(place).to_string())
    }

    /// The resources whose values are listed for each host.
    fn shown(&self) -> Vec<ResourceId> {
        let named = self
            .part
            .resources()
            .chain(
                self.part
                    .usage
                    .iter()
                    .flat_map(|usage| &usage.choices)
                    .flat_map(|choice| &choice.reservations)
                    .map(|each| each.resource.as_str()),
            )
            .filter_map(|name| self.snapshot.schema().find(name));
        [builtin::STATUS].into_iter().chain(named).filter(|&id| id != builtin::HNAME).unique().collect()
    }

    fn change_in_words(&self, change: &Change) -> String {
        match (self.term(change.term), &change.relaxed) {
            (term, Some(relaxed)) => format!("change `{term}` to `{relaxed}`"),
            (Subject::Term(Term::Available), _) => "bring back the hosts that are unavail".into(),
            (Subject::Term(Term::NoExclusiveBut(_)), _) => "name the hosts' exclusive resource".into(),
            (term, None) => format!("drop `{term}`"),
        }
    }

    fn json(&self) -> serde_json::Value {
        let Explanation { terms, matching, remedy, .. } = &self.explanation;
        let terms = terms
            .iter()
            .map(|t| json!({"term": t.term.to_string(), "alone": t.alone, "first_to_fail": t.first_to_fail}));
        let mut record = json!({
            "hosts": self.snapshot.host_count(), "matching": matching, "terms": terms.collect_vec(), "resreq": self.part.to_string(),
        });
        if let Some(remedy) = remedy {
            let change = |c: &Change| json!({"term": self.term(c.term).to_string(), "to": c.relaxed.as_ref().map(ToString::to_string)});
            record["smallest_change"] =
                json!({"changes": remedy.changes.iter().map(change).collect_vec(), "matching": remedy.hosts});
        }
        if self.lists_hosts {
            let shown = self.shown();
            let describe = |host| {
                let value =
                    |&id: &ResourceId| (self.snapshot.schema()[id].name.as_str(), self.snapshot.value(host, id));
                let values = JsonObject(shown.iter().map(value).collect());
                json!({"host": self.snapshot.name(host).as_str(), "fails": self.first_failure(host), "values": values})
            };
            record["host_list"] = self.snapshot.hosts().map(describe).collect();
        }
        record
    }

    fn print(&self, out: &mut Output) -> Result<()> {
        let Explanation { terms, matching, remedy, .. } = &self.explanation;
        out.line(self.part)?;
        let mut table = Table::new([("HOSTS_ALONE", Right), ("FIRST_TO_FAIL", Right), ("TERM", Left)]);
        terms.iter().for_each(|t| table.row([t.alone.to_string(), t.first_to_fail.to_string(), t.term.to_string()]));
        out.table(&table)?;
        out.line(format!("Matching: {matching} of {}.", plural(self.snapshot.host_count(), "host")))?;
        if let Some(remedy) = remedy {
            let changes = remedy.changes.iter().map(|change| self.change_in_words(change)).join(", and ");
            out.line(format!("Smallest change: {changes}. That gives {}.", plural(remedy.hosts, "host")))?;
        }
        if self.lists_hosts {
            let shown = self.shown();
            let names = shown.iter().map(|&id| self.snapshot.schema()[id].name.as_str());
            let mut table =
                Table::new(["HOST"].into_iter().chain(names).chain(["FIRST_TO_FAIL"]).map(|heading| (heading, Left)));
            for host in self.snapshot.hosts() {
                // A requirement's bare sizes may be in another unit.
                let values = shown.iter().map(|&id| match self.snapshot.value(host, id) {
                    Value::Number(size) if Units::default().of(id).is_some() => format!("{size}MB"),
                    value => value.to_string(),
                });
                table.row(
                    [self.snapshot.name(host).to_string()]
                        .into_iter()
                        .chain(values)
                        .chain([self.first_failure(host).unwrap_or("-".into())]),
                );
            }
            out.line("")?;
            out.table(&table)?;
        }
        Ok(())
    }
}
