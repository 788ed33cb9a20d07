//! The same jobs in a new planner.

use std::sync::Arc;

use jobs::State;
use model::Snapshot;
use planner::Rules;

use super::{JobTable, new_planner};

impl JobTable {
    /// Admits every waiting job again, under these rules. A running job keeps its allocation.
    pub fn reload(&mut self, rules: Arc<Rules>, snapshot: &Snapshot) {
        let old_planner = std::mem::replace(&mut self.planner, new_planner(&rules, snapshot));
        self.rules = rules;
        let renumbering = self.classes.admit_again(&self.rules, &mut self.planner);
        for active in self.active.values_mut() {
            active.class = renumbering.of(active.class);
        }
        self.retry_buckets.clear();
        for number in self.active_numbers() {
            for id in self.unfinished_of(number, None) {
                self.choose_retry_bucket(id);
                match self.state_of(id) {
                    Some(State::Pending) if self.is_eligible(id) => self.enqueue(id),
                    Some(State::Running | State::Suspended) => self.charge_allocation(id),
                    _ => {}
                }
            }
        }
        self.charge_unknown_attempts();
        self.planner.succeed(&old_planner);
        self.reasons.clear();
        self.has_new_usage = true;
        self.changes.is_any = true;
    }

    /// Whether so many classes or buckets have emptied that it pays to drop them, which a reload does.
    pub fn has_much_garbage(&self) -> bool {
        let in_use = self.classes.in_use().count();
        let allowance = 1000 + 2 * in_use + self.active.len() / 50;
        let outside_classes = self.retry_buckets.len() + self.planner.running_jobs();
        self.classes.count() > allowance || self.planner.buckets().len() > allowance + 2 * outside_classes
    }

    /// Whether some job is refused by the rules, perhaps for naming a host that was not there.
    pub fn has_refused_jobs(&self) -> bool {
        self.classes.in_use().any(|class| self.classes[class].admission.is_err())
    }
}
