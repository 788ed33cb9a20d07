//! The rules in force. A fault in the files stops a scheduler that is starting, and never one that runs.

use std::sync::Arc;

use anyhow::{Result, ensure};
use cli::Cluster;
use model::policy::{Measure, Policy};
use planner::Rules;
use table::Reader;

use super::slots;

/// The lsb.* files as they are now.
pub struct Configuration {
    pub cluster: Cluster,
    pub rules: Arc<Rules>,
    pub warnings: Vec<String>,
}

impl Configuration {
    /// Reads the files, and brings the tables up to date with them.
    pub fn read(cluster: &Cluster, reader: &mut Reader) -> Result<Self> {
        let cluster = cluster.read_again()?;
        let (rules, mut warnings) = cluster.rules(Some(reader.refresh()?))?;
        if let Err(fault) = slots::publish(&cluster, &rules, reader.snapshot()) {
            warnings.push(format!("the tables keep the old MXJ: {fault}"));
        }
        let schema = reader.snapshot().roster.schema.clone();
        ensure!(reader.refresh()?.roster.schema == schema, "the cluster's resources changed meanwhile");
        for warning in &warnings {
            tracing::warn!("{}", cli::printable(warning));
        }
        Ok(Configuration { cluster, rules: Arc::new(rules), warnings })
    }

    /// The same, or if the files have a fault, the `old` policy over the tables' present resources.
    pub fn read_or_keep(cluster: &Cluster, old: &Policy, reader: &mut Reader) -> Result<Self> {
        let fault = match Configuration::read(cluster, reader) {
            Ok(configuration) => return Ok(configuration),
            Err(fault) => fault,
        };
        tracing::error!("the old lsb.* files stay in force: {}", cli::printable(&format!("{fault:#}")));
        let schema = reader.refresh()?.roster.schema.clone();
        let mut policy = old.clone();
        // No job can reserve a resource that is gone, and none can be ordered by it.
        policy.limits.retain(|limit| !matches!(&limit.measure, Measure::Resource(name) if schema.find(name).is_none()));
        let rules = cluster.rules_of(policy.clone(), Some(schema.clone()));
        let rules = rules.or_else(|_| cluster.rules_of(Policy { default_order: None, ..policy }, Some(schema)))?;
        Ok(Configuration { cluster: cluster.clone(), rules: Arc::new(rules), warnings: Vec::new() })
    }
}
