//! The tables hold what hosts report. What running jobs have taken of that, only the scheduler knows.

use std::{borrow::Cow, sync::Arc};

use anyhow::Result;
use board::HostStatus;
use model::{Column, Snapshot, builtin};

use crate::Cluster;

impl Cluster {
    /// A snapshot as the next job would find it: less the slots and reservations of running jobs, if there is a scheduler.
    pub fn less_running_jobs<'a>(&self, snapshot: &'a Snapshot) -> Result<Cow<'a, Snapshot>> {
        let Some(board) = self.board_if_any()? else { return Ok(Cow::Borrowed(snapshot)) };
        let mut left = snapshot.clone();
        for (host, index) in
            board.hosts.iter().filter_map(|host| Some((host, snapshot.roster.find(&host.name)?.index())))
        {
            let taken = match host.status {
                HostStatus::Exclusive => host.slots.into(),
                _ => host.taken.running + host.taken.suspended,
            };
            left.load[builtin::SLOTS.index()][index] -= taken as f64;
            if host.status == HostStatus::Closed {
                left.load[builtin::STATUS.index()][index] = left.strings.intern("closed");
            }
            for (id, amount) in
                host.left.iter().filter_map(|(name, amount)| Some((snapshot.schema().find(name)?, *amount)))
            {
                if snapshot.schema()[id].dynamic {
                    left.load[id.index()][index] = amount;
                } else if let Column::Cells(cells) = &mut Arc::make_mut(&mut left.roster).columns[id.index()] {
                    cells[index] = amount;
                }
            }
        }
        Ok(Cow::Owned(left))
    }
}
