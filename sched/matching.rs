//! `sched match`

use std::{borrow::Cow, cell::OnceCell, io::Write, path::PathBuf, time::Instant};

use anyhow::Result;
use cli::{Cluster, Output, Reported};
use formats::TextFile;
use matcher::{BucketId, Buckets, Matcher, Matches, Options};
use model::{Snapshot, Text};
use resreq::order::Order;
use serde_json::json;
use workers::Workers;

use crate::{cycle_stats::CycleStats, trial::Trial};

/// Hosts beyond this many per requirement are found while printing, so that memory does not grow with `--top`.
const LONGEST_HEAD: usize = 64;
/// The lines that are held as trees at once.
const LINES_PER_ROUND: usize = 512;

#[derive(clap::Args)]
pub struct Arguments {
    /// One requirement a line; `-` is standard input
    file: PathBuf,
    /// How many of the best hosts to list, or `all`
    #[arg(long, value_name = "K", default_value = "16", value_parser = top)]
    top: usize,
    #[command(flatten)]
    trial: Trial,
    /// Drop every order key after one whose values are nearly all different
    #[arg(long)]
    order_cutoff: bool,
    /// Print each phase's time and the shared patterns on standard error
    #[arg(long)]
    stats: bool,
}

fn top(text: &str) -> Result<usize, &'static str> {
    if text == "all" { Ok(usize::MAX) } else { text.parse().map_err(|_| "give a whole number, or `all`") }
}

/// One line of the file, or one part of a compound or alternative requirement.
struct Request {
    line: usize,
    part: Option<usize>,
    bucket: Result<BucketId, String>,
}

pub fn run(cluster: &Cluster, arguments: &Arguments, out: &mut Output) -> Result<()> {
    let file = TextFile::read(&arguments.file)?;
    let lines: Vec<_> = file.entries().collect();
    let mut tables = cluster.tables()?;
    let workers = arguments.trial.workers(tables.snapshot().host_count(), lines.len())?;
    let mut stats = CycleStats::new(workers.threads());

    let (requests, matcher) = workers.run(|| -> Result<_> {
        let (mut requests, mut matcher) =
            stats.reading(|| prepare(cluster, arguments, &lines, tables.snapshot(), &workers))?;
        for _ in 0..arguments.trial.repeat.get() {
            let start = Instant::now();
            if !matcher.fits(tables.refresh_roster()?) {
                (requests, matcher) = prepare(cluster, arguments, &lines, tables.snapshot(), &workers)?;
            }
            let snapshot = tables.refresh_load(matcher.load_resources(), &workers)?;
            let copied = Instant::now();
            stats.add(start, copied, matcher.cycle(snapshot, &workers));
        }
        Ok((requests, matcher))
    })?;

    print(&requests, matcher.matches(), tables.snapshot(), arguments.top, out)?;
    if arguments.stats {
        out.stream.flush()?;
        stats.print(matcher.matches(), tables.snapshot().host_count(), out.is_json)?;
    }
    // The process is about to end, and freeing all this piece by piece would only delay that.
    std::mem::forget((matcher, tables));
    if requests.iter().all(|request| request.bucket.is_ok()) { Ok(()) } else { Err(Reported.into()) }
}

fn prepare(
    cluster: &Cluster,
    arguments: &Arguments,
    lines: &[(usize, Cow<str>)],
    snapshot: &Snapshot,
    workers: &Workers,
) -> Result<(Vec<Request>, Matcher)> {
    let context = cluster.context(snapshot, arguments.trial.from.as_deref())?;
    let (mut buckets, standard_order) =
        (Buckets::new(snapshot.roster.schema.clone(), cluster.units), Order::standard());
    let mut requests = Vec::with_capacity(lines.len());
    for lines in lines.chunks(LINES_PER_ROUND) {
        for (&(line, _), read) in lines.iter().zip(workers.map(lines, |(_, text)| resreq::read(text, &context))) {
            match read {
                Err(diagnostic) => requests.push(Request { line, part: None, bucket: Err(diagnostic.to_string()) }),
                Ok(mut requirement) => {
                    let mut parts = (!requirement.is_simple()).then_some(1..);
                    requirement.for_each_part(|part| {
                        let bucket = buckets.add(part.select.take(), part.order.as_ref().unwrap_or(&standard_order));
                        requests.push(Request {
                            line,
                            part: parts.as_mut().and_then(Iterator::next),
                            bucket: bucket.map_err(|error| error.to_string()),
                        });
                    });
                }
            }
        }
    }
    let options =
        Options { head: arguments.top.min(LONGEST_HEAD), order_cutoff: arguments.order_cutoff, ..Options::default() };
    Ok((requests, Matcher::new(buckets, options)))
}

/// Prints each answer as it is found: a table that had to be measured first could take gigabytes.
fn print(requests: &[Request], matches: Matches, snapshot: &Snapshot, top: usize, out: &mut Output) -> Result<()> {
    let (is_json, stream) = (out.is_json, &mut out.stream);
    if !is_json {
        writeln!(stream, "   LINE    COUNT  HOSTS")?;
    }
    // Names are nearly all of the output, so each is quoted once, with the separator that goes before it.
    let quote = |host| {
        if is_json { format!(",{}", json!(snapshot.name(host).as_str())) } else { format!(" {}", snapshot.name(host)) }
    };
    let quoted = vec![OnceCell::<Text>::new(); snapshot.host_count()];
    for Request { line, part, bucket } in requests {
        match (is_json, part) {
            (true, None) => write!(stream, r#"{{"line":{line},"#)?,
            (true, Some(part)) => write!(stream, r#"{{"line":{line},"part":{part},"#)?,
            (false, None) => write!(stream, "{line:>7}")?,
            (false, Some(part)) => write!(stream, "{:>7}", format!("{line}.{part}"))?,
        }
        match (is_json, bucket) {
            (true, Err(error)) => writeln!(stream, r#""error":{}}}"#, json!(error))?,
            (false, Err(error)) => writeln!(stream, "        -  error: {error}")?,
            (true, Ok(bucket)) => write!(stream, r#""count":{},"hosts":["#, matches.count(*bucket))?,
            (false, Ok(bucket)) => write!(stream, "{:>9}  ", matches.count(*bucket))?,
        }
        let Ok(bucket) = bucket else { continue };
        let hosts = if top == usize::MAX { matches.hosts(*bucket).all_at_once() } else { matches.hosts(*bucket) };
        for (index, host) in hosts.take(top).enumerate() {
            let name = quoted[host.index()].get_or_init(|| quote(host).into());
            stream.write_all(&name.as_bytes()[usize::from(index == 0)..])?;
        }
        stream.write_all(if is_json { b"]}\n" } else { b"\n" })?;
    }
    Ok(())
}
