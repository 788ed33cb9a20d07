//! `-w`: a submission is looked at again only when a job that it names has moved.

use ahash::AHashMap;
use anyhow::Result;
use itertools::Itertools;
use jobs::{
    State,
    dependency::{Dependency, Target, Test},
};
use model::JobId;

use super::Book;

impl Book {
    pub(super) fn watch(&mut self, number: u32, dependency: &mut Dependency) {
        dependency.for_each_test(&mut |_, target| {
            self.dependents.entry(target).or_default().push(number);
            self.stirred.insert(target);
            None
        });
    }

    pub(super) fn stir(&mut self, id: JobId) {
        let whole = self.have_all_started(id.number()).then_some((id.number(), None));
        self.stirred.extend(
            whole
                .into_iter()
                .chain([(id.number(), Some(id.index()))])
                .filter(|target| self.dependents.contains_key(target)),
        );
    }

    fn have_all_started(&self, number: u32) -> bool {
        self.open.get(&number).is_none_or(|open| open.on_hosts as usize == open.unfinished.len())
    }

    /// Whether a round has ended with submissions to look at again.
    pub fn is_stirred(&self) -> bool {
        !self.stirred.is_empty()
    }

    pub fn settle_dependencies(&mut self) -> Result<()> {
        let (stirred, mut answers) = (std::mem::take(&mut self.stirred), AHashMap::new());
        for number in stirred.iter().flat_map(|target| &self.dependents[target]).copied().unique().collect_vec() {
            let Some(mut dependency) = self.open.get_mut(&number).and_then(|open| open.dependency.take()) else {
                continue;
            };
            let mut outcome = Ok(());
            dependency.for_each_test(&mut |test, target| {
                let answer = || self.answer(test, target).map_err(|error| outcome = Err(error)).ok().flatten();
                stirred
                    .contains(&target)
                    .then(|| *answers.entry((test.clone(), target)).or_insert_with(answer))
                    .flatten()
            });
            outcome?;
            if dependency.holds() {
                let pending = self
                    .unfinished_of(number, None)
                    .into_iter()
                    .filter(|&id| self.state_of(id) == Some(State::Pending));
                pending.collect_vec().into_iter().for_each(|id| self.offer(id));
                self.top_up(number);
            } else {
                self.open_mut(JobId::new(number, 0)).dependency = Some(dependency);
            }
        }
        for target @ (number, index) in stirred {
            if index
                .map_or(!self.open.contains_key(&number), |index| self.state_of(JobId::new(number, index)).is_none())
            {
                self.dependents.remove(&target);
            }
        }
        Ok(())
    }

    fn answer(&self, test: &Test, (number, index): Target) -> Result<Option<bool>> {
        match index {
            Some(index) => Ok(self.stored(JobId::new(number, index))?.and_then(|job| test.of(&job))),
            None if self.open.contains_key(&number) => {
                Ok((*test == Test::Started && self.have_all_started(number)).then_some(true))
            }
            None => {
                let (records, mut all_pass) = (&self.store.records, true);
                for submitted in records.submission(number, 0)?.iter() {
                    records.for_each_job(submitted, 0, &State::FINISHED, |_, job| {
                        all_pass = test.of(&job) == Some(true);
                        all_pass
                    })?;
                }
                Ok(Some(all_pass))
            }
        }
    }
}
