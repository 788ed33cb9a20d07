//! The protocol between agents, and between commands and their local agent.
//!
//! An agent knows nothing of the schema: it sends names and text, and the master gives them meaning. So a
//! reconfiguration needs no agreement between them, and either can restart at any time. What seldom changes is sent
//! only when it does, which leaves a usual report at a clock and eleven numbers. Wire types stop at this crate.

mod authority;
mod connections;
mod conversation;
mod delay;
pub mod frames;
mod link;
mod local;
mod master;
mod report;
mod server;
mod snapshot;
mod tls;
mod tunnel;
mod wire;

pub use authority::{Authority, Enrolment, Fingerprint, Register};
pub use link::{Link, Target};
pub use local::{LocalAgent, Reread, accept, asynchronous, fetch_snapshot, request_reconfiguration, serve_local};
pub use master::{Master, Notice, Outbox, Peer, RemoteAgent, Session};
pub use report::{Assignment, Description, Externals, INTERVALS, Report};
pub use server::{listen, serve};
pub use snapshot::{Encoded, SnapshotSource};
pub use tls::{ClientIdentity, MasterIdentity};
pub use tunnel::MOST_STREAMS;

/// What went wrong, in words for a log or a user.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    /// An error with its causes, the innermost of which is usually the one that tells.
    fn of(error: impl std::error::Error) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Error(causes.last().map_or_else(|| error.to_string(), ToString::to_string))
    }

    fn at<E: std::fmt::Display>(path: &std::path::Path) -> impl FnOnce(E) -> Self {
        move |cause| Error(format!("{}: {cause}", path.display()))
    }
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        if std::error::Error::source(&status).is_some() { Error::of(status) } else { Error(status.message().into()) }
    }
}
