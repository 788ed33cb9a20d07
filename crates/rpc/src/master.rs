//! What the server needs of the master's agent.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use model::HostName;
use tokio::net::UnixStream;

use crate::{Assignment, Error, Fingerprint, Report, SnapshotSource};

/// The other end of a connection.
#[derive(Clone, Debug)]
pub struct Peer {
    /// Where it is.
    pub address: SocketAddr,
    /// Its certificate, which the authority issued.
    pub fingerprint: Fingerprint,
}

/// An agent on another host.
#[derive(Clone, Debug)]
pub struct RemoteAgent {
    /// Its connection.
    pub peer: Peer,
    /// It is the same on all the connections of one run of an agent, and tells that from any other with its name.
    pub instance: u64,
}

/// What the master has to say to an agent.
pub enum Notice {
    /// What its ELIMs are to do from now on.
    Assigned(Assignment),
    /// An agent at this address has asked for its name, and has been refused.
    RivalRefused(IpAddr),
    /// Its session is over, for this reason.
    Ended(Error),
}

/// Takes notices to an agent.
pub type Outbox = Box<dyn Fn(Notice) + Send>;

/// What the master's agent does with its peers.
pub trait Master: SnapshotSource {
    /// One stream of reports. Dropping it says that the stream has ended.
    type Session: Session;

    /// The host that a peer is, if it is welcome.
    fn admit(&self, peer: &Peer) -> Result<HostName, Error>;
    /// Starts the session of an admitted host, unless another agent has it.
    fn open(self: Arc<Self>, host: HostName, agent: RemoteAgent, outbox: Outbox) -> Result<Self::Session, Error>;
    /// A connection to the scheduler, which has been told that it is for this user of the peer, or for the peer itself.
    fn scheduler(&self, peer: &Peer, user: Option<&str>) -> impl Future<Output = Result<UnixStream, Error>> + Send;
    /// Hears of a peer that was turned away or cut off.
    fn refused(&self, address: SocketAddr, reason: &Error);
}

/// Where one host's reports go.
pub trait Session: Send + 'static {
    /// Takes a report that has been `delay` on its way, or says why the session is over.
    fn report(&mut self, report: &Report, delay: Duration) -> Result<(), Error>;
}
