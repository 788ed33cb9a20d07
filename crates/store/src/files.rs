//! The store's files: their lock, their size, and whether they are still the ones that were opened.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use crate::{Error, Records};

/// Makes the folder and an empty store if they are missing, and locks them against any other writer.
pub fn create_and_lock(folder: &Path) -> Result<File, Error> {
    let at_folder = |cause| Error::File(folder.into(), cause);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(at_folder)?;
    let open_private = |path| File::options().create(true).append(true).mode(0o600).open(path).map_err(at_folder);
    let lock = open_private(folder.join("lock"))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => Error::Taken(folder.into()),
        TryLockError::Error(cause) => at_folder(cause),
    })?;
    // SQLite gives its other files the mode of this one.
    open_private(Records::path(folder))?;
    Ok(lock)
}

/// A file that SQLite has open. It would go on writing to one that has been deleted, where no later start finds it.
pub struct OpenFile {
    path: PathBuf,
    inode: u64,
}

impl OpenFile {
    pub fn at(path: PathBuf) -> Result<Self, Error> {
        let inode = fs::metadata(&path).map_err(|cause| Error::File(path.clone(), cause))?.ino();
        Ok(OpenFile { path, inode })
    }

    /// Its size, if its name still leads to it.
    pub fn bytes(&self) -> Result<u64, Error> {
        match fs::metadata(&self.path) {
            Ok(found) if found.ino() == self.inode => Ok(found.len()),
            Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => Err(Error::File(self.path.clone(), cause)),
            _ => Err(Error::Replaced(self.path.clone())),
        }
    }
}
