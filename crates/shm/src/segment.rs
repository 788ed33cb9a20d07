use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use shared_memory::{Shmem, ShmemConf};

use crate::{Entry, Error, FileId, Namespace, Word, WritableWord, namespace::PUBLIC_MODE};

/// A segment mapped for reading.
#[derive(Debug)]
pub struct Segment {
    map: MmapRaw,
    file: File,
    path: PathBuf,
}

impl Segment {
    /// Maps a file, with no need for permission to write it.
    pub fn open(entry: &Entry) -> Result<Self, Error> {
        let file = entry.open(false)?;
        let map = MmapOptions::new().map_raw_read_only(&file).map_err(Error::at(&entry.path))?;
        Ok(Segment { map, file, path: entry.path.clone() })
    }

    /// The contents.
    #[inline(always)]
    pub fn words(&self) -> &[Word] {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and is never shortened by a trusted owner.
        // `Word` is an atomic, so other processes may write meanwhile, and it offers only relaxed loads.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / size_of::<Word>()) }
    }

    /// The name under which it was mapped.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it still has a name: it has been neither deleted nor replaced.
    pub fn is_linked(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.nlink() > 0)
    }
}

/// A segment mapped for writing.
#[derive(Debug)]
pub struct WritableSegment(Segment);

impl WritableSegment {
    /// Maps a file of this account's.
    pub fn open(entry: &Entry) -> Result<Self, Error> {
        Self::map(entry.open(true)?, entry.path.clone())
    }

    fn map(file: File, path: PathBuf) -> Result<Self, Error> {
        let map = MmapOptions::new().map_raw(&file).map_err(Error::at(&path))?;
        Ok(WritableSegment(Segment { map, file, path }))
    }

    /// The contents.
    #[inline(always)]
    pub fn writable(&self) -> &[WritableWord] {
        let map = &self.0.map;
        // SAFETY: as in `Segment::words`, and this mapping is writable.
        unsafe { std::slice::from_raw_parts(map.as_mut_ptr().cast(), map.len() / size_of::<Word>()) }
    }
}

impl AsRef<Segment> for Segment {
    #[inline(always)]
    fn as_ref(&self) -> &Segment {
        self
    }
}

impl AsRef<Segment> for WritableSegment {
    #[inline(always)]
    fn as_ref(&self) -> &Segment {
        &self.0
    }
}

/// The temporary name of a segment that no reader can find yet. Dropping it deletes the name.
pub struct Draft {
    creation: Shmem,
    from: PathBuf,
    to: PathBuf,
}

impl Draft {
    /// A segment of `words` zeros that will be published as `id` and `role`.
    pub fn create(names: &Namespace, id: FileId, role: &str, words: usize) -> Result<(Self, WritableSegment), Error> {
        let bytes = words * size_of::<Word>();
        let (from, to) = (names.path(FileId::random(), "draft"), names.path(id, role));
        let os_id = format!("/{}", from.file_name().unwrap_or_default().display());
        let creation = ShmemConf::new().os_id(os_id).size(bytes).create();
        let draft = Draft { creation: creation.map_err(io::Error::other).map_err(Error::at(&from))?, from, to };
        let file = File::options().read(true).write(true).open(&draft.from).map_err(Error::at(&draft.from))?;
        // Reserve the pages now: on a full tmpfs a later touch is SIGBUS.
        loop {
            match nix::fcntl::posix_fallocate(&file, 0, bytes as libc::off_t) {
                Ok(()) => break,
                Err(Errno::EINTR) => {}
                Err(Errno::ENOSPC | Errno::EDQUOT) => return Err(Error::Full(bytes)),
                Err(other) => return Err(Error::at(&draft.from)(other)),
            }
        }
        file.set_permissions(Permissions::from_mode(PUBLIC_MODE)).map_err(Error::at(&draft.from))?;
        let segment = WritableSegment::map(file, draft.to.clone())?;
        Ok((draft, segment))
    }

    /// Gives the segment its real name, in one step with the retirement of any segment that had it.
    pub fn publish(mut self) -> Result<(), Error> {
        fs::rename(&self.from, &self.to).map_err(Error::at(&self.to))?;
        self.creation.set_owner(false);
        Ok(())
    }
}
