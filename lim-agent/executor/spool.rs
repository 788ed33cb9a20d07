//! One host's files about jobs: a socket for each supervisor, and an empty file whose id is the epoch.
//!
//! Within an epoch, a job that no supervisor has was never started here, and the scheduler may send it again. A new
//! epoch starts whenever that might be untrue: /dev/shm was emptied by a reboot, or a supervisor died unseen.

use std::{
    fs::{self, File},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use model::HostName;
use shm::{Entry, FileId, Namespace};

pub struct Spool {
    pub names: Namespace,
    pub envdir: PathBuf,
    /// It is short, because a socket's path must be.
    role: String,
    epoch: FileId,
    _lock: File,
}

fn locked(path: &Path) -> Result<File> {
    let file = File::options().create(true).append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path);
    let file = file.with_context(|| path.display().to_string())?;
    file.try_lock().map_err(|_| anyhow!("another agent of this name runs them"))?;
    Ok(file)
}

impl Spool {
    pub fn open(names: &Namespace, envdir: &Path, host: &HostName) -> Result<Self> {
        let role = format!("b-{:08x}", host.key() as u32);
        let epoch_role = format!("{role}-epoch");
        let kept = names.list()?.into_iter().find(|entry| entry.role == epoch_role && entry.is_mine());
        let epoch = kept.map_or_else(FileId::random, |entry| entry.id);
        Ok(Spool {
            _lock: locked(&names.path(epoch, &epoch_role))?,
            names: names.clone(),
            envdir: envdir.into(),
            role,
            epoch,
        })
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.0
    }

    fn epoch_path(&self, epoch: FileId) -> PathBuf {
        self.names.path(epoch, &format!("{}-epoch", self.role))
    }

    pub fn start_new_epoch(&mut self) -> Result<()> {
        let new = FileId::random();
        fs::rename(self.epoch_path(self.epoch), self.epoch_path(new))?;
        self.epoch = new;
        Ok(())
    }

    /// Puts the epoch's file back if it was deleted. Supervisors do the same for their sockets.
    pub fn restore(&mut self) -> Result<()> {
        if !self.epoch_path(self.epoch).exists() {
            self._lock = locked(&self.epoch_path(self.epoch))?;
        }
        Ok(())
    }

    pub fn sockets(&self) -> Result<Vec<Entry>> {
        Ok(self.names.list()?.into_iter().filter(|entry| entry.role == self.role && entry.is_mine()).collect())
    }

    pub fn socket_path(&self, id: FileId) -> PathBuf {
        self.names.path(id, &self.role)
    }

    pub fn clear(&self, id: FileId) {
        fs::remove_file(self.socket_path(id)).ok();
    }
}
