//! A replay in numbers.

use formats::job_log::LoggedJob;
use serde::Serialize;

use crate::Replay;

/// A job shorter than this is not held to have been slowed down the more for it.
const SLOWDOWN_BOUND: f64 = 10.0;

/// Times are seconds, and means are over the jobs that ran.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// The jobs that ran.
    pub jobs: usize,
    /// max(1, response / max(run time, 10)).
    pub mean_bounded_slowdown: f64,
    /// From submission to start.
    pub mean_wait: f64,
    /// The longest such.
    pub max_wait: u64,
    /// The longest from submission to end.
    pub max_response: u64,
    /// The share of the machine's slots that jobs used, from the first submission to the last end.
    pub utilization: f64,
    /// That time.
    pub makespan: u64,
    /// The same over all the work spread evenly, or over the longest job if that is more.
    pub makespan_over_bound: f64,
}

/// A replay over time, and by the size of jobs.
pub struct Series {
    /// The share of the slots in use, and the jobs that wait, each as a mean over equal stretches of time.
    pub over_time: Vec<[f64; 2]>,
    /// The mean wait of jobs of 1, 2, 3 to 4, 5 to 8 slots and so on.
    pub wait_by_size: Vec<Option<f64>>,
}

impl Replay {
    fn runs<'a>(&'a self, jobs: &'a [LoggedJob]) -> impl Iterator<Item = (&'a LoggedJob, u64)> + Clone {
        self.placed.iter().map(|placed| (&jobs[placed.job], placed.start))
    }

    /// Sums it up.
    pub fn summary(&self, jobs: &[LoggedJob]) -> Summary {
        let (runs, count) = (self.runs(jobs), self.placed.len().max(1) as f64);
        let waits = runs.clone().map(|(job, start)| (start - job.submitted, u64::from(job.seconds)));
        let slowdown = |(wait, run): (u64, u64)| ((wait + run) as f64 / (run as f64).max(SLOWDOWN_BOUND)).max(1.0);
        let work = runs.clone().map(|(job, _)| f64::from(job.slots) * f64::from(job.seconds)).sum::<f64>()
            / self.slots.max(1) as f64;
        let last_end = runs.clone().map(|(job, start)| start + u64::from(job.seconds)).max().unwrap_or(0);
        let makespan = last_end - runs.map(|(job, _)| job.submitted).min().unwrap_or(0);
        Summary {
            jobs: self.placed.len(),
            mean_bounded_slowdown: waits.clone().map(slowdown).sum::<f64>() / count,
            mean_wait: waits.clone().map(|(wait, _)| wait as f64).sum::<f64>() / count,
            max_wait: waits.clone().map(|(wait, _)| wait).max().unwrap_or(0),
            max_response: waits.clone().map(|(wait, run)| wait + run).max().unwrap_or(0),
            utilization: work / makespan.max(1) as f64,
            makespan_over_bound: makespan as f64 / waits.map(|(_, run)| run as f64).fold(work.max(1.0), f64::max),
            makespan,
        }
    }

    /// Its course in `stretches` of `seconds` each.
    pub fn series(&self, jobs: &[LoggedJob], stretches: usize, seconds: f64) -> Series {
        let (mut over_time, mut by_size) = (vec![[0.0; 2]; stretches], Vec::new());
        for (job, start) in self.runs(jobs) {
            let periods = [
                (start, start + u64::from(job.seconds), f64::from(job.slots) / self.slots as f64),
                (job.submitted, start, 1.0),
            ];
            for (which, (from, to, weight)) in periods.into_iter().enumerate() {
                let [from, to] = [from, to].map(|time| time as f64 / seconds);
                for (place, means) in over_time.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
                    means[which] += weight * (to.min(place as f64 + 1.0) - from.max(place as f64));
                }
            }
            let size = job.slots.next_power_of_two().ilog2() as usize;
            by_size.resize(by_size.len().max(size + 1), (0.0, 0.0));
            by_size[size] = (by_size[size].0 + (start - job.submitted) as f64, by_size[size].1 + 1.0);
        }
        Series {
            over_time,
            wait_by_size: by_size.into_iter().map(|(waits, count)| (count > 0.0).then(|| waits / count)).collect(),
        }
    }
}
