//! Logs of past jobs, for replay: the Standard Workload Format, and LSF's lsb.acct.

mod acct;
mod swf;

use std::fmt;

use indexmap::IndexMap;
use model::Text;

use crate::{Error, TextFile};

/// The most seconds in a time or a length. It is some three centuries.
const LONGEST: f64 = 1e10;

/// One job as it ran.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoggedJob {
    /// Its line in the log.
    pub line: usize,
    /// When it was submitted, in seconds.
    pub submitted: u64,
    /// For how many it ran.
    pub seconds: u32,
    /// Its run limit, if it had one.
    pub limit: Option<u32>,
    /// Its slots.
    pub slots: u32,
    /// Its owner.
    pub user: Text,
    /// Its queue, if the log names one.
    pub queue: Text,
    /// Its requirement, if the log has one.
    pub requirement: Text,
}

/// What was done with records that could not be taken as they were.
#[derive(Clone, Debug, Default)]
pub struct Remarks(IndexMap<(Handling, String), (usize, usize)>);

/// What became of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Handling {
    /// It is a job, and was left out.
    Skipped,
    /// It was changed.
    Repaired,
    /// It is no job.
    Ignored,
}

impl fmt::Display for Handling {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["skipped", "repaired", "ignored"][*self as usize])
    }
}

impl Remarks {
    /// The most that are told apart.
    const MOST: usize = 50;

    /// Counts one more record.
    pub fn add(&mut self, handling: Handling, reason: &str, line: usize) {
        let key = (handling, reason.to_string());
        let key = if self.0.len() < Self::MOST || self.0.contains_key(&key) {
            key
        } else {
            (handling, "other reasons".into())
        };
        self.0.entry(key).or_insert((0, line)).0 += 1;
    }

    /// Each handling and reason, with its number of records and the line of the first.
    pub fn iter(&self) -> impl Iterator<Item = (Handling, &str, usize, usize)> {
        self.0.iter().map(|((handling, reason), &(count, line))| (*handling, reason.as_str(), count, line))
    }

    /// The jobs that were left out.
    pub fn skipped(&self) -> usize {
        self.iter().filter(|(handling, ..)| *handling == Handling::Skipped).map(|(_, _, count, _)| count).sum()
    }
}

/// A whole log.
#[derive(Clone, Debug, Default)]
pub struct JobLog {
    /// In the order of their submission, which starts at 1.
    pub jobs: Vec<LoggedJob>,
    /// The machine's size, if the log gives it.
    pub processors: Option<u32>,
    /// What was not as it should be.
    pub remarks: Remarks,
}

/// A job's numbers as a log gives them, where a negative one is missing.
struct Record {
    submitted: f64,
    seconds: f64,
    limit: f64,
    slots: f64,
}

impl JobLog {
    /// Reads either format, until it has `most_jobs`.
    pub fn read(file: &TextFile, most_jobs: usize) -> Result<Self, Error> {
        let (mut log, is_lsf) =
            (JobLog::default(), file.text.lines().any(|line| line.trim_start().starts_with("\"JOB_FINISH")));
        if is_lsf {
            acct::read(&file.text, most_jobs, &mut log)
        } else {
            swf::read(&file.text, most_jobs, &mut log)
        }
        let Some(first) = log.jobs.iter().map(|job| job.submitted).min() else {
            let cause = log
                .remarks
                .iter()
                .next()
                .map(|(_, reason, _, line)| format!("; line {line}: {reason}"))
                .unwrap_or_default();
            return Err(file.error(format!("there is no job in it, as an SWF log or an lsb.acct has them{cause}")));
        };
        log.jobs.iter_mut().for_each(|job| job.submitted = job.submitted - first + 1);
        log.jobs.sort_by_key(|job| job.submitted);
        Ok(log)
    }

    fn add(&mut self, Record { submitted, seconds, limit, slots }: Record, job: LoggedJob) {
        let faults = [
            (!(0.0..LONGEST).contains(&submitted), "no submit time, or one out of range"),
            (!(0.0..f64::from(u32::MAX)).contains(&seconds), "no run time, or one out of range"),
            (
                !(1.0..=crate::bsub::MAX_SLOTS.into()).contains(&slots) || slots.fract() != 0.0,
                "no whole number of processors in range",
            ),
        ];
        if let Some((_, reason)) = faults.into_iter().find(|(holds, _)| *holds) {
            return self.remarks.add(Handling::Skipped, reason, job.line);
        }
        let (seconds, limit) = (seconds.round() as u32, (limit > 0.0).then_some(limit.round() as u32));
        match limit {
            None => self.remarks.add(Handling::Repaired, "no run limit, so it has none here", job.line),
            Some(limit) if limit < seconds => {
                self.remarks.add(Handling::Repaired, "ran past its limit, which is raised to its run time", job.line)
            }
            _ => {}
        }
        self.jobs.push(LoggedJob {
            submitted: submitted as u64,
            seconds,
            limit: limit.map(|limit| limit.max(seconds)),
            slots: slots as u32,
            ..job
        });
    }
}
