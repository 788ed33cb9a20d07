//! The same jobs in a new planner.

use std::sync::Arc;

use itertools::Itertools;
use jobs::State;
use model::{JobId, Snapshot};
use planner::Rules;

use super::{Book, new_planner};

impl Book {
    /// Admits every unfinished job again, under these rules.
    pub fn reload(&mut self, rules: Arc<Rules>, snapshot: &Snapshot) {
        let old = std::mem::replace(&mut self.planner, new_planner(&rules, snapshot));
        let places = self.classes.admit_again(&rules, &mut self.planner);
        self.open.values_mut().for_each(|open| open.class = places[open.class]);
        for number in self.open.keys().copied().sorted_unstable() {
            self.unfinished_of(number, None).into_iter().for_each(|id| self.hand_over(id));
        }
        self.planner.succeed(&old);
        self.reasons.clear();
        (self.rules, self.explainer, self.has_new_usage, self.news.is_any) = (rules, None, true, true);
    }

    /// A reload drops the buckets that have emptied, and tries again the jobs that named a host which was not there.
    pub fn is_worth_reloading(&self, has_new_roster: bool) -> bool {
        let (all, in_use, has_refused) = self.classes.usage();
        all > 1000 + 2 * in_use + self.open.len() / 50 || (has_new_roster && has_refused)
    }

    fn hand_over(&mut self, id: JobId) {
        let open = &self.open[&id.number()];
        let is_let_through = open.throttle.as_ref().is_none_or(|throttle| throttle.inside.contains(&id.index()));
        match self.state_of(id) {
            Some(State::Pending) if open.dependency.is_none() && is_let_through => self.enqueue(id),
            Some(State::Running | State::Suspended) => self.resume(id),
            _ => {}
        }
    }
}
