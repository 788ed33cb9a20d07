//! One job at length, for the `-l` of `bjobs`, `bhist` and `bacct`. Lines are never wrapped, as under LSF's `-UF`.

use anyhow::Result;
use cli::{Output, long_time};
use itertools::Itertools;
use jobs::{Event, HistoryEntry, State, Suspension};
use model::reason::Promised;

use super::{fields::megabytes, row::Row};

/// Whose `-l` it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Status,
    History,
    Accounting,
}

fn labelled<const N: usize>(items: [(&str, Option<String>); N]) -> String {
    items.into_iter().filter_map(|(label, value)| Some(format!(", {label} <{}>", value?))).collect()
}

fn submission(Row { submitted, .. }: &Row) -> String {
    let (spec, request) = (&submitted.spec, &submitted.spec.request);
    let flags = [(spec.is_held, ", with hold".into()), (request.is_exclusive, ", Exclusive Execution".into())];
    let slots = (
        request.slots.is_some() || submitted.effective.slots > 1,
        format!(", {} Processors Requested", submitted.effective.slots),
    );
    let file = |redirect: &Option<jobs::Redirect>| redirect.as_ref().map(|redirect| redirect.path.clone());
    let hosts = request.hosts.as_ref().map(|hosts| {
        hosts.0.iter().map(|item| format!("{}{}", if item.is_excluded { "~" } else { "" }, item.name)).join(" ")
    });
    let paths = labelled([
        ("to Queue", Some(submitted.queue().into())),
        ("CWD", Some(submitted.folder.clone())),
        ("Specified CWD", spec.folder.clone()),
        ("Input File", spec.input.clone()),
        ("Output File", file(&spec.output)),
        ("Error File", file(&spec.errors)),
    ]);
    let wishes = labelled([
        ("Requested Resources", Some(request.requirements.join(" ")).filter(|typed| !typed.is_empty())),
        ("Specified Hosts", hosts),
        ("Dependency Condition", spec.dependency.clone()),
    ]);
    let flags: String =
        flags.into_iter().chain([slots]).filter(|(is_set, _)| *is_set).map(|(_, text): (_, String)| text).collect();
    format!("{}: Submitted from host <{}>{paths}{flags}{wishes};", long_time(submitted.at), submitted.host)
}

fn happening(row: &Row, event: &Event, style: Style) -> Option<String> {
    let is_history = style == Style::History;
    let by = |user| format!("requested by user or administrator <{user}>");
    Some(match event {
        Event::Dispatched(dispatch) => {
            let is_current = row.job.dispatch().is_some_and(|current| current.stamp == dispatch.stamp);
            let verb = if style == Style::Status && is_current { "Started on" } else { "Dispatched to" };
            let mut hosts = dispatch.allocation.task_hosts().map(|part| match part.tasks {
                1 => format!("<{}>", part.host),
                tasks => format!("<{tasks}*{}>", part.host),
            });
            format!("{verb} {}", hosts.join(" "))
        }
        Event::NotStarted(failure) => format!("Could not start there: {failure}"),
        Event::Ended(ending) => {
            let (is_done, reason) = (row.job.state() == State::Done, row.job.exit_reason(row.submitted.user()));
            let outcome = if is_done { "Done successfully".into() } else { ending.to_string() };
            let completed = format!(
                "Completed <{}>{}",
                if is_done { "done" } else { "exit" },
                reason.map_or(String::new(), |reason| format!("; {reason}"))
            );
            format!("{outcome}. The CPU time used is {:.1} seconds. {completed}", ending.usage.cpu_seconds)
        }
        Event::Suspended { by: Some(user), .. } if is_history => format!("Suspension {}", by(user)),
        Event::Suspended { by: None, .. } => "Held, since the job store was restored from an older copy".into(),
        Event::Resumed { by: user, .. } if is_history => format!("Resumption {}", by(user)),
        Event::Killed(kill) if is_history => format!("Signal <KILL> {}", by(&kill.by)),
        Event::HostLost if is_history => "Unknown; unable to reach the execution host".into(),
        Event::HostBack if is_history => "The execution host is heard from again".into(),
        _ => return None,
    })
}

pub fn print(row: &Row, style: Style, out: &mut Output) -> Result<()> {
    let submitted = &row.submitted;
    let heading = labelled([
        ("Job Name", submitted.spec.name.as_ref().map(|_| row.name())),
        ("User", Some(submitted.user().into())),
        ("Project", Some(submitted.project().into())),
        ("Status", Some(row.job.word().into())),
        ("Queue", Some(submitted.queue().into())),
        ("Command", Some(submitted.command().into())),
    ]);
    let mut lines = vec![String::new(), format!("Job <{}>{heading}", row.id), submission(row)];
    for HistoryEntry { at, event } in row.job.history() {
        if let Some(words) = happening(row, event, style) {
            lines.push(format!("{}: {words};", long_time(*at)));
        }
    }
    for (title, items) in sections(row) {
        if !items.is_empty() {
            lines.extend([String::new(), format!(" {title}:")]);
            lines.extend(items.into_iter().map(|item| format!(" {item}")));
        }
    }
    Ok(lines.iter().try_for_each(|line| out.line(line))?)
}

/// Each section's title and lines. One with no lines is left out.
fn sections(row: &Row) -> [(&'static str, Vec<String>); 9] {
    let effective = &row.submitted.effective;
    let dispatch = row.job.dispatch();
    let suspension =
        |cause: &Suspension| Some(format!("Job was suspended by <{}> while running;", row.job.suspended_by(*cause)?));
    let suspensions = if row.job.state() == State::Suspended { row.job.suspensions() } else { &[] };
    let expected = |promised: Promised| promised.in_words(|time| format!("by {}", long_time(1000 * time as i64))) + ";";
    let run_limit = row.run_limit().map(|limit| format!("RUNLIMIT {:.1} min", f64::from(limit) / 60.0));
    let memory_limit = effective.memory_limit.map(|limit| format!("MEMLIMIT {}", megabytes(limit.megabytes())));
    let amount = |(resource, amount): (&model::Text, f64)| match resource.as_str() {
        "mem" | "swp" | "tmp" => format!("{resource} {}", megabytes(amount)),
        _ => format!("{resource} {amount}"),
    };
    let used = |usage: jobs::Usage| {
        format!("MAX MEM: {}; CPU: {:.1} seconds;", megabytes(usage.peak_megabytes), usage.cpu_seconds)
    };
    let leftovers = row.job.ending().and_then(|ending| ending.leftovers_in_words());
    let requirements = vec![
        format!("Combined: {}", effective.requirement),
        format!("Effective: {}", dispatch.map_or("-", |dispatch| &dispatch.requirement)),
    ];
    [
        ("PENDING REASONS", row.live.reasons.iter().map(|line| format!("{line};")).collect()),
        ("SUSPENDING REASONS", suspensions.iter().filter_map(suspension).collect()),
        ("LEFTOVER PROCESSES", Vec::from_iter(leftovers.map(|sentence| sentence + ";"))),
        ("RESERVATION", Vec::from_iter(row.live.promised.map(expected))),
        ("LIMITS", run_limit.into_iter().chain(memory_limit).collect()),
        ("RESERVED IN ALL", dispatch.iter().flat_map(|dispatch| dispatch.allocation.totals()).map(amount).collect()),
        ("SHAPE", Vec::from_iter(dispatch.and_then(|dispatch| dispatch.shape.clone()))),
        ("USAGE", Vec::from_iter(row.usage().map(used))),
        ("RESOURCE REQUIREMENT DETAILS", requirements),
    ]
}

/// The rule between two jobs.
pub fn separate(is_first: &mut bool, out: &mut Output) -> Result<()> {
    if std::mem::take(is_first) { Ok(()) } else { Ok(out.line("-".repeat(78))?) }
}
