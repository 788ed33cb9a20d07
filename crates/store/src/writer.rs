//! The scheduler's own connection.

use std::{fs::File, path::Path, time::Duration};

use jobs::{Job, Millis, Payload, Submitted, encode, protocol::Receipt};
use model::JobId;
use rusqlite::{Connection, Params, params};

use crate::{
    Counter, Error, Records,
    files::{self, OpenFile},
    migrations::{UNFINISHED, migrate},
    rows,
};

/// SQLite starts its log again only at a moment when nobody reads. Past this size the writer waits for such a moment.
const MAX_LOG_BYTES: u64 = 16 << 20;
/// The longest that it waits. Readers hold the log for one page of a listing, which takes milliseconds.
const READER_WAIT: Duration = Duration::from_secs(2);
/// The free pages that are kept for reuse beyond an eighth of the file, and the most that one step gives back.
const SPARE_PAGES: u32 = 2048;
/// SQLite's number for `auto_vacuum = INCREMENTAL`.
const INCREMENTAL_VACUUM: u32 = 2;

/// The store, locked against any other writer. Changes are on disk only after [`Store::commit`].
pub struct Store {
    /// Reads that see the changes not yet committed.
    pub records: Records,
    database: OpenFile,
    log: OpenFile,
    _lock: File,
}

impl Store {
    /// Opens the store in `folder`, making or migrating it as needed.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let lock = files::create_and_lock(folder)?;
        let mut connection = Connection::open(Records::path(folder))?;
        connection.busy_timeout(READER_WAIT)?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
        connection.execute_batch("PRAGMA synchronous = FULL")?;
        migrate(&mut connection)?;
        let store = Store {
            records: Records(connection),
            database: OpenFile::at(Records::path(folder))?,
            log: OpenFile::at(folder.join("jobs.db-wal"))?,
            _lock: lock,
        };
        // A file that was made without that mode gets it only by being written anew.
        if store.pragma("auto_vacuum")? != INCREMENTAL_VACUUM {
            store.records.0.execute_batch("VACUUM")?;
            store.empty_log()?;
        }
        Ok(store)
    }

    fn pragma(&self, name: &str) -> Result<u32, Error> {
        Ok(self.records.0.pragma_query_value(None, name, |row| row.get(0))?)
    }

    /// The connection, within a transaction.
    fn transaction(&self) -> Result<&Connection, Error> {
        let connection = &self.records.0;
        if connection.is_autocommit() {
            connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        }
        Ok(connection)
    }

    fn change(&self, statement: &str, values: impl Params) -> Result<(), Error> {
        self.transaction()?.prepare_cached(statement)?.execute(values)?;
        Ok(())
    }

    /// Puts the changes on disk.
    pub fn commit(&self) -> Result<(), Error> {
        let connection = &self.records.0;
        if connection.is_autocommit() {
            return Ok(());
        }
        self.database.bytes()?;
        let log_bytes = self.log.bytes()?;
        connection.prepare_cached("COMMIT")?.execute([])?;
        if log_bytes > MAX_LOG_BYTES {
            // The changes are safe whether this works or not, and the next commit tries again.
            self.empty_log().ok();
        }
        Ok(())
    }

    /// Moves the write-ahead log into jobs.db, so that this file alone can be copied or replaced.
    pub fn empty_log(&self) -> Result<(), Error> {
        Ok(self.records.0.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    /// Gives some free pages back to the file system, if there are many. Call it now and then, before a commit.
    pub fn shrink(&self) -> Result<(), Error> {
        if self.pragma("freelist_count")? > SPARE_PAGES + self.pragma("page_count")? / 8 {
            let mut statement = self.transaction()?.prepare(&format!("PRAGMA incremental_vacuum({SPARE_PAGES})"))?;
            // Each step of the statement frees one page.
            let mut steps = statement.query([])?;
            while steps.next()?.is_some() {}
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

    /// Sets a counter.
    pub fn set_counter(&self, counter: Counter, value: u64) -> Result<(), Error> {
        self.change("INSERT OR REPLACE INTO counters VALUES (?, ?)", params![counter.name(), value as i64])
    }

    /// Keeps what the submissions from `number` on share, and the answer that they got.
    pub fn add_batch(
        &self,
        number: u32,
        user: &str,
        token: u64,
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
        rows::insert_submission(self.transaction()?, new, UNFINISHED)
    }

    /// Notes that a submission's `-w` holds. It is not asked again, since a condition with `!` can stop holding.
    pub fn mark_dependency_met(&self, number: u32) -> Result<(), Error> {
        rows::mark_dependency_met(self.transaction()?, number)
    }

    /// Notes that the last of a submission's jobs has finished.
    pub fn finish_submission(&self, number: u32, at: Millis) -> Result<(), Error> {
        self.change("UPDATE submissions SET finished = ? WHERE number = ?", params![at, number])
    }

    /// Keeps a job as it now stands.
    pub fn put_job(&self, id: JobId, job: &Job) -> Result<(), Error> {
        rows::put_job(self.transaction()?, id, job)
    }

    /// Notes that the administrator has opened a host.
    pub fn open_host(&self, name: &str) -> Result<(), Error> {
        self.change("DELETE FROM closed_hosts WHERE name = ?", [name])
    }

    /// Notes that the administrator has closed a host.
    pub fn close_host(&self, name: &str) -> Result<(), Error> {
        self.change("INSERT OR IGNORE INTO closed_hosts VALUES (?)", [name])
    }
}
