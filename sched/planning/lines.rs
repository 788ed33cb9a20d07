//! The lines of a plan's file as waiting jobs. Lines that ask for the same are admitted once.

use std::{borrow::Cow, sync::Arc};

use ahash::AHashMap;
use anyhow::{Error, Result, ensure};
use cli::warn;
use formats::bsub::Submission;
use itertools::Itertools;
use jobs::Spec;
use model::{JobId, JobRequest, Kilobytes, Text, Units};
use planner::{Admitted, BucketId, Now, Planner, Refusal, Rules};
use resreq::Submitter;
use workers::Workers;

const MOST_JOBS: u64 = 10_000_000;
const LINES_PER_ROUND: usize = 512;

pub struct Line {
    pub number: usize,
    pub jobs: Result<Jobs, Arc<str>>,
}

/// One line's jobs, which have consecutive ids, below those of any real job.
pub struct Jobs {
    first: u64,
    array: Box<[u32]>,
    pub bucket: BucketId,
    pub is_held: bool,
    pub memory_limit: Option<Kilobytes>,
}

impl Jobs {
    /// Each with its index, if they are an array.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = (JobId, Option<u32>)> {
        (0..self.array.len().max(1)).map(|place| (JobId(self.first + place as u64), self.array.get(place).copied()))
    }
}

/// What a queue has made of a request.
struct Admission {
    bucket: BucketId,
    memory_limit: Option<Kilobytes>,
    warnings: Vec<String>,
}

pub struct Intake<'a> {
    pub user: Text,
    pub submitter: Option<Submitter>,
    pub units: Units,
    pub rules: &'a Rules,
    pub now: Now,
}

impl Intake<'_> {
    /// Also gives the number of jobs.
    pub fn submit(&self, texts: &[(usize, Cow<str>)], planner: &mut Planner, workers: &Workers) -> (Vec<Line>, u64) {
        let (mut lines, mut count) = (Vec::with_capacity(texts.len()), 0);
        let mut admissions = AHashMap::<JobRequest, Result<Admission, Arc<str>>>::new();
        for texts in texts.chunks(LINES_PER_ROUND) {
            let submissions = workers.map(texts, |(_, text)| self.read(text));
            let requests = submissions.iter().flatten().map(|submission| &submission.spec.request);
            let new = requests.filter(|request| !admissions.contains_key(*request)).unique().collect_vec();
            let admitted = workers.map(&new, |request| self.rules.admit(request, self.submitter.as_ref()));
            admissions.extend(new.into_iter().cloned().zip(admitted.into_iter().map(|job| enter(job, planner))));

            for (&(number, _), submission) in texts.iter().zip(submissions) {
                let jobs = submission.map_err(in_words).and_then(|Submission { spec, unapplied, .. }| {
                    let admission = admissions[&spec.request].as_ref().map_err(Arc::clone)?;
                    for warning in &admission.warnings {
                        warn(format!("line {number}: {warning}"));
                    }
                    unapplied.iter().for_each(|option| warn(format!("line {number}: {option}: not applied")));
                    self.enqueue(spec, admission, &mut count, planner).map_err(in_words)
                });
                lines.push(Line { number, jobs });
            }
        }
        (lines, count)
    }

    fn read(&self, text: &str) -> Result<Submission> {
        let mut submission = Submission::from_line(text, self.units).map_err(Error::msg)?;
        let Spec { dependency, array, request, .. } = &mut submission.spec;
        ensure!(!submission.command.is_empty(), "there is no command after the options");
        ensure!(dependency.is_none(), "-w cannot be honoured: a plan has no jobs to depend on");
        ensure!(array.iter().all(|array| array.limit.is_none()), "an array's % is for `bsub`, not for a plan");
        ensure!(submission.pack.is_none(), "a pack cannot hold another");
        request.user.clone_from(&self.user);
        Ok(submission)
    }

    fn enqueue(&self, spec: Spec, admission: &Admission, count: &mut u64, planner: &mut Planner) -> Result<Jobs> {
        let Admission { bucket, memory_limit, .. } = *admission;
        let array = spec.array.iter().flat_map(|array| array.indices.from(0)).collect();
        let jobs = Jobs { first: *count, array, bucket, is_held: spec.is_held, memory_limit };
        let end = *count + jobs.ids().len() as u64;
        ensure!(end <= MOST_JOBS, "a plan has at most {MOST_JOBS} jobs");
        *count = end;
        jobs.ids().filter(|_| !jobs.is_held).for_each(|(job, _)| planner.submit(job, bucket, self.now));
        Ok(jobs)
    }
}

fn enter(job: Result<Admitted, Refusal>, planner: &mut Planner) -> Result<Admission, Arc<str>> {
    let job = job.map_err(in_words)?;
    let unapplied = job.unapplied.iter().map(|section| format!("{section}: not applied"));
    let warnings = job.warnings.iter().map(ToString::to_string).chain(unapplied).collect();
    Ok(Admission { bucket: planner.bucket_for(&job).map_err(in_words)?, memory_limit: job.memory_limit, warnings })
}

fn in_words(fault: impl ToString) -> Arc<str> {
    fault.to_string().into()
}
