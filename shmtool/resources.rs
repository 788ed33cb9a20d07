//! `shmtool resources`

use anyhow::Result;
use cli::{Align::*, Output, Table};
use model::Snapshot;

pub fn run(snapshot: &Snapshot, out: &mut Output) -> Result<()> {
    let mut table = Table::new([("RESOURCE", Left), ("KIND", Left), ("HOSTS", Right), ("DESCRIPTION", Left)]);
    for (id, resource) in snapshot.schema().public() {
        let (hosts, mut record) = (snapshot.count_defined(id), cli::resource_json(resource));
        record["hosts"] = hosts.into();
        record["description"] = resource.description.as_str().into();
        out.record(
            &mut table,
            &record,
            [&resource.name, &cli::kind_in_words(resource), &hosts, &resource.description],
        )?;
    }
    Ok(out.table(&table)?)
}
