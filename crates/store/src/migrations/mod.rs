//! The tables, version by version.

mod version_1;

use rusqlite::Connection;

use crate::Error;

/// The version that this release writes.
pub const VERSION: u32 = 2;

/// The `finished` of a submission that has not, so that one range finds both it and the recent ones.
pub const UNFINISHED: i64 = i64::MAX;

/// Times are milliseconds since 1970. The blobs hold the whole truth, and the plain columns repeat what queries and
/// accounting need of it.
const TABLES: &str = "
    CREATE TABLE batches (
        number INTEGER PRIMARY KEY,
        user TEXT NOT NULL,
        token INTEGER NOT NULL,
        receipts BLOB NOT NULL,
        payload BLOB,
        UNIQUE (token, user)
    ) STRICT;
    CREATE TABLE submissions (
        number INTEGER PRIMARY KEY,
        submit_time INTEGER NOT NULL,
        finished INTEGER NOT NULL,
        user TEXT NOT NULL,
        queue TEXT NOT NULL,
        project TEXT NOT NULL,
        public_name TEXT NOT NULL,
        private_name TEXT,
        is_dependency_met INTEGER NOT NULL,
        submitted BLOB NOT NULL
    ) STRICT;
    CREATE INDEX submissions_by_user ON submissions (user, finished, queue);
    CREATE INDEX submissions_by_end ON submissions (finished);
    CREATE TABLE jobs (
        number INTEGER NOT NULL,
        element INTEGER NOT NULL,
        status TEXT NOT NULL,
        start_time INTEGER,
        end_time INTEGER,
        slots INTEGER,
        run_seconds REAL,
        cpu_seconds REAL,
        peak_megabytes REAL,
        exit_code INTEGER,
        history BLOB NOT NULL,
        PRIMARY KEY (number, element)
    ) STRICT, WITHOUT ROWID;
    CREATE VIEW accounting AS
        SELECT number, element, user, queue, project, status, exit_code, submit_time, start_time, end_time,
            slots, run_seconds, cpu_seconds, peak_megabytes
        FROM jobs JOIN submissions USING (number);
    CREATE TABLE closed_hosts (name TEXT PRIMARY KEY) STRICT;
    CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) STRICT;
    CREATE TABLE ballast (filler BLOB) STRICT;
";

/// Brings a store of any released version, or an empty file, to [`VERSION`]. It is changed whole or not at all.
pub fn migrate(connection: &mut Connection) -> Result<(), Error> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version == VERSION {
        return Ok(());
    }
    let transaction = connection.transaction()?;
    match version {
        0 => transaction.execute_batch(TABLES)?,
        1 => version_1::migrate(&transaction)?,
        _ => return Err(Error::TooNew(version)),
    }
    transaction.pragma_update(None, "user_version", VERSION)?;
    Ok(transaction.commit()?)
}
