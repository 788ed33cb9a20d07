//! One job at length, for the `-l` of `bjobs`, `bhist` and `bacct`. Lines are never wrapped, as under LSF's `-UF`.

use anyhow::Result;
use cli::{Output, long_time};
use itertools::Itertools;
use jobs::{Event, State};
use model::reason::Promised;

use super::{fields::megabytes, selection::Row};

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
    let slots = (request.slots.is_some() || submitted.slots > 1, format!(", {} Processors Requested", submitted.slots));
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
    let (is_history, by) = (style == Style::History, |user| format!("requested by user or administrator <{user}>"));
    Some(match event {
        Event::Dispatched(dispatch) => {
            let hosts = dispatch
                .hosts()
                .into_iter()
                .map(|(host, slots)| if slots == 1 { format!("<{host}>") } else { format!("<{slots}*{host}>") });
            format!("{} {}", if style == Style::Status { "Started on" } else { "Dispatched to" }, { hosts }.join(" "))
        }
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
        Event::Stopped(user) if is_history => format!("Suspension {}", by(user)),
        Event::Resumed(user) if is_history => format!("Resumption {}", by(user)),
        Event::Killed(kill) if is_history => format!("Signal <KILL> {}", by(&kill.by)),
        Event::Silent if is_history => "Unknown; unable to reach the execution host".into(),
        Event::Heard if is_history => "The execution host is heard from again".into(),
        _ => return None,
    })
}

pub fn print(row: &Row, style: Style, out: &mut Output) -> Result<()> {
    let (submitted, spec, dispatch) =
        (&row.submitted, &row.submitted.spec, row.job.dispatch().map(|(_, dispatch)| dispatch));
    let heading = labelled([
        ("Job Name", spec.name.as_ref().map(|_| row.name())),
        ("User", Some(submitted.user().into())),
        ("Project", Some(submitted.project().into())),
        ("Status", Some(row.job.word().into())),
        ("Queue", Some(submitted.queue().into())),
        ("Command", Some(submitted.command().into())),
    ]);
    let mut lines = vec![String::new(), format!("Job <{}>{heading}", row.id), submission(row)];
    lines.extend(
        row.job
            .events()
            .iter()
            .filter_map(|(at, event)| Some(format!("{}: {};", long_time(*at), happening(row, event, style)?))),
    );
    let mut section = |title: &str, items: Vec<String>| {
        lines.extend((!items.is_empty()).then(|| [String::new(), format!(" {title}:")]).into_iter().flatten());
        lines.extend(items.into_iter().map(|item| format!(" {item}")));
    };
    section("PENDING REASONS", row.live.reasons.iter().map(|line| format!("{line};")).collect());
    section(
        "SUSPENDING REASONS",
        row.job
            .stopped_by()
            .filter(|_| row.job.state() == State::Suspended)
            .map(|user| format!("Job was suspended by <{user}> while running;"))
            .into_iter()
            .collect(),
    );
    let expected = |promised: Promised| promised.in_words(|time| format!("by {}", long_time(1000 * time as i64))) + ";";
    section("RESERVATION", row.live.promised.map(expected).into_iter().collect());
    let run_limit = spec.request.run_limit.map(|limit| format!("RUNLIMIT {:.1} min", f64::from(limit) / 60.0));
    section(
        "LIMITS",
        run_limit.into_iter().chain(spec.memory_limit.map(|limit| format!("MEMLIMIT {}", megabytes(limit)))).collect(),
    );
    let amount = |(resource, amount): &(model::Text, f64)| match ["mem", "swp", "tmp"].contains(&resource.as_str()) {
        true => format!("{resource} {}", megabytes(*amount)),
        false => format!("{resource} {amount}"),
    };
    section("RESERVED IN ALL", dispatch.iter().flat_map(|dispatch| &dispatch.reserved).map(amount).collect());
    section("SHAPE", dispatch.and_then(|dispatch| dispatch.shape.clone()).into_iter().collect());
    let used = |usage: jobs::Usage| {
        format!("MAX MEM: {}; CPU: {:.1} seconds;", megabytes(usage.most_megabytes), usage.cpu_seconds)
    };
    section("USAGE", row.usage().map(used).into_iter().collect());
    let effective = dispatch.map_or("-", |dispatch| &dispatch.requirement);
    section(
        "RESOURCE REQUIREMENT DETAILS",
        vec![format!("Combined: {}", submitted.combined), format!("Effective: {effective}")],
    );
    Ok(lines.iter().try_for_each(|line| out.line(line))?)
}

/// The rule between two jobs.
pub fn separate(is_first: &mut bool, out: &mut Output) -> Result<()> {
    if std::mem::take(is_first) { Ok(()) } else { Ok(out.line("-".repeat(78))?) }
}
