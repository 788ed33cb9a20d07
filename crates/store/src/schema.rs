//! The tables, version by version.

use rusqlite::Connection;

use crate::Error;

/// The `finished` of a submission that has not, so that one range finds both it and the recent ones.
pub const UNFINISHED: i64 = i64::MAX;

/// Each takes the store from the version that is its place here to the next. None is ever changed once released.
pub const MIGRATIONS: [&str; 1] = ["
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
        finished INTEGER NOT NULL,
        user TEXT NOT NULL,
        queue TEXT NOT NULL,
        project TEXT NOT NULL,
        name TEXT NOT NULL,
        submitted BLOB NOT NULL
    ) STRICT;
    CREATE INDEX by_user ON submissions (user, finished, queue);
    CREATE INDEX by_end ON submissions (finished);
    CREATE TABLE jobs (
        number INTEGER NOT NULL,
        element INTEGER NOT NULL,
        state INTEGER NOT NULL,
        events BLOB NOT NULL,
        PRIMARY KEY (number, element)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE closed_hosts (name TEXT PRIMARY KEY) STRICT;
    CREATE TABLE ballast (filler BLOB) STRICT;
"];

pub fn migrate(connection: &mut Connection) -> Result<(), Error> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    for (migration, next) in MIGRATIONS.get(version as usize..).ok_or(Error::TooNew(version))?.iter().zip(version + 1..)
    {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", next)?;
        transaction.commit()?;
    }
    Ok(())
}
