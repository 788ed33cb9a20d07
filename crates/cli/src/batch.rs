//! A cluster's rules for batch work, and pending reasons as commands show them.

use std::sync::Arc;

use anyhow::{Error, Result};
use formats::config::Batch;
use model::{
    Schema, Snapshot,
    policy::Policy,
    reason::{Among, Pending, PendingReason},
};
use planner::{Ledger, Now, Rules};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Cluster, plural, printable, unix_groups::SystemGroups};

/// A line on standard error that does not stop the command.
pub fn warn(text: impl std::fmt::Display) {
    use std::io::Write;
    writeln!(std::io::stderr(), "warning: {}", printable(&text.to_string())).ok();
}

/// The time for a cycle.
pub fn now() -> Now {
    Now { seconds: crate::now_millis().max(0) as u64 / 1000, minute_of_week: crate::minute_of_week() }
}

/// The scheduler's answer to a request for its ledger.
#[derive(Serialize, Deserialize)]
pub struct SchedulerState {
    /// The policy in force.
    pub policy: Policy,
    /// What its running jobs hold.
    pub ledger: Ledger,
}

/// What a job would meet, beyond what the tables show.
pub struct Standing {
    /// The scheduler's if one runs, and otherwise those of the files.
    pub rules: Rules,
    /// What an administrator should know of them.
    pub warnings: Vec<String>,
    /// What the scheduler's running jobs hold.
    pub ledger: Option<Ledger>,
}

impl Cluster {
    /// Asks the scheduler, and warns if a cluster that could run jobs has none.
    pub fn standing(&self, snapshot: &Snapshot) -> Result<Standing> {
        if let Some(SchedulerState { policy, ledger }) = self.scheduler_state()? {
            let rules = self.rules_of(policy, Some(snapshot.roster.schema.clone()))?;
            return Ok(Standing { warnings: broken_queue_warnings(&rules), rules, ledger: Some(ledger) });
        }
        if self.names.list()?.iter().any(shm::Entry::is_about_jobs) {
            warn("no scheduler runs, so this is from the tables and files alone, as if no job ran");
        }
        self.rules(Some(snapshot)).map(|(rules, warnings)| Standing { rules, warnings, ledger: None })
    }

    /// Reads the lsb.* files, and gives the warnings about them too. With no tables, only the names that
    /// the configuration declares are known, and those in requirements are not checked.
    pub fn rules(&self, snapshot: Option<&Snapshot>) -> Result<(Rules, Vec<String>)> {
        let (schema, declared) = (snapshot.map(|snapshot| snapshot.roster.schema.clone()), self.declared());
        let Batch { policy, mut warnings } =
            Batch::read(&self.site.clone().unwrap_or_default(), schema.as_deref().unwrap_or(&declared))?;
        let rules = self.rules_of(policy, schema)?;
        warnings.extend(broken_queue_warnings(&rules));
        Ok((rules, warnings))
    }

    /// A policy with its requirements read, and with this host's view of the UNIX groups that it names.
    pub fn rules_of(&self, policy: Policy, schema: Option<Arc<Schema>>) -> Result<Rules> {
        let mut rules = Rules::new(policy, schema, self.units).map_err(Error::msg)?;
        if !rules.policy().unix_groups.is_empty() {
            rules.unix_groups = Some(Arc::new(SystemGroups::new(&rules.policy().unix_groups)));
        }
        Ok(rules)
    }
}

fn broken_queue_warnings(rules: &Rules) -> Vec<String> {
    rules.broken_queues().into_iter().map(|(name, fault)| format!("queue `{name}` takes no job: {fault}")).collect()
}

/// Each reason as a JSON object.
pub fn pending_json(pending: &Pending) -> serde_json::Value {
    let line = |PendingReason { reason, hosts, is_lasting, shortfall }: &PendingReason| {
        let mut line = json!({"reason": reason.to_string(), "hosts": hosts, "lasting": is_lasting});
        shortfall.iter().for_each(|shortfall| line["detail"] = shortfall.to_string().into());
        line
    };
    pending.reasons.iter().map(line).collect()
}

/// A line for each reason.
pub fn reason_lines(pending: &Pending) -> impl Iterator<Item = String> {
    let line = |PendingReason { reason, hosts, shortfall, is_lasting }: &PendingReason| {
        let is_repeated = !is_lasting
            && pending.reasons.iter().any(|other| other.is_lasting && other.reason == *reason)
            && shortfall.as_ref().is_none_or(|shortfall| shortfall.among != Among::FullHosts);
        let amounts = shortfall.as_ref().map(|shortfall| format!(" ({shortfall})")).unwrap_or_default();
        format!("{reason}: {}{}{amounts}", plural(*hosts, "host"), if is_repeated { " more, for now" } else { "" })
    };
    let later =
        |minutes| format!("Its next alternative is tried {} after submission", plural(minutes as usize, "minute"));
    pending.reasons.iter().map(line).chain(pending.next_alternative.map(later))
}

/// The verdict, and then the reasons below it.
pub fn pending_lines(pending: &Pending) -> impl Iterator<Item = String> {
    let verdict = if pending.can_never_run { "can never run here" } else { "pending" };
    [verdict.into()].into_iter().chain(reason_lines(pending).map(|line| format!("  {line}")))
}

/// A refusal as an error, which points at the place if the fault is in a requirement.
pub fn refused(refusal: planner::Refusal) -> Error {
    match refusal {
        planner::Refusal::Requirement(diagnostic) => diagnostic.into(),
        other => other.into(),
    }
}
