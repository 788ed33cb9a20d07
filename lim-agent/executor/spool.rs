//! One host's files about jobs, in /dev/shm.
//!
//! Each supervisor has a socket and a [`Record`]. One more file holds the [`HostHistory`], and its id is the host's
//! epoch. A new epoch starts whenever the files may have lost an attempt: /dev/shm was emptied by a reboot, or a
//! supervisor has died and left no record.

use std::{
    fs::{self, File},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use ahash::AHashSet;
use anyhow::{Context, Result, anyhow};
use jobs::{
    AttemptId, DispatchStamp,
    protocol::{HostHistory, LastDispatch},
};
use model::HostName;
use rpc::frames;
use shm::{FileId, Namespace};

use crate::supervisor::Record;

pub struct Spool {
    pub names: Namespace,
    /// The role of the sockets. It is short, because a socket's path must be.
    role: String,
    epoch: FileId,
    /// It is locked, so that a host has one agent that runs jobs.
    epoch_file: File,
    history: HostHistory,
}

fn open_locked(path: &Path) -> Result<File> {
    let mut options = File::options();
    options.create(true).truncate(false).read(true).write(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    let file = options.open(path).with_context(|| path.display().to_string())?;
    file.try_lock().map_err(|_| anyhow!("another agent of this name runs them"))?;
    Ok(file)
}

impl Spool {
    pub fn open(names: &Namespace, host: &HostName) -> Result<Self> {
        let role = format!("b-{:08x}", host.key() as u32);
        let epoch_role = format!("{role}-epoch");
        let kept = names.list()?.into_iter().find(|entry| entry.role == epoch_role && entry.is_mine());
        let epoch = kept.map_or_else(FileId::random, |entry| entry.id);
        let epoch_file = open_locked(&names.path(epoch, &epoch_role))?;
        // The file is empty until the first dispatch.
        let history = frames::receive(&epoch_file).unwrap_or_default();
        let spool = Spool { names: names.clone(), role, epoch, epoch_file, history };
        // This takes the file's page now, so that no later write fails for lack of room.
        spool.write_history()?;
        Ok(spool)
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.0
    }

    pub fn history(&self) -> HostHistory {
        self.history
    }

    fn epoch_path(&self, epoch: FileId) -> PathBuf {
        self.names.path(epoch, &format!("{}-epoch", self.role))
    }

    fn write_history(&self) -> Result<()> {
        let written = self.epoch_file.write_all_at(&frames::frame(&self.history), 0);
        written.with_context(|| self.epoch_path(self.epoch).display().to_string())
    }

    /// Adds an attempt to the history. Call it once the attempt has its record.
    pub fn note_dispatch(&mut self, attempt: AttemptId, stamp: DispatchStamp) {
        if self.history.last_dispatch.is_none_or(|last| last.stamp < stamp) {
            self.history.last_dispatch = Some(LastDispatch { attempt, stamp });
        }
        self.history.highest_job_number = self.history.highest_job_number.max(attempt.job.number());
        self.write_history().unwrap_or_else(|error| tracing::error!("{error:#}"));
    }

    pub fn start_new_epoch(&mut self) -> Result<()> {
        let old = std::mem::replace(&mut self.epoch, FileId::random());
        Ok(fs::rename(self.epoch_path(old), self.epoch_path(self.epoch))?)
    }

    /// Puts the epoch's file back if it was deleted. Supervisors do the same for their own files.
    pub fn restore(&mut self) -> Result<()> {
        if !self.epoch_path(self.epoch).exists() {
            self.epoch_file = open_locked(&self.epoch_path(self.epoch))?;
            self.write_history()?;
        }
        Ok(())
    }

    /// The supervisors that have a socket or a record.
    pub fn supervisor_ids(&self) -> Result<AHashSet<FileId>> {
        let is_a_supervisors = |path: &Path, id| path == self.socket_path(id) || path == self.record_path(id);
        let entries = self.names.list()?.into_iter().filter(|entry| entry.is_mine());
        Ok(entries.filter(|entry| is_a_supervisors(&entry.path, entry.id)).map(|entry| entry.id).collect())
    }

    pub fn socket_path(&self, id: FileId) -> PathBuf {
        self.names.path(id, &self.role)
    }

    pub fn record_path(&self, id: FileId) -> PathBuf {
        Record::path_beside(&self.socket_path(id))
    }

    /// The supervisor whose socket would be at `path`, if it is one of this host's.
    pub fn id_of_socket(&self, path: &str) -> Option<FileId> {
        let digits = path.rsplit_once('@')?.1.split_once('.')?.0;
        let id = FileId(u64::from_str_radix(digits, 16).ok()?);
        (self.socket_path(id) == Path::new(path)).then_some(id)
    }

    pub fn record(&self, id: FileId) -> Option<Record> {
        Record::read(&self.record_path(id))
    }

    /// Whether a supervisor has the empty record of one that has never been given anything.
    pub fn has_empty_record(&self, id: FileId) -> bool {
        self.record_path(id).symlink_metadata().is_ok_and(|file| file.len() == 0)
    }

    pub fn clear(&self, id: FileId) {
        fs::remove_file(self.socket_path(id)).ok();
        fs::remove_file(self.record_path(id)).ok();
    }
}
