//! `badmin perfmon view` and `showstatus`

use std::io::Write;

use anyhow::Result;
use board::{Board, HostStatus, Metric};
use cli::{Align::*, Cluster, Output, Table};
use itertools::Itertools;
use model::builtin::*;
use serde_json::json;

pub fn view(
    Board { metrics, started, open_files: used, max_open_files: most, .. }: &Board,
    is_json: bool,
    out: &mut Output,
) -> Result<()> {
    let (since, free) = (cli::long_time(*started), most.saturating_sub(*used));
    if is_json {
        let record = |Metric { name, current, most, least, mean, total }: &Metric| json!({"name": name, "current": current, "max": most, "min": least, "avg": mean, "total": total.unwrap_or(0.0)});
        let files = json!({"name": "mbatchd file descriptor usage", "free": free, "used": used, "total": most});
        let document = json!({"starttime": since, "period": Metric::PERIOD_SECONDS, "record": metrics.iter().map(record).collect_vec(), "fd": files});
        return Ok(writeln!(out.stream, "{document:#}")?);
    }
    out.line(format_args!("Performance monitor start time: {since}"))?;
    out.line(format_args!("Sample period: {} Seconds", Metric::PERIOD_SECONDS))?;
    let mut table = Table::new(
        [("Metrics", Left)].into_iter().chain(["Last", "Max", "Min", "Avg", "Total"].map(|heading| (heading, Right))),
    );
    for Metric { name, current, most, least, mean, total } in metrics {
        let number = |value: Option<f64>| value.map_or("-".into(), |value| ((value * 1e6).round() / 1e6).to_string());
        table.row(
            [name.clone()]
                .into_iter()
                .chain([Some(*current), Some(*most), Some(*least), Some(*mean), *total].map(number)),
        );
    }
    out.table(&table)?;
    Ok(out.line(format_args!("File descriptors: {used} used, {free} free"))?)
}

/// Exporters find these numbers by counting words.
pub fn status(cluster: &Cluster, out: &mut Output) -> Result<()> {
    let (Board { hosts, jobs, totals, users, user_groups, pid, started, .. }, snapshot) =
        (cluster.board()?, &cluster.snapshot()?);
    let sum = |is_server: bool, resource: Option<model::ResourceId>| {
        let (mut up, mut all) = (0.0, 0.0);
        for host in snapshot.hosts().filter(|&host| snapshot.value(host, SERVER).is_defined() == is_server) {
            let amount = resource.map_or(1.0, |id| snapshot.value(host, id).number().unwrap_or(0.0));
            all += amount;
            up += if snapshot.value(host, STATUS).text() == Some("unavail") { 0.0 } else { amount };
        }
        format!("{up}/{all}")
    };
    let with = |status| hosts.iter().filter(|host| host.status == status).count();
    let [ok, unreachable, unavailable] = [HostStatus::Ok, HostStatus::Unreachable, HostStatus::Unavailable].map(with);
    let lines = [
        ("Loadstone scheduler runtime information", String::new()),
        ("  Available local hosts (current/all):", String::new()),
        ("    Clients:", sum(false, None)),
        ("    Servers:", sum(true, None)),
        ("    CPUs:", sum(true, Some(NPROCS))),
        ("    Cores:", sum(true, Some(NCPUS))),
        ("    Slots:", sum(true, Some(MAXSLOTS))),
        ("  Number of servers:", hosts.len().to_string()),
        ("    Ok:", ok.to_string()),
        ("    Closed:", (hosts.len() - ok - unreachable - unavailable).to_string()),
        ("    Unreachable:", unreachable.to_string()),
        ("    Unavailable:", unavailable.to_string()),
        ("  Number of jobs:", (jobs.all() + totals.completed).to_string()),
        ("    Running:", jobs.running.to_string()),
        ("    Suspended:", jobs.suspended.to_string()),
        ("    Pending:", jobs.pending.to_string()),
        ("    Finished:", totals.completed.to_string()),
        ("  Number of users:", users.to_string()),
        ("  Number of user groups:", user_groups.to_string()),
        ("  Number of active users:", users.to_string()),
        ("  Scheduler started:", cli::long_time(started)),
        ("  Scheduler PID:", pid.to_string()),
    ];
    Ok(lines.iter().try_for_each(|(label, value)| out.line(format!("{label:<28}{value}").trim_end()))?)
}
