//! The job report, which stands around a job's output in its `-o` file.

use std::path::Path;

use cli::{long_time, now_millis, printable};
use itertools::Itertools;
use jobs::{Ending, protocol::Launch};
use model::JobId;

pub fn opening(id: JobId, launch: &Launch, folder: &Path) -> String {
    let job = &launch.submitted;
    let hosts = launch.allocation.task_hosts().map(|part| format!("<{}*{}>", part.tasks, part.host)).join(" ");
    let lines = [
        format!("Sender: Loadstone <{}>", launch.allocation.first_host()),
        format!("Subject: Job {id}: <{:.200}>", job.name()),
        String::new(),
        format!("Job <{id}> was submitted from host <{}> by user <{}> at {}", job.host, job.user(), long_time(job.at)),
        format!("Job was executed on host(s) {hosts}, in queue <{}>, at {}", job.queue(), long_time(now_millis())),
        format!("<{}> was used as the working directory.", folder.display()),
        String::new(),
        "The output (if any) follows:".into(),
        String::new(),
    ];
    lines.iter().map(|line| printable(line) + "\n").join("")
}

pub fn closing(ending: &Ending) -> String {
    let outcome = if ending.is_success() { "Successfully completed".into() } else { ending.to_string() };
    // Only the scheduler knows who has killed a job.
    let reason = ending.reason(true).filter(|_| ending.cause != Some(jobs::Cause::Killed));
    let leftovers = ending.leftovers_in_words().map(|sentence| format!("\n{}.", printable(&sentence)));
    let lines = [
        "-".repeat(60),
        format!("{}{outcome}.{}", reason.map_or(String::new(), |reason| reason + ".\n"), leftovers.unwrap_or_default()),
        "\nResource usage summary:\n".into(),
        format!("    CPU time :   {:.2} sec.", ending.usage.cpu_seconds),
        format!("    Max Memory : {:.0} MB", ending.usage.peak_megabytes),
        format!("    Run time :   {} sec.", ending.usage.run_seconds.floor()),
    ];
    format!("\n{}\n\n", lines.join("\n"))
}
