//! The scheduler's own connection.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use jobs::{Job, Millis, Payload, Submitted, encode, protocol::Receipt};
use model::JobId;
use rusqlite::{Connection, Params, params};

use crate::{
    Error, Records,
    schema::{UNFINISHED, migrate},
};

/// The store, locked against any other writer. Changes are on disk only after [`Store::commit`].
pub struct Store {
    /// Reads that see the changes not yet committed.
    pub records: Records,
    _lock: File,
}

impl Store {
    /// Opens the store in `folder`, making or migrating it as needed.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let at_folder = |cause| Error::File(folder.into(), cause);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(at_folder)?;
        let private = |path| File::options().create(true).append(true).mode(0o600).open(path).map_err(at_folder);
        let lock = private(folder.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Taken(folder.into()),
            TryLockError::Error(cause) => at_folder(cause),
        })?;
        // SQLite gives its other files the mode of this one.
        private(Records::path(folder))?;
        let mut connection = Connection::open(Records::path(folder))?;
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        connection.set_prepared_statement_cache_capacity(64);
        migrate(&mut connection)?;
        Ok(Store { records: Records(connection), _lock: lock })
    }

    fn change(&self, statement: &str, values: impl Params) -> Result<(), Error> {
        let connection = &self.records.0;
        if connection.is_autocommit() {
            connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        }
        Ok(connection.prepare_cached(statement)?.execute(values).map(drop)?)
    }

    /// Puts the changes on disk.
    pub fn commit(&self) -> Result<(), Error> {
        if !self.records.0.is_autocommit() {
            self.records.0.prepare_cached("COMMIT")?.execute([])?;
        }
        Ok(())
    }

    /// Drops the changes, and proves that there is room for more by writing some.
    pub fn start_over(&self) -> Result<(), Error> {
        if !self.records.0.is_autocommit() {
            self.records.0.execute_batch("ROLLBACK")?;
        }
        // A log that has been copied back is written again from its start, which needs no new room.
        self.records.0.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").ok();
        self.change("INSERT INTO ballast VALUES (randomblob(200000))", [])?;
        self.commit()?;
        self.change("DELETE FROM ballast", [])?;
        self.commit()
    }

    /// Keeps what the submissions from `number` on share, and the answer that they got.
    pub fn add_batch(
        &self,
        number: u32,
        (user, token): (&str, u64),
        receipts: &[Result<Receipt, String>],
        payload: &Payload,
    ) -> Result<(), Error> {
        let values = params![number, user, token as i64, encode(&receipts), encode(payload)];
        self.change("INSERT INTO batches VALUES (?, ?, ?, ?, ?)", values)
    }

    /// Drops the script and environment of a batch whose jobs have all finished.
    pub fn drop_payload(&self, batch: u32) -> Result<(), Error> {
        self.change("UPDATE batches SET payload = NULL WHERE number = ?", [batch])
    }

    /// Keeps a submission.
    pub fn add_submission(&self, new: &Submitted) -> Result<(), Error> {
        let values =
            params![new.number, UNFINISHED, new.user(), new.queue(), new.project(), new.public_name(), encode(new)];
        self.change("INSERT INTO submissions VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    }

    /// Notes that the last of a submission's jobs has finished.
    pub fn finish_submission(&self, number: u32, at: Millis) -> Result<(), Error> {
        self.change("UPDATE submissions SET finished = ? WHERE number = ?", params![at, number])
    }

    /// Keeps a job as it now stands.
    pub fn put_job(&self, id: JobId, job: &Job) -> Result<(), Error> {
        let values = params![id.number(), id.index(), job.state() as u8, encode(&job.events())];
        self.change("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?)", values)
    }

    /// Notes that the administrator has opened or closed a host.
    pub fn set_host_open(&self, name: &str, is_open: bool) -> Result<(), Error> {
        let [open, close] =
            ["DELETE FROM closed_hosts WHERE name = ?", "INSERT OR IGNORE INTO closed_hosts VALUES (?)"];
        self.change(if is_open { open } else { close }, [name])
    }
}
