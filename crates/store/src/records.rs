//! Reading.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use jobs::{
    Job, Millis, Payload, State, Submitted, decode,
    protocol::{Filter, Receipt},
};
use model::{JobId, Text};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row, ToSql, params};

use crate::{Error, migrations::UNFINISHED};

/// A connection that reads the store.
pub struct Records(pub(crate) Connection);

/// Whose view of jobs' names a filter goes by. Other users see only the first word of a command.
#[derive(Clone, Debug)]
pub enum Viewer {
    /// An administrator, who sees every name whole.
    Administrator,
    /// A user, who sees the names of that user's own jobs whole.
    User(Text),
    /// A caller who may see nobody's.
    Guest,
}

/// A number that the store keeps beside the jobs. It is 0 until it is set.
#[derive(Clone, Copy, Debug)]
pub enum Counter {
    /// The epoch of the latest scheduler.
    MasterEpoch,
    /// The epoch of the latest scheduler that found the store to be an old copy.
    RestoreEpoch,
    /// The highest job number that a host has seen and the store has not.
    HighestNumberOnHosts,
}

impl Counter {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Counter::MasterEpoch => "master_epoch",
            Counter::RestoreEpoch => "restore_epoch",
            Counter::HighestNumberOnHosts => "highest_number_on_hosts",
        }
    }
}

/// A submission that has an unfinished job.
pub struct ActiveRecord {
    /// The submission.
    pub submitted: Submitted,
    /// Whether it has no `-w`, or its `-w` has held at some time.
    pub is_dependency_met: bool,
}

pub(crate) fn blob<'a>(row: &'a Row, column: usize) -> rusqlite::Result<&'a [u8]> {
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

    /// A counter's value.
    pub fn counter(&self, counter: Counter) -> Result<u64, Error> {
        let mut statement = self.0.prepare_cached("SELECT value FROM counters WHERE name = ?")?;
        let value: Option<i64> = statement.query_one([counter.name()], |row| row.get(0)).optional()?;
        Ok(value.unwrap_or(0) as u64)
    }

    /// The highest number that has been given out, or 0.
    pub fn last_number(&self) -> Result<u32, Error> {
        let stored: u32 = self.0.query_one("SELECT coalesce(max(number), 0) FROM submissions", [], |row| row.get(0))?;
        Ok(stored.max(self.counter(Counter::HighestNumberOnHosts)? as u32))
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

    /// A submission.
    pub fn submission(&self, number: u32) -> Result<Option<Submitted>, Error> {
        let mut statement = self.0.prepare_cached("SELECT submitted FROM submissions WHERE number = ?")?;
        let found = statement.query_one([number], |row| blob(row, 0).map(decode));
        found.optional()?.transpose().map_err(Error::damaged(number))
    }

    /// Visits the submissions that have an unfinished job, oldest first.
    pub fn for_each_active<E: From<Error>>(
        &self,
        mut visit: impl FnMut(ActiveRecord) -> Result<(), E>,
    ) -> Result<(), E> {
        let query = "SELECT number, submitted, is_dependency_met FROM submissions WHERE finished = ? ORDER BY number";
        let read = |row: &Row| -> Result<ActiveRecord, Error> {
            let submitted = decode(blob(row, 1)?).map_err(Error::damaged(row.get(0)?))?;
            Ok(ActiveRecord { submitted, is_dependency_met: row.get(2)? })
        };
        let mut statement = self.0.prepare(query).map_err(Error::from)?;
        for record in statement.query_and_then([UNFINISHED], read).map_err(Error::from)? {
            visit(record?)?;
        }
        Ok(())
    }

    /// The submissions that may hold jobs for `filter` and did not finish before `since`, oldest first.
    pub fn numbers(&self, filter: &Filter, viewer: &Viewer, since: Millis) -> Result<Vec<u32>, Error> {
        let mut query = String::from("SELECT number FROM submissions WHERE ");
        let mut values: Vec<&dyn ToSql> = Vec::new();
        if filter.states.iter().any(|state| state.is_finished()) {
            query += "finished >= ?";
            values.push(&since);
        } else {
            query += "finished = ?";
            values.push(&UNFINISHED);
        }
        let columns = [
            ("user", filter.user.as_deref()),
            ("queue", filter.queue.as_deref()),
            ("project", filter.project.as_deref()),
        ];
        for (column, value) in &columns {
            if value.is_some() {
                query += &format!(" AND {column} = ?");
                values.push(value);
            }
        }
        // Of SQLite's wildcards only `*` is one here.
        let pattern = filter.name.as_ref().map(|name| name.replace('[', "[[]").replace('?', "[?]"));
        let viewing_user = if let Viewer::User(user) = viewer { Some(user.as_str()) } else { None };
        if pattern.is_some() {
            if let Viewer::Administrator = viewer {
                query += " AND coalesce(private_name, public_name) GLOB ?";
            } else {
                query += " AND coalesce(iif(user = ?, private_name, NULL), public_name) GLOB ?";
                values.push(&viewing_user);
            }
            values.push(&pattern);
        }
        let wants_untouched = filter.states.iter().any(|state| matches!(state, State::Pending | State::Held));
        if !filter.states.is_empty() && !wants_untouched {
            query += " AND EXISTS (SELECT 1 FROM jobs WHERE jobs.number = submissions.number)";
        }

        let mut numbers = Vec::new();
        if filter.ids.is_empty() {
            for number in self.0.prepare_cached(&query)?.query_map(&values[..], |row| row.get(0))? {
                numbers.push(number?);
            }
        } else {
            let mut statement = self.0.prepare_cached(&format!("{query} AND number = ?"))?;
            for range in &filter.ids {
                if statement.exists(&[&values[..], &[&range.number]].concat()[..])? {
                    numbers.push(range.number);
                }
            }
        }
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers)
    }

    /// Visits a submission's jobs from the index `start` on, until `visit` says to stop. A job that is not in one of
    /// `states` comes as nothing, or is passed over.
    pub fn for_each_job(
        &self,
        submitted: &Submitted,
        start: u32,
        states: &[State],
        mut visit: impl FnMut(JobId, Option<Job>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let number = submitted.number;
        let is_held = submitted.spec.is_held;
        let wants_untouched = states.contains(&State::initial(is_held));
        let mut statement =
            self.0.prepare_cached("SELECT element, status, history FROM jobs WHERE number = ? AND element >= ?")?;
        let mut rows = statement.query([number, start])?;
        let mut ids = submitted.jobs_from(start);
        loop {
            let row = rows.next()?;
            let stored = row.map(|row| row.get(0)).transpose()?.map(|index| JobId::new(number, index));
            if wants_untouched {
                for id in ids.by_ref().take_while(|&id| Some(id) != stored) {
                    if visit(id, Some(Job::new(is_held))).is_break() {
                        return Ok(());
                    }
                }
            }
            let (Some(row), Some(id)) = (row, stored) else { return Ok(()) };
            let status = row.get_ref(1)?.as_bytes().map_err(Error::damaged(number))?;
            let mut job = None;
            if states.iter().any(|state| state.word().as_bytes() == status) {
                let history = decode(blob(row, 2)?).map_err(Error::damaged(number))?;
                job = Some(Job::replay(is_held, history).map_err(Error::damaged(number))?);
            }
            if visit(id, job).is_break() {
                return Ok(());
            }
        }
    }

    /// One job, if the store has it.
    pub fn job(&self, id: JobId) -> Result<Option<Job>, Error> {
        let Some(submitted) = self.submission(id.number())? else { return Ok(None) };
        let mut found = None;
        self.for_each_job(&submitted, id.index(), &State::ALL, |first, job| {
            if first == id {
                found = job;
            }
            ControlFlow::Break(())
        })?;
        Ok(found)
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
