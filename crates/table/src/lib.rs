//! The host tables in shared memory: their layout, [`Writer`] and [`Reader`].
//!
//! Readers map the tables read-only, so they cannot lock, and a writer can be killed at any instruction. Every change
//! is therefore prepared where nobody looks and made visible by one store. Rows have two buffers and a version. The
//! name index and the strings only ever grow. Whatever does not fit that pattern (growth, compaction, a new schema,
//! an import) builds a new generation of segments and publishes it with one rename. Nothing is ever half done, so
//! there is nothing to repair.

mod check;
mod clock;
mod directory;
mod edit;
mod generation;
mod layout;
mod load;
mod reader;
mod row;
mod strings;
mod writer;

use std::path::PathBuf;

pub use check::check;
pub use clock::Moment;
pub use directory::{SegmentInfo, Survey, import, remove, survey, writers};
pub use generation::Member;
pub use layout::{LAYOUT_VERSION, Origin};
pub use load::Load;
use model::HostName;
pub use reader::{MISSED_REPORTS, Reader, schema};
pub use writer::Writer;

/// What can go wrong with the tables.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nobody has published any.
    #[error("cluster `{0}` has no tables: start `lim-agent run`, or load an inventory with `lim-agent import`")]
    NoTables(String),
    /// The only ones under this name could be forged.
    #[error(
        "the tables of cluster `{0}` belong to uid {1}, which is not trusted: only root, you and the owner of \
         $LSF_ENVDIR are"
    )]
    Stranger(String, u32),
    /// The file is something else.
    #[error("{0} is not a Loadstone segment; {REBUILD}")]
    Foreign(PathBuf),
    /// Another release wrote it.
    #[error("{0} has layout version {1}, and this program reads version {LAYOUT_VERSION}; {REBUILD}")]
    Version(PathBuf, u64),
    /// Its contents contradict each other.
    #[error("{0} is damaged: {1}; {REBUILD}")]
    Damaged(PathBuf, String),
    /// They are in use.
    #[error("cluster `{0}` is live: process {1} writes its tables; stop it, or choose another --cluster")]
    Live(String, u32),
    /// An agent was started on an import.
    #[error("cluster `{0}` holds an import: delete it with `shmtool remove`, or choose another --cluster")]
    Imported(String),
    /// Two writers want one row.
    #[error("host `{0}` is already reported by process {1}")]
    Duplicate(HostName, u32),
    /// The writer must join the host first, or again.
    #[error("host `{0}` has not joined through this writer")]
    NotJoined(HostName),
    /// The limit on hosts.
    #[error("a cluster has at most {} hosts", model::MAX_HOSTS)]
    TooManyHosts,
    /// The limits on strings.
    #[error("a string value has at most {} bytes, and a cluster's strings 1 GB together", model::MAX_TEXT_BYTES)]
    TooMuchText,
    /// Shared memory itself.
    #[error(transparent)]
    Shm(#[from] shm::Error),
}

const REBUILD: &str = "restart the agents or import again to rebuild the tables";
