//! `shmtool patterns`, `buckets` and `cycle`: the scheduler's last whole cycle.

use anyhow::Result;
use board::{Bucket, Cycle, Pattern};
use cli::{Align::*, Output, Table, plural};
use serde_json::json;

pub fn patterns(cycle: &Cycle, out: &mut Output) -> Result<()> {
    let mut table = Table::new([("USES", Right), ("HOSTS", Right), ("PATTERN", Left)]);
    for record @ Pattern { pattern, hosts, uses } in &cycle.patterns {
        out.record(&mut table, record, [uses, hosts, pattern])?;
    }
    Ok(out.table(&table)?)
}

pub fn buckets(cycle: &Cycle, out: &mut Output) -> Result<()> {
    let mut table = Table::new([
        ("WAITING", Right),
        ("HOSTS", Right),
        ("SLOTS", Right),
        ("USER", Left),
        ("QUEUE", Left),
        ("REQUIREMENT", Left),
    ]);
    for record @ Bucket { user, queue, slots, waiting, hosts, requirement } in &cycle.buckets {
        out.record(
            &mut table,
            record,
            [waiting, &hosts.map_or("-".into(), |hosts| hosts.to_string()), slots, user, queue, requirement],
        )?;
    }
    Ok(out.table(&table)?)
}

pub fn cycle(
    Cycle { at, hosts, started, milliseconds, phases, patterns, buckets }: &Cycle,
    out: &mut Output,
) -> Result<()> {
    let age = (cli::now_millis() - at) as f64 / 1e3;
    let record = json!({
        "age_seconds": age, "hosts": hosts, "buckets": buckets.len(), "patterns": patterns.len(), "started": started,
        "cycle_ms": milliseconds, "phases_ms": phases.iter().map(|(name, time)| (name.to_string(), json!(time))).collect::<serde_json::Map<_, _>>(),
    });
    let [hosts, buckets, patterns, started] =
        [(*hosts, "host"), (buckets.len(), "bucket"), (patterns.len(), "shared pattern"), (*started, "job")]
            .map(|(count, noun)| plural(count, noun));
    out.either(
        &record,
        format!("{age:.1} s ago: {hosts}, {buckets}, {patterns}; {started} started in {milliseconds:.3} ms"),
    )?;
    let mut table = Table::new([("PHASE", Left), ("THREAD_MS", Right)]);
    phases.iter().for_each(|(name, time)| table.row([name.as_str(), &format!("{time:.3}")]));
    Ok(out.table(&table)?)
}
