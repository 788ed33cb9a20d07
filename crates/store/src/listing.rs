//! A query's jobs, page by page.
//!
//! No transaction stays open between pages, and a page looks at a bounded number of rows. So neither a slow reader nor
//! a large array keeps the write-ahead log from being started again.

use std::{collections::VecDeque, ops::ControlFlow};

use jobs::{
    Millis,
    protocol::{Filter, JobRange, Listed, ListedJob, Page},
};

use crate::{Error, Records, Viewer};

const MAX_PAGE_BYTES: usize = 4 << 20;
/// The rows that one page may look at, whether it takes them or not.
const MAX_ROWS_READ: usize = 20_000;

/// Where a query stands.
pub struct Listing {
    filter: Filter,
    viewer: Viewer,
    /// Submissions that finished before this are left out.
    since: Millis,
    /// The submissions still to go through, once they are known.
    numbers: Option<VecDeque<u32>>,
    /// The index to go on from in the first of them.
    start: u32,
}

impl Listing {
    /// The start of the jobs of `filter`.
    pub fn new(mut filter: Filter, viewer: Viewer, since: Millis) -> Self {
        filter.ids.sort_by_key(|range| range.number);
        Listing { filter, viewer, since, numbers: None, start: 0 }
    }

    /// The next jobs, up to `room` of them. A page may be empty and yet not be the last.
    pub fn page(&mut self, records: &Records, mut room: usize) -> Result<Page, Error> {
        let mut numbers = match self.numbers.take() {
            Some(numbers) => numbers,
            None => records.numbers(&self.filter, &self.viewer, self.since)?.into(),
        };
        let mut submissions = Vec::new();
        let mut bytes = 0;
        let mut rows_read = 0;
        while let Some(&number) = numbers.front()
            && room > 0
            && bytes < MAX_PAGE_BYTES
            && rows_read < MAX_ROWS_READ
        {
            let submitted = records.submission(number)?.ok_or_else(|| Error::Damaged(number, "it is gone".into()))?;
            let ranges = self.ranges_of(number);
            let mut jobs = Vec::new();
            let mut next_index = None;
            records.for_each_job(&submitted, self.start, &self.filter.states, |id, job| {
                let index = id.index();
                if jobs.len() == room || rows_read == MAX_ROWS_READ {
                    next_index = Some(index);
                    return ControlFlow::Break(());
                }
                rows_read += 1;
                if let Some(job) = job
                    && (ranges.is_empty() || ranges.iter().any(|range| range.contains(index)))
                    && self.filter.takes_element(index, Some(&job))
                {
                    jobs.push(ListedJob { index, job, live: None });
                }
                ControlFlow::Continue(())
            })?;
            if next_index.is_none() {
                numbers.pop_front();
            }
            self.start = next_index.unwrap_or(0);
            room -= jobs.len();
            if !jobs.is_empty() {
                bytes += submitted.spec.command.len() + submitted.effective.requirement.len();
                submissions.push(Listed { submitted, jobs });
            }
        }
        let has_more = !numbers.is_empty();
        self.numbers = Some(numbers);
        Ok(Page { submissions, has_more })
    }

    /// The filter's job IDs that are about this submission.
    fn ranges_of(&self, number: u32) -> &[JobRange] {
        let ids = &self.filter.ids;
        &ids[ids.partition_point(|range| range.number < number)..ids.partition_point(|range| range.number <= number)]
    }
}
