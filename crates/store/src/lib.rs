//! Jobs and their history in SQLite.
//!
//! One [`Store`] writes, and gathers all that happened in a round into one transaction, so that a busy scheduler pays
//! for one flush however much it did. Queries read through their own [`Records`] and never wait for it. An element of
//! an array gets a row only once something has happened to it, so submitting a million costs as much as submitting one.

mod files;
mod listing;
mod migrations;
mod records;
mod rows;
mod writer;

use std::path::PathBuf;

pub use listing::Listing;
pub use records::{ActiveRecord, Counter, Records, Viewer};
pub use writer::Store;

/// What can go wrong with the store.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another scheduler has it.
    #[error("another `sched run` has the job store in {0}")]
    Taken(PathBuf),
    /// A later release wrote it.
    #[error("the job store has version {0}, and this program reads up to version {max}", max = migrations::VERSION)]
    TooNew(u32),
    /// One of its files is no longer the one that was opened.
    #[error("{0} has been deleted or replaced while in use: put it back, or restart `sched run`")]
    Replaced(PathBuf),
    /// The system refused.
    #[error("{0}: {1}")]
    File(PathBuf, std::io::Error),
    /// A row cannot be read.
    #[error("the job store is damaged at job {0}: {1}")]
    Damaged(u32, String),
    /// SQLite refused.
    #[error("the job store: {0}")]
    Database(#[from] rusqlite::Error),
}

impl Error {
    fn damaged<E: ToString>(number: u32) -> impl FnOnce(E) -> Error {
        move |cause| Error::Damaged(number, cause.to_string())
    }
}
