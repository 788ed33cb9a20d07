//! A value in a segment of its own.

use std::{marker::PhantomData, path::PathBuf};

use serde::{Serialize, de::DeserializeOwned};
use shm::{Draft, FileId, Namespace, Segment, WritableSegment};

/// The words of a segment: this number, which holds the layout's version; whether the value is out of date; its bytes;
/// and then the value as MessagePack.
const MAGIC: u64 = u64::from_le_bytes(*b"LDBOARD2");
const IS_BEHIND: usize = 1;
const HEADER: usize = 3;

/// What the scheduler publishes.
pub trait Posted: Serialize + DeserializeOwned {
    /// The last part of its file's name.
    const ROLE: &str;
}

/// What can go wrong with the scheduler's segments.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file is something else.
    #[error("{0} is damaged, or from another release; restart `sched run`")]
    Foreign(PathBuf),
    /// Shared memory itself.
    #[error(transparent)]
    Shm(#[from] shm::Error),
}

/// The writer's end. Dropping it deletes the segment.
pub struct Posting<T> {
    names: Namespace,
    id: FileId,
    segment: Option<WritableSegment>,
    value: PhantomData<T>,
}

impl<T: Posted> Posting<T> {
    /// Deletes what an earlier scheduler left.
    pub fn new(names: &Namespace) -> Result<Self, Error> {
        names
            .list()?
            .iter()
            .filter(|entry| entry.role == T::ROLE && entry.is_mine())
            .try_for_each(shm::Entry::remove)?;
        Ok(Posting { names: names.clone(), id: FileId::random(), segment: None, value: PhantomData })
    }

    /// Replaces the value.
    pub fn publish(&mut self, value: &T) -> Result<(), Error> {
        let mut bytes = rmp_serde::to_vec_named(value).expect("it is plain data");
        let header = [MAGIC, 0, bytes.len() as u64];
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        let (draft, segment) = Draft::create(&self.names, self.id, T::ROLE, HEADER + bytes.len() / 8)?;
        let words = header.into_iter().chain(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
        segment.writable().iter().zip(words).for_each(|(word, value)| word.store(value));
        draft.publish()?;
        self.segment = Some(segment);
        Ok(())
    }

    /// Tells readers that the value is out of date.
    pub fn fall_behind(&self) {
        self.segment.iter().for_each(|segment| segment.writable()[IS_BEHIND].store(1));
    }
}

impl<T> Drop for Posting<T> {
    fn drop(&mut self) {
        self.segment.iter().for_each(|segment| _ = std::fs::remove_file(segment.as_ref().path()));
    }
}

/// The value if there is one, and whether it is up to date.
pub fn read<T: Posted>(names: &Namespace) -> Result<Option<(T, bool)>, Error> {
    let Some(entry) =
        names.list()?.into_iter().filter(|entry| entry.role == T::ROLE).max_by_key(|entry| entry.modified)
    else {
        return Ok(None);
    };
    let segment = Segment::open(&entry)?;
    let value = || {
        let ([magic, is_behind, length], words) = segment.words().split_first_chunk::<HEADER>()?;
        let bytes: Vec<_> = words.iter().flat_map(|word| word.load().to_le_bytes()).collect();
        let bytes = bytes.get(..length.load() as usize).filter(|_| magic.load() == MAGIC)?;
        Some((rmp_serde::from_slice(bytes).ok()?, is_behind.load() == 0))
    };
    value().map(Some).ok_or_else(|| Error::Foreign(entry.path.clone()))
}
