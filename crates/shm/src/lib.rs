//! Named segments in /dev/shm, as atomic words.
//!
//! /dev/shm is open to every user, so a name there proves nothing and anyone can take it first. Each of our files
//! therefore has a random part in its name, and is found by listing the folder and keeping only what a trusted
//! account owns ([`Namespace`]). Another process can change a mapping at any moment, so it is only ever seen as
//! atomic words, never as bytes or structs.
//!
//! This is the only crate with `unsafe` code.

#![expect(unsafe_code)]

mod lock;
mod namespace;
mod presence;
mod segment;
mod word;

use std::{io, path::PathBuf};

pub use lock::{LOCK_WORDS, Lock};
pub use namespace::{Entry, FileId, Namespace};
pub use presence::Presence;
pub use segment::{Draft, Segment, WritableSegment};
pub use word::{Word, WritableWord};

/// What can go wrong with shared memory.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cluster's name cannot be part of a file name.
    #[error("{0:?} cannot name a cluster: use 1 to 60 letters, digits, `_`, `-` and `.`")]
    ClusterName(String),
    /// There is no room.
    #[error("/dev/shm is full: a segment of {0} bytes does not fit; free some space or mount it larger")]
    Full(usize),
    /// Someone who is not trusted could have written the file.
    #[error("{0} is not trusted: only a plain file that just its owner can write is")]
    Untrusted(PathBuf),
    /// Another process has been replacing the cluster's segments for too long.
    #[error("process {0} is replacing this cluster's tables and has not finished")]
    Busy(u32),
    /// The lock's memory does not hold a usable lock.
    #[error("the segment lock is damaged: {0}")]
    Lock(String),
    /// The system refused.
    #[error("{path}: {cause}")]
    Io {
        /// The file.
        path: PathBuf,
        /// The reason.
        cause: io::Error,
    },
}

impl Error {
    /// Whether the file is not there.
    pub fn is_missing(&self) -> bool {
        matches!(self, Error::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }

    fn at<E: Into<io::Error>>(path: impl Into<PathBuf>) -> impl FnOnce(E) -> Error {
        move |cause| Error::Io { path: path.into(), cause: cause.into() }
    }
}
