use std::{io, io::Write, process::ExitCode};

use crate::printable;

/// A failure whose cause the command has already printed.
#[derive(Debug, thiserror::Error)]
#[error("see above")]
pub struct Reported;

/// Options that do not go together, or a value that one does not take.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongCall(pub &'static str);

/// Prints a command's error, if it has one, and gives its exit status. A closed pipe ends it quietly.
pub fn finish(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    // There is nowhere to report that standard error is closed.
    let _ = match error.downcast_ref::<resreq::Diagnostic>() {
        _ if error.is::<Reported>() => Ok(()),
        Some(diagnostic) => writeln!(io::stderr(), "{}", diagnostic.as_error()),
        None => writeln!(io::stderr(), "error: {}", printable(&format!("{error:#}"))),
    };
    if error.is::<WrongCall>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}

/// Sends a daemon's log to standard error.
pub fn start_log() {
    tracing_subscriber::fmt()
        .with_ansi(false)
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
}
