//! Submissions and jobs as rows. The writer and the migrations both write them.

use jobs::{Job, Millis, Submitted, encode};
use model::JobId;
use rusqlite::{Connection, params};

use crate::Error;

pub fn insert_submission(connection: &Connection, submitted: &Submitted, finished: Millis) -> Result<(), Error> {
    let private_name = Some(submitted.name()).filter(|name| *name != submitted.public_name());
    let values = params![
        submitted.number,
        submitted.at,
        finished,
        submitted.user(),
        submitted.queue(),
        submitted.project(),
        submitted.public_name(),
        private_name,
        submitted.dependency.is_none(),
        encode(submitted),
    ];
    connection.prepare_cached("INSERT INTO submissions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(values)?;
    Ok(())
}

pub fn mark_dependency_met(connection: &Connection, number: u32) -> Result<(), Error> {
    connection.prepare_cached("UPDATE submissions SET is_dependency_met = 1 WHERE number = ?")?.execute([number])?;
    Ok(())
}

pub fn put_job(connection: &Connection, id: JobId, job: &Job) -> Result<(), Error> {
    let attempt = job.current_attempt();
    let usage = job.final_usage();
    let values = params![
        id.number(),
        id.index(),
        job.state().word(),
        attempt.map(|attempt| attempt.start),
        job.ended_at(),
        attempt.map(|attempt| attempt.dispatch.allocation.slots()),
        usage.map(|usage| usage.run_seconds),
        usage.map(|usage| usage.cpu_seconds),
        usage.map(|usage| usage.peak_megabytes),
        job.exit_code(),
        encode(&job.history()),
    ];
    connection
        .prepare_cached("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
        .execute(values)?;
    Ok(())
}
