//! lsb.params

use itertools::Itertools;
use model::{
    Text,
    policy::{Discipline, JobOrder, Policy, named},
};

use super::{JOB_ORDERS, Reader, Section};
use crate::{
    Error,
    config::{Conf, run_time, yes_or_no},
};

const PARAMETERS: [&str; 17] = [
    "LOADSTONE_RUNLIMIT_GRACE",
    "LOADSTONE_DRAIN_TIMEOUT",
    "ABS_RUNLIMIT",
    "JOB_DEP_LAST_SUB",
    "LOADSTONE_POLICY",
    "LOADSTONE_BACKFILL_DEPTH",
    "LOADSTONE_JOB_ORDER",
    "LOADSTONE_AGE_BOUND",
    "CLEAN_PERIOD",
    "JOB_TERMINATE_INTERVAL",
    "DEFAULT_QUEUE",
    "DEFAULT_PROJECT",
    "DEFAULT_RESREQ_ORDER",
    "COMPUTE_UNIT_TYPES",
    "RESOURCE_RESERVE_PER_TASK",
    "RESOURCE_RESERVE_PER_SLOT",
    "LOADSTONE_ORDER_CUTOFF",
];

/// The parameters in force, as lsb.params would give them.
pub fn parameters_of(policy: &Policy) -> Vec<(Text, String)> {
    let flag = |is_set| if is_set { "Y" } else { "N" }.to_string();
    let parameters = [
        ("DEFAULT_QUEUE", policy.default_queues.join(" ")),
        ("DEFAULT_PROJECT", policy.default_project.as_deref().unwrap_or("default").into()),
        ("DEFAULT_RESREQ_ORDER", policy.default_order.as_deref().unwrap_or("r15s:pg").into()),
        ("COMPUTE_UNIT_TYPES", policy.compute_units.keys().join(" ")),
        ("RESOURCE_RESERVE_PER_TASK", flag(policy.reserves_per_task)),
        ("CLEAN_PERIOD", policy.clean_period.to_string()),
        ("JOB_TERMINATE_INTERVAL", policy.terminate_interval.to_string()),
        ("JOB_DEP_LAST_SUB", u8::from(policy.depends_on_latest_only).to_string()),
        ("ABS_RUNLIMIT", flag(policy.has_absolute_run_limits)),
        ("LOADSTONE_RUNLIMIT_GRACE", policy.run_limit_grace.to_string()),
        ("LOADSTONE_DRAIN_TIMEOUT", policy.drain_timeout.to_string()),
        ("LOADSTONE_POLICY", policy.discipline.name().into()),
        ("LOADSTONE_BACKFILL_DEPTH", policy.discipline.depth().map(|depth| depth.to_string()).unwrap_or_default()),
        ("LOADSTONE_JOB_ORDER", policy.job_order.name().into()),
        ("LOADSTONE_AGE_BOUND", (f64::from(policy.age_bound) / 60.0).to_string()),
        ("LOADSTONE_ORDER_CUTOFF", flag(policy.order_cutoff)),
    ];
    parameters.map(|(key, value)| (key.into(), value)).into()
}

impl Reader<'_> {
    pub(super) fn parameters(&mut self, section: &Section) -> Result<(), Error> {
        let (mut conf, policy) = (Conf::default(), &mut self.policy);
        conf.add(&section.lines)?;
        let flag = |key| conf.parsed(key, "Y or N", yes_or_no).map(|flag| flag == Some(true));
        policy.default_queues =
            conf.get("DEFAULT_QUEUE").unwrap_or_default().split_whitespace().map(Text::from).collect();
        policy.default_project = conf.get("DEFAULT_PROJECT").map(Text::from);
        policy.default_order = conf.get("DEFAULT_RESREQ_ORDER").map(String::from);
        let seconds = |key| conf.parsed(key, "a whole number of seconds", |text| text.parse().ok());
        policy.clean_period = seconds("CLEAN_PERIOD")?.unwrap_or(policy.clean_period);
        policy.terminate_interval = seconds("JOB_TERMINATE_INTERVAL")?.unwrap_or(policy.terminate_interval);
        policy.run_limit_grace = seconds("LOADSTONE_RUNLIMIT_GRACE")?.unwrap_or(policy.run_limit_grace);
        policy.drain_timeout = seconds("LOADSTONE_DRAIN_TIMEOUT")?.unwrap_or(policy.drain_timeout);
        policy.has_absolute_run_limits = flag("ABS_RUNLIMIT")?;
        policy.depends_on_latest_only = flag("JOB_DEP_LAST_SUB")?;
        let depth = |text: &str| text.parse().ok().filter(|depth| (1..=Discipline::GREATEST_DEPTH).contains(depth));
        let depth =
            conf.parsed("LOADSTONE_BACKFILL_DEPTH", &format!("from 1 to {}", Discipline::GREATEST_DEPTH), depth)?;
        policy.discipline = match conf
            .parsed("LOADSTONE_POLICY", "fifo, first-fit or backfill", |text| named(&Discipline::NAMED, text))?
            .unwrap_or_default()
        {
            Discipline::Backfill(usual) => Discipline::Backfill(depth.unwrap_or(usual)),
            other => {
                if depth.is_some() {
                    self.ignored.add("LOADSTONE_BACKFILL_DEPTH (the policy is not backfill)");
                }
                other
            }
        };
        policy.job_order =
            conf.parsed("LOADSTONE_JOB_ORDER", JOB_ORDERS, |text| named(&JobOrder::NAMED, text))?.unwrap_or_default();
        policy.age_bound = conf.parsed("LOADSTONE_AGE_BOUND", "[hours:]minutes", run_time)?.unwrap_or(policy.age_bound);
        policy.order_cutoff = flag("LOADSTONE_ORDER_CUTOFF")?;
        policy.reserves_per_task = flag("RESOURCE_RESERVE_PER_TASK")? || flag("RESOURCE_RESERVE_PER_SLOT")?;
        let types = conf
            .get("COMPUTE_UNIT_TYPES")
            .unwrap_or_default()
            .split_whitespace()
            .sorted_by_key(|name| !name.ends_with('!'));
        policy.compute_units = types.map(|name| (name.trim_end_matches('!').into(), Vec::new())).collect();
        for key in conf.keys().filter(|key| !PARAMETERS.contains(key)) {
            self.ignored.add_key(key, key);
        }
        Ok(())
    }
}
