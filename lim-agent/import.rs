//! `lim-agent import`

use std::{path::PathBuf, sync::Arc};

use anyhow::{Error, Result};
use cli::{Align::Left, Cluster, Output, Table, plural};
use formats::{TextFile, config::Farm, inventory};
use itertools::Itertools;
use model::Resource;
use serde_json::json;

#[derive(clap::Args)]
pub struct Arguments {
    /// The files, joined by host name; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The column of host names in a CSV file [default: `host` or the like, else the first]
    #[arg(long, value_name = "HEADER")]
    host_column: Option<String>,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

pub fn run(cluster: &Cluster, arguments: &Arguments) -> Result<()> {
    let files: Vec<_> = arguments.files.iter().map(|path| TextFile::read(path)).try_collect()?;
    let inventory::Inventory { mut schema, mut hosts, columns, partial_hosts } =
        inventory::read(&files, cluster.declared(), arguments.host_column.as_deref())?;
    drop(files);
    // A site's own configuration may hold what is not supported, and that must not keep it from trying its hosts.
    match cluster.site.as_ref().map(Farm::read) {
        Some(Ok(farm)) => farm.map_resources(&mut schema, &mut hosts).map_err(Error::msg)?,
        Some(Err(fault)) => cli::warn(format!("any ResourceMap is left out: {fault}")),
        None => {}
    }
    let (schema, host_count) = (Arc::new(schema), hosts.len());
    table::import(&cluster.names, schema.clone(), hosts)?;

    Output::with(arguments.json, |out| {
        let mut table = Table::new([("COLUMN", Left), ("KIND", Left)]);
        for resource in columns.iter().map(|&id| &schema[id]) {
            out.record(&mut table, &cli::resource_json(resource), [&resource.name, &cli::kind_in_words(resource)])?;
        }
        out.table(&table)?;
        if partial_hosts > 0 && !out.is_json {
            out.line(format!(
                "Some file lacks {}; check that all spell host names alike.",
                plural(partial_hosts, "host")
            ))?;
        }
        let booleans = schema.site_resources().iter().filter(|resource| Resource::is_feature(resource)).count();
        let name = cluster.names.cluster();
        let summary =
            format!("Imported {} and {} into cluster {name}.", plural(host_count, "host"), plural(booleans, "Boolean"));
        Ok(out.either(
            &json!({"cluster": name, "hosts": host_count, "partial_hosts": partial_hosts, "booleans": booleans}),
            summary,
        )?)
    })
}
