//! `lsinfo`

use anyhow::{Context, Result};
use cli::{Cluster, Output};
use itertools::Itertools;
use model::{Better, HostModel, Kind, Resource, ResourceId, Snapshot, builtin};

#[derive(clap::Args)]
pub struct Arguments {
    /// Show all of each resource
    #[arg(short = 'l')]
    is_long: bool,
    /// Do not cut names short
    #[arg(short = 'w')]
    is_wide: bool,
    /// Show the resources
    #[arg(short = 'r')]
    resources: bool,
    /// Show the host types
    #[arg(short = 't')]
    types: bool,
    /// Show the host models that are in use
    #[arg(short = 'm')]
    models: bool,
    /// Show every declared host model too
    #[arg(short = 'M')]
    all_models: bool,
    /// Only these resources
    #[arg(value_name = "RESOURCE")]
    names: Vec<String>,
}

fn kind(resource: &Resource) -> &'static str {
    match resource.kind {
        Kind::Boolean => "Boolean",
        Kind::Number => "Numeric",
        Kind::String => "String",
    }
}

fn order(resource: &Resource) -> &'static str {
    match resource.better {
        Better::More => "Dec",
        Better::Less => "Inc",
        Better::Neither => "N/A",
    }
}

impl Arguments {
    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let snapshot = &cluster.snapshot()?;
        let wants_resources = self.resources || !self.names.is_empty();
        let wants_all = !(wants_resources || self.types || self.models || self.all_models);
        let mut sections = Vec::new();
        if wants_all || wants_resources {
            sections.push(self.resource_lines(snapshot)?);
        }
        if wants_all || self.types {
            let declared = snapshot.schema().about.types.iter().map(|name| name.as_str());
            sections.push(
                ["TYPE_NAME"]
                    .into_iter()
                    .chain(declared.chain(in_use(snapshot, builtin::TYPE).map(|(name, _)| name)).unique())
                    .map(String::from)
                    .collect(),
            );
        }
        if wants_all || self.models || self.all_models {
            sections.push(self.model_lines(snapshot));
        }
        Ok(sections.join(&String::new()).iter().try_for_each(|line| out.line(line.trim_end()))?)
    }

    fn resource_lines(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let schema = snapshot.schema();
        let named =
            self.names.iter().map(|name| schema.find(name).with_context(|| format!("{name}: no such resource")));
        let ids: Vec<ResourceId> =
            if self.names.is_empty() { schema.public().map(|(id, _)| id).collect() } else { named.try_collect()? };
        let yes = |holds| if holds { "Yes" } else { "No" };
        let long = |&id: &ResourceId| {
            let Resource { name, description, interval, dynamic, consumable, .. } = &schema[id];
            let (kind, order, builtin) = (kind(&schema[id]), order(&schema[id]), yes(id.is_builtin()));
            [
                format!("RESOURCE_NAME:  {name}"),
                format!("DESCRIPTION: {description}"),
                "TYPE    ORDER  INTERVAL  BUILTIN  DYNAMIC  CONSUMABLE".into(),
                format!(
                    "{kind:<7} {order:>5} {interval:>9} {builtin:>8} {:>8} {:>11}",
                    yes(*dynamic),
                    yes(*consumable)
                ),
            ]
        };
        if self.is_long {
            return Ok(ids.iter().map(long).collect_vec().join(&String::new()));
        }
        let width = if self.is_wide { ids.iter().map(|&id| schema[id].name.len()).fold(13, usize::max) } else { 13 };
        let row = |&id: &ResourceId| {
            format!(
                "{:<width$.width$} {:>7} {:>5}   {}",
                schema[id].name.as_str(),
                kind(&schema[id]),
                order(&schema[id]),
                schema[id].description
            )
        };
        Ok([format!("{:<width$}   TYPE   ORDER  DESCRIPTION", "RESOURCE_NAME")]
            .into_iter()
            .chain(ids.iter().map(row))
            .collect())
    }

    fn model_lines(&self, snapshot: &Snapshot) -> Vec<String> {
        let declared = &snapshot.schema().about.models;
        let used = in_use(snapshot, builtin::MODEL).map(|(name, host)| {
            let detected = || HostModel {
                name: name.into(),
                cpu_factor: snapshot.cells(builtin::CPUF)[host],
                architectures: Vec::new(),
            };
            declared.iter().find(|model| model.name == name).cloned().unwrap_or_else(detected)
        });
        let models =
            declared.iter().filter(|_| self.all_models).cloned().chain(used).unique_by(|model| model.name.clone());
        let rows = models.map(|model| {
            format!("{:<16} {:>9.2}      {}", model.name.as_str(), model.cpu_factor, model.architectures.join(" "))
        });
        ["MODEL_NAME      CPU_FACTOR      ARCHITECTURE".into()].into_iter().chain(rows).collect()
    }
}

/// Each value that a string has, and the first host that has it.
pub fn in_use(snapshot: &Snapshot, resource: ResourceId) -> impl Iterator<Item = (&str, usize)> {
    let values = snapshot
        .cells(resource)
        .iter()
        .enumerate()
        .filter_map(|(host, &cell)| Some((snapshot.strings.text(cell)?, host)));
    values.unique_by(|(name, _)| *name)
}
