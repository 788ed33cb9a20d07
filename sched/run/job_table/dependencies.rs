//! `-w`: a submission is looked at again only when a job that it names has moved.
//!
//! Each test's answer follows from the store and never changes once it is known, and the store notes when a whole
//! condition has held. So a restart changes no outcome.

use std::ops::ControlFlow;

use ahash::{AHashMap, AHashSet};
use anyhow::Result;
use itertools::Itertools;
use jobs::{
    State,
    dependency::{Dependency, Target, Test},
};
use model::JobId;

use super::JobTable;

#[derive(Default)]
pub struct Dependents {
    /// The submissions that wait on each job or array.
    waiting_on: AHashMap<Target, Vec<u32>>,
    /// The jobs and arrays that have moved since those were last looked at.
    dirty: AHashSet<Target>,
}

impl Dependents {
    pub fn watch(&mut self, number: u32, dependency: &mut Dependency) {
        dependency.for_each_test(&mut |_, target| {
            self.waiting_on.entry(target).or_default().push(number);
            self.dirty.insert(target);
            None
        });
    }

    fn mark_dirty(&mut self, target: Target) {
        if self.waiting_on.contains_key(&target) {
            self.dirty.insert(target);
        }
    }
}

impl JobTable {
    pub(super) fn mark_dependents_dirty(&mut self, id: JobId) {
        let number = id.number();
        self.dependents.mark_dirty(Target { number, index: Some(id.index()) });
        if self.has_none_left_to_start(number) {
            self.dependents.mark_dirty(Target { number, index: None });
        }
    }

    fn has_none_left_to_start(&self, number: u32) -> bool {
        self.active.get(&number).is_none_or(|active| active.started as usize == active.unfinished.len())
    }

    /// Whether a round has ended with submissions to look at again.
    pub fn has_dirty_dependents(&self) -> bool {
        !self.dependents.dirty.is_empty()
    }

    pub fn settle_dependencies(&mut self) -> Result<()> {
        let dirty = std::mem::take(&mut self.dependents.dirty);
        let numbers = dirty.iter().flat_map(|target| &self.dependents.waiting_on[target]).copied();
        let mut answers = AHashMap::new();
        for number in numbers.unique().collect_vec() {
            let Some(mut dependency) = self.active.get_mut(&number).and_then(|active| active.dependency.take()) else {
                continue;
            };
            let mut store_error = None;
            dependency.for_each_test(&mut |test, target| {
                if !dirty.contains(&target) {
                    return None;
                }
                *answers.entry((test.clone(), target)).or_insert_with(|| {
                    self.answer(test, target).unwrap_or_else(|error| {
                        store_error = Some(error);
                        None
                    })
                })
            });
            if let Some(error) = store_error {
                return Err(error);
            }
            if dependency.holds() {
                self.mark_dependency_met(number)?;
            } else {
                self.active_mut(JobId::new(number, 0)).dependency = Some(dependency);
            }
        }
        for target in dirty {
            let has_finished = match target.index {
                Some(index) => self.state_of(JobId::new(target.number, index)).is_none(),
                None => !self.active.contains_key(&target.number),
            };
            if has_finished {
                self.dependents.waiting_on.remove(&target);
            }
        }
        Ok(())
    }

    fn mark_dependency_met(&mut self, number: u32) -> Result<()> {
        self.store.mark_dependency_met(number)?;
        for id in self.unfinished_of(number, None) {
            if self.state_of(id) == Some(State::Pending) {
                self.make_eligible(id);
            }
        }
        self.fill_array_limit(number);
        Ok(())
    }

    /// Nothing while the answer may still change.
    fn answer(&self, test: &Test, Target { number, index }: Target) -> Result<Option<bool>> {
        let records = &self.store.records;
        if let Some(index) = index {
            return Ok(records.job(JobId::new(number, index))?.and_then(|job| test.of(&job)));
        }
        if self.active.contains_key(&number) {
            return Ok((*test == Test::Started && self.has_none_left_to_start(number)).then_some(true));
        }
        // An array has started once none of it waits and some of it has run. For any other test all must pass.
        let deciding = *test == Test::Started;
        let mut answer = !deciding;
        let Some(submitted) = records.submission(number)? else { return Ok(Some(false)) };
        records.for_each_job(&submitted, 0, &State::FINISHED, |_, job| {
            if job.and_then(|job| test.of(&job)) == Some(deciding) {
                answer = deciding;
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        })?;
        Ok(Some(answer))
    }
}
