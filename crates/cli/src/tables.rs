//! A cluster's tables, wherever they are.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use model::{ResourceId, Schema, Snapshot};
use table::Reader;
use workers::Workers;

use crate::{Cluster, RELAY_SOCKET};

/// Takes one snapshot after another, as a [`Reader`] does.
pub enum Tables {
    /// They are in this host's shared memory.
    Here(Box<Reader>),
    /// This host's agent fetches them from the master, always whole.
    Relayed(PathBuf, Snapshot),
}

impl Tables {
    /// What was last read.
    pub fn snapshot(&self) -> &Snapshot {
        match self {
            Tables::Here(reader) => reader.snapshot(),
            Tables::Relayed(_, snapshot) => snapshot,
        }
    }

    /// Follows the tables to their current hosts.
    pub fn refresh_roster(&mut self) -> Result<&Snapshot> {
        match self {
            Tables::Here(reader) => _ = reader.refresh_roster()?,
            Tables::Relayed(relay, snapshot) => *snapshot = rpc::fetch_snapshot(relay)?,
        }
        Ok(self.snapshot())
    }

    /// Then gives those hosts at least the `wanted` dynamic resources.
    pub fn refresh_load(&mut self, wanted: &[ResourceId], workers: &Workers) -> Result<&Snapshot> {
        match self {
            Tables::Here(reader) => Ok(reader.refresh_load(wanted, workers)?),
            Tables::Relayed(_, snapshot) => Ok(snapshot),
        }
    }

    /// Reads everything afresh.
    pub fn refresh(&mut self, workers: &Workers) -> Result<&Snapshot> {
        let dynamics = self.refresh_roster()?.schema().ids(|resource| resource.dynamic);
        self.refresh_load(&dynamics, workers)
    }
}

impl Cluster {
    /// Opens the tables. The snapshot may have no load yet.
    pub fn tables(&self) -> Result<Tables> {
        Ok(match self.relay()? {
            Some(relay) => Tables::Relayed(relay.clone(), rpc::fetch_snapshot(&relay)?),
            None => Tables::Here(Box::new(Reader::open(&self.names)?)),
        })
    }

    /// The cluster as it is now.
    pub fn snapshot(&self) -> Result<Snapshot> {
        match self.tables()? {
            Tables::Here(mut reader) => {
                reader.refresh()?;
                Ok(reader.into_snapshot())
            }
            Tables::Relayed(_, snapshot) => Ok(snapshot),
        }
    }

    /// Just its resources, which where the tables are kept is much quicker.
    pub fn schema(&self) -> Result<Arc<Schema>> {
        Ok(if self.relay()?.is_some() { self.snapshot()?.roster.schema.clone() } else { table::schema(&self.names)? })
    }

    /// The socket through which to fetch the tables, unless they are kept here.
    fn relay(&self) -> Result<Option<PathBuf>> {
        let relay = self.sockets(RELAY_SOCKET)?.into_iter().next();
        Ok(if relay.is_some() && table::writers(&self.names)?.is_empty() { relay } else { None })
    }
}
