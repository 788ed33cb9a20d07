//! A query's jobs, page by page. No transaction stays open between pages, so a slow reader holds nothing up.

use std::collections::VecDeque;

use jobs::{
    Millis,
    protocol::{Filter, Listed},
};

use crate::{Error, Records};

/// Where a query stands.
pub struct Listing {
    filter: Filter,
    /// The submissions still to go through, once they are known.
    numbers: Option<VecDeque<u32>>,
    /// The index to go on from in the first of them.
    start: u32,
}

impl Listing {
    /// The start of the jobs of `filter`.
    pub fn new(mut filter: Filter) -> Self {
        filter.ids.sort_by_key(|(number, _)| *number);
        Listing { filter, numbers: None, start: 0 }
    }

    /// Whether another page may have jobs.
    pub fn has_more(&self) -> bool {
        self.numbers.as_ref().is_none_or(|numbers| !numbers.is_empty())
    }

    /// The next so many jobs, less the submissions that finished before `since`.
    pub fn page(&mut self, records: &Records, since: Millis, mut room: usize) -> Result<Vec<Listed>, Error> {
        const MOST_BYTES: usize = 4 << 20;
        let (filter, mut page, mut bytes) = (&self.filter, Vec::new(), 0);
        let numbers = self.numbers.take().map_or_else(|| records.numbers(filter, since).map(VecDeque::from), Ok)?;
        let numbers = self.numbers.insert(numbers);
        while let Some(&number) = numbers.front().filter(|_| room > 0 && bytes < MOST_BYTES) {
            let submitted =
                records.submission(number, 0)?.ok_or_else(|| Error::Damaged(number, "it is gone".into()))?;
            let first = filter.ids.partition_point(|(other, _)| *other < number);
            let asked =
                filter.ids[first..].iter().take_while(|(other, _)| *other == number).map(|(_, indices)| indices);
            let (mut jobs, mut rest) = (Vec::new(), None);
            records.for_each_job(&submitted, self.start, &filter.states, |id, job| {
                let holds =
                    |indices: &Option<jobs::Indices>| indices.as_ref().is_none_or(|some| some.contains(id.index()));
                let is_on = |host: &model::Text| {
                    let mut holdings = job.dispatch().into_iter().flat_map(|(_, dispatch)| &dispatch.holdings);
                    holdings.any(|holding| holding.tasks > 0 && holding.host.eq_ignore_ascii_case(host))
                };
                let is_wanted = (filter.ids.is_empty() || asked.clone().any(holds))
                    && filter.name.as_ref().is_none_or(|(_, indices)| holds(indices))
                    && filter.host.as_ref().is_none_or(is_on);
                match is_wanted {
                    true if jobs.len() == room => rest = Some(id.index()),
                    true => jobs.push((id.index(), job, None)),
                    false => {}
                }
                rest.is_none()
            })?;
            numbers.pop_front_if(|_| rest.is_none());
            (self.start, room) = (rest.unwrap_or(0), room - jobs.len());
            if !jobs.is_empty() {
                bytes += submitted.spec.command.len() + submitted.combined.len();
                page.push(Listed { submitted, jobs });
            }
        }
        Ok(page)
    }
}
