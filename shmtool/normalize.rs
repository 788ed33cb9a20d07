//! `shmtool normalize`

use std::io::Write;

use anyhow::Result;
use cli::{Cluster, Output, Reported};
use model::Snapshot;
use resreq::{Context, Diagnostic, Requirement};
use serde_json::json;

#[derive(clap::Args)]
pub struct Arguments {
    /// The strings, merged as those of several -R options are; put `--` before one that starts with a hyphen
    #[arg(required = true, value_name = "RESREQ")]
    requirements: Vec<String>,
    /// The submitting host: gives `local` its value, and adds LSF's default `type == local`
    #[arg(long, value_name = "HOST")]
    from: Option<String>,
    /// Merge in this queue's requirement
    #[arg(short = 'q', value_name = "QUEUE")]
    queue: Option<String>,
    /// Treat warnings as errors
    #[arg(long)]
    strict: bool,
}

pub fn run(cluster: &Cluster, arguments: &Arguments, out: &mut Output) -> Result<()> {
    let hostless = || Ok(Snapshot::of(cluster.schema()?, Vec::new()));
    let snapshot = match if arguments.from.is_some() { cluster.snapshot() } else { hostless() } {
        Err(error) if arguments.from.is_none() && matches!(error.downcast_ref(), Some(table::Error::NoTables(_))) => {
            None
        }
        taken => Some(taken?),
    };
    let context = match &snapshot {
        Some(snapshot) => cluster.context(snapshot, arguments.from.as_deref())?,
        None => Context { units: cluster.units, ..Context::default() },
    };
    let (requirement, warnings) = match &arguments.queue {
        Some(queue) => {
            let rules = match &snapshot {
                Some(snapshot) => cluster.standing(snapshot)?.rules,
                None => cluster.rules(None)?.0,
            };
            rules.combine(&arguments.requirements, queue, context.submitter.as_ref()).map_err(cli::refused)?
        }
        None => resreq::read_all(&arguments.requirements, &context)?,
    };
    report(&warnings, arguments.strict)?;
    Ok(out.either(&json!({"resreq": requirement.to_string()}), &requirement)?)
}

/// Reads requirements from the command line, and prints any warnings.
pub fn read(texts: &[String], context: &Context) -> Result<Requirement> {
    let (requirement, warnings) = resreq::read_all(texts, context)?;
    report(&warnings, false).map(|()| requirement)
}

/// Prints warnings, which fail the command if it `is_strict`.
pub fn report(warnings: &[Diagnostic], is_strict: bool) -> Result<()> {
    let render = if is_strict { Diagnostic::as_error } else { Diagnostic::as_warning };
    warnings.iter().try_for_each(|warning| writeln!(std::io::stderr(), "{}", render(warning)))?;
    if is_strict && !warnings.is_empty() { Err(Reported.into()) } else { Ok(()) }
}
