//! The master epoch, which tells this run of the scheduler from every other.

use anyhow::Result;
use jobs::DispatchStamp;
use store::{Counter, Store};

pub struct MasterEpoch {
    next: DispatchStamp,
}

impl MasterEpoch {
    /// It is at least the time, so that a store which is restored from an older copy does not give one out again.
    pub fn begin(store: &Store) -> Result<Self> {
        let mut epoch = MasterEpoch { next: DispatchStamp::default() };
        let stored = store.records.counter(Counter::MasterEpoch)?;
        epoch.rise_above(stored.max(cli::now_millis().max(0) as u64), store)?;
        Ok(epoch)
    }

    pub fn get(&self) -> u64 {
        self.next.master_epoch
    }

    pub fn rise_above(&mut self, other: u64, store: &Store) -> Result<()> {
        if self.get() <= other {
            self.next = DispatchStamp { master_epoch: other.saturating_add(1), serial: 0 };
            store.set_counter(Counter::MasterEpoch, self.get())?;
        }
        Ok(())
    }

    pub fn next_stamp(&mut self) -> DispatchStamp {
        let stamp = self.next;
        self.next.serial += 1;
        stamp
    }
}
