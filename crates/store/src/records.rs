//! Reading.

use std::path::{Path, PathBuf};

use jobs::{
    Job, Millis, Payload, State, Submitted, decode,
    protocol::{Filter, Receipt},
};
use model::{JobId, Text};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row, ToSql, params};

use crate::{Error, schema::UNFINISHED};

/// A connection that reads the store.
pub struct Records(pub(crate) Connection);

fn blob<'a>(row: &'a Row, column: usize) -> rusqlite::Result<&'a [u8]> {
    Ok(row.get_ref(column)?.as_blob()?)
}

impl Records {
    pub(crate) fn path(folder: &Path) -> PathBuf {
        folder.join("jobs.db")
    }

    /// Opens the store in `folder` for reading only.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Ok(Records(Connection::open_with_flags(Records::path(folder), flags)?))
    }

    /// The highest number that has been given out, or 0.
    pub fn last_number(&self) -> Result<u32, Error> {
        Ok(self.0.query_one("SELECT coalesce(max(number), 0) FROM submissions", [], |row| row.get(0))?)
    }

    /// The answer that a batch with this token got.
    pub fn receipts(&self, user: &str, token: u64) -> Result<Option<Vec<Result<Receipt, String>>>, Error> {
        let mut statement =
            self.0.prepare_cached("SELECT receipts, number FROM batches WHERE token = ? AND user = ?")?;
        let found = statement.query_one(params![token as i64, user], |row| Ok((decode(blob(row, 0)?), row.get(1)?)));
        found.optional()?.map(|(receipts, number)| receipts.map_err(Error::damaged(number))).transpose()
    }

    /// The script and environment of a batch that has an unfinished job.
    pub fn payload(&self, batch: u32) -> Result<Option<Payload>, Error> {
        let mut statement =
            self.0.prepare_cached("SELECT payload FROM batches WHERE number = ? AND payload NOT NULL")?;
        let found = statement.query_one([batch], |row| blob(row, 0).map(decode));
        found.optional()?.transpose().map_err(Error::damaged(batch))
    }

    /// A submission, unless it finished before `since`.
    pub fn submission(&self, number: u32, since: Millis) -> Result<Option<Submitted>, Error> {
        let mut statement =
            self.0.prepare_cached("SELECT submitted FROM submissions WHERE number = ? AND finished >= ?")?;
        let found = statement.query_one(params![number, since], |row| blob(row, 0).map(decode));
        found.optional()?.transpose().map_err(Error::damaged(number))
    }

    /// The submissions that may hold jobs for `filter` and did not finish before `since`, oldest first.
    pub fn numbers(&self, filter: &Filter, since: Millis) -> Result<Vec<u32>, Error> {
        let is_recent = filter.states.iter().any(|state| state.is_finished());
        let (since, comparison) = if is_recent { (since, ">=") } else { (UNFINISHED, "=") };
        // Of SQLite's wildcards only `*` is one here.
        let name = filter.name.as_ref().map(|(name, _)| name.replace('[', "[[]").replace('?', "[?]"));
        let tests = [
            ("user = ?", filter.user.as_deref()),
            ("queue = ?", filter.queue.as_deref()),
            ("project = ?", filter.project.as_deref()),
            ("name GLOB ?", name.as_deref()),
        ];
        let (mut query, mut values) =
            (format!("SELECT number FROM submissions WHERE finished {comparison} ?"), vec![&since as &dyn ToSql]);
        for (test, value) in tests.iter().filter(|(_, value)| value.is_some()) {
            query.extend([" AND ", test]);
            values.push(value);
        }
        if !filter.states.is_empty() && !filter.states.iter().any(|state| matches!(state, State::Pending | State::Held))
        {
            query += " AND EXISTS (SELECT 1 FROM jobs WHERE jobs.number = submissions.number)";
        }
        let mut numbers = Vec::new();
        if filter.ids.is_empty() {
            numbers =
                self.0.prepare_cached(&query)?.query_map(&values[..], |row| row.get(0))?.collect::<Result<_, _>>()?;
        }
        for (number, _) in &filter.ids {
            let values = [&values[..], &[number]].concat();
            numbers.extend(
                self.0.prepare_cached(&format!("{query} AND number = ?"))?.exists(&values[..])?.then_some(number),
            );
        }
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers)
    }

    /// Visits those of a submission's jobs from the index `start` on that are in one of `states`, until `visit` says
    /// to stop.
    pub fn for_each_job(
        &self,
        submitted: &Submitted,
        start: u32,
        states: &[State],
        mut visit: impl FnMut(JobId, Job) -> bool,
    ) -> Result<(), Error> {
        let (number, is_held) = (submitted.number, submitted.spec.is_held);
        let mut statement =
            self.0.prepare_cached("SELECT element, state, events FROM jobs WHERE number = ? AND element >= ?")?;
        let (mut rows, mut ids) = (statement.query([number, start])?, submitted.jobs_from(start));
        let wants_untouched = states.contains(&Job::new(is_held).state());
        loop {
            let row = rows.next()?;
            let stored = row.map(|row| row.get(0)).transpose()?.map(|index| JobId::new(number, index));
            for id in ids.by_ref().take_while(|&id| wants_untouched && Some(id) != stored) {
                if !visit(id, Job::new(is_held)) {
                    return Ok(());
                }
            }
            let (Some(row), Some(id)) = (row, stored) else { return Ok(()) };
            let state: u8 = row.get(1)?;
            if states.iter().any(|&wanted| wanted as u8 == state) {
                let events = decode(blob(row, 2)?).map_err(Error::damaged(number))?;
                if !visit(id, Job::replay(is_held, events).map_err(Error::damaged(number))?) {
                    return Ok(());
                }
            }
        }
    }

    /// Runs several reads on one view of the store, which is quicker than each on its own.
    pub fn together<T, E: From<Error>>(&self, read: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let _view = self.0.is_autocommit().then(|| self.0.unchecked_transaction()).transpose().map_err(Error::from)?;
        read()
    }

    /// The hosts that the administrator has closed.
    pub fn closed_hosts(&self) -> Result<Vec<Text>, Error> {
        let mut statement = self.0.prepare("SELECT name FROM closed_hosts")?;
        Ok(statement.query_map([], |row| row.get::<_, String>(0).map(Text::from))?.collect::<Result<_, _>>()?)
    }
}
