//! The connections that each host may hold: the one on which it reports, and one that has yet to.
//!
//! An older connection is usually a half that a partition left behind, and has to go. But the newer one may be a second
//! agent's, so it takes the other's place only once the master has given it the host's session.

use ahash::AHashMap;
use model::HostName;
use tokio::task::{self, AbortHandle};

#[derive(Default)]
struct HostConnections {
    reporting: Option<AbortHandle>,
    candidate: Option<AbortHandle>,
}

/// Each connection is known by the task that serves it.
#[derive(Default)]
pub struct Connections(AHashMap<HostName, HostConnections>);

impl Connections {
    pub fn add(&mut self, host: HostName, connection: AbortHandle) {
        if let Some(older) = self.0.entry(host).or_default().candidate.replace(connection) {
            older.abort();
        }
    }

    /// Makes a connection the one on which its host reports.
    pub fn promote(&mut self, host: &HostName, id: task::Id) {
        if let Some(held) = self.0.get_mut(host)
            && let Some(connection) = held.candidate.take_if(|candidate| candidate.id() == id)
            && let Some(older) = held.reporting.replace(connection)
        {
            older.abort();
        }
    }

    pub fn remove(&mut self, host: &HostName, id: task::Id) {
        let Some(held) = self.0.get_mut(host) else { return };
        held.reporting.take_if(|connection| connection.id() == id);
        held.candidate.take_if(|connection| connection.id() == id);
        if held.reporting.is_none() && held.candidate.is_none() {
            self.0.remove(host);
        }
    }
}
