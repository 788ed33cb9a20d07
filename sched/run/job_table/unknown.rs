//! Attempts that run on a host and that the store does not know, because it is an older copy. They are left to run,
//! and what they hold is charged until they end.

use ahash::AHashMap;
use jobs::{AttemptId, protocol::HeldAttempt};
use model::{Allocation, HostName, JobId};

use super::JobTable;

/// No submission gets this number. Unknown attempts are its elements in the planner, since theirs may be in use.
pub const RESERVED_NUMBER: u32 = u32::MAX;

struct Unknown {
    id_in_planner: JobId,
    allocation: Allocation,
}

#[derive(Default)]
pub struct UnknownAttempts {
    by_host: AHashMap<HostName, AHashMap<AttemptId, Unknown>>,
    next_index: u32,
}

impl JobTable {
    /// Takes a host's list of them, in place of its last.
    pub fn set_unknown_attempts(&mut self, host: &HostName, attempts: Vec<HeldAttempt>) {
        for old in self.unknown.by_host.remove(host).unwrap_or_default().values() {
            self.planner.release(old.id_in_planner);
        }
        for HeldAttempt { id, allocation } in attempts {
            let id_in_planner = JobId::new(RESERVED_NUMBER, self.unknown.next_index);
            self.unknown.next_index += 1;
            self.planner.resume(id_in_planner, &allocation, cli::now().seconds, None);
            self.unknown.by_host.entry(host.clone()).or_default().insert(id, Unknown { id_in_planner, allocation });
        }
        self.changes.is_any = true;
    }

    /// Frees what an attempt holds, if it is one of them.
    pub fn release_unknown_attempt(&mut self, host: &HostName, attempt: AttemptId) {
        if let Some(unknown) = self.unknown.by_host.get_mut(host).and_then(|attempts| attempts.remove(&attempt)) {
            self.planner.release(unknown.id_in_planner);
            self.changes.is_any = true;
        }
    }

    /// Charges them all to a new planner.
    pub(super) fn charge_unknown_attempts(&mut self) {
        for unknown in self.unknown.by_host.values().flat_map(|attempts| attempts.values()) {
            self.planner.resume(unknown.id_in_planner, &unknown.allocation, cli::now().seconds, None);
        }
    }
}
