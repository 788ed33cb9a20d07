//! `shmtool segments`, `check` and `remove`: the tables as files.

use anyhow::Result;
use cli::{Align::*, Cluster, Output, Table, plural};
use itertools::Itertools;
use serde_json::json;

pub fn list(cluster: &Cluster, out: &mut Output) -> Result<()> {
    let table::Survey { segments, writers } = table::survey(&cluster.names)?;
    let headings = [
        ("SEGMENT", Left),
        ("BYTES", Right),
        ("LAYOUT", Right),
        ("UID", Right),
        ("LOCK_HOLDER", Right),
        ("WRITERS", Left),
    ];
    let (mut table, pids) =
        (Table::new(headings), if writers.is_empty() { "-".into() } else { writers.iter().join(" ") });
    let or_dash = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
    for table::SegmentInfo { path, role, owner, bytes, version, lock_holder } in segments {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let record = json!({
            "name": name, "path": path, "role": role, "bytes": bytes, "layout_version": version, "uid": owner,
            "writers": writers, "lock_holder": lock_holder,
        });
        out.record(
            &mut table,
            &record,
            [&path.display(), &bytes, &or_dash(version), &owner, &or_dash(lock_holder.map(u64::from)), &pids],
        )?;
    }
    Ok(out.table(&table)?)
}

pub fn check(cluster: &Cluster, out: &mut Output) -> Result<()> {
    let (name, hosts) = (cluster.names.cluster(), table::check(&cluster.names)?);
    let text = format!("The tables of cluster {name} are sound, and hold {}.", plural(hosts, "host"));
    Ok(out.either(&json!({"cluster": name, "ok": true, "hosts": hosts}), text)?)
}

pub fn remove(cluster: &Cluster, out: &mut Output) -> Result<()> {
    let (name, files) = (cluster.names.cluster(), table::remove(&cluster.names)?);
    let text = format!("Removed {} of cluster {name}.", plural(files, "file"));
    Ok(out.either(&json!({"cluster": name, "removed": files}), text)?)
}
