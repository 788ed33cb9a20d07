//! What a replay did to the network.

use formats::job_log::LoggedJob;
use itertools::Itertools;
use serde::Serialize;
use topology::Topology;

use crate::{Placed, Replay};

/// Means over time run from the first submission to the last end.
#[derive(Debug, Serialize)]
pub struct NetworkSummary {
    /// The hosts that are held only to complete shapes, as a mean over time.
    pub hosts_lost_to_slack: f64,
    /// The links that carry the traffic of more than one job, as a mean over time.
    pub shared_links: f64,
    /// Between two hosts of a job, as a mean over the jobs that have several.
    pub mean_hops: f64,
    /// A job's most hops to I/O, as a mean over jobs.
    pub io_hops: Option<f64>,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

impl Replay {
    /// Each start and end in order: its time, whether it is a start, and the job's place among the starts.
    fn events(&self, jobs: &[LoggedJob]) -> impl Iterator<Item = (u64, bool, usize)> {
        let lasting = self.placed.iter().enumerate().filter(|(_, placed)| jobs[placed.job].seconds > 0);
        lasting
            .flat_map(|(place, placed)| {
                [(placed.start, true, place), (placed.start + u64::from(jobs[placed.job].seconds), false, place)]
            })
            .sorted_unstable()
    }

    /// Sums it up, over a `makespan`.
    pub fn network_summary(&self, jobs: &[LoggedJob], topology: Topology, makespan: u64) -> NetworkSummary {
        let (mut users, mut held) = (vec![0u32; 3 * topology.size() as usize], ahash::AHashMap::new());
        let (mut shared, mut since, mut link_seconds) = (0, 0, 0.0);
        for (time, is_start, place) in self.events(jobs) {
            link_seconds += f64::from(shared) * (time - std::mem::replace(&mut since, time)) as f64;
            let links = held.remove(&place).unwrap_or_else(|| {
                self.placed[place].footprint.iter().flat_map(|on| topology.links(&on.cells)).collect_vec()
            });
            for count in links.iter().map(|&link| link as usize) {
                shared -= i32::from(users[count] > 1);
                users[count] = if is_start { users[count] + 1 } else { users[count] - 1 };
                shared += i32::from(users[count] > 1);
            }
            held.extend(is_start.then_some((place, links)));
        }
        let footprints =
            self.placed.iter().filter_map(|placed| Some((placed.footprint.as_ref()?, jobs[placed.job].seconds)));
        let slack =
            footprints.clone().map(|(on, seconds)| on.extra_hosts.len() as f64 * f64::from(seconds)).sum::<f64>();
        NetworkSummary {
            hosts_lost_to_slack: slack / makespan.max(1) as f64,
            shared_links: link_seconds / makespan.max(1) as f64,
            mean_hops: mean(
                footprints.clone().filter(|(on, _)| on.cells.len() > 1).map(|(on, _)| on.measures.mean_hops),
            )
            .unwrap_or(0.0),
            io_hops: mean(footprints.filter_map(|(on, _)| on.measures.io_hops.map(f64::from))),
        }
    }

    /// The first time at which the running jobs times their slots is highest, and those jobs.
    pub fn busiest_moment<'a>(&'a self, jobs: &'a [LoggedJob]) -> (u64, impl Iterator<Item = &'a Placed>) {
        let counts = self.events(jobs).scan((0, 0), |(count, slots), (time, is_start, index)| {
            let sign = if is_start { 1 } else { -1 };
            (*count, *slots) = (*count + sign, *slots + sign * i128::from(jobs[self.placed[index].job].slots));
            Some((-*count * *slots, time))
        });
        let time = counts.min().map_or(0, |(_, time)| time);
        (
            time,
            self.placed.iter().filter(move |placed| {
                (placed.start..placed.start + u64::from(jobs[placed.job].seconds)).contains(&time)
            }),
        )
    }
}
