//! What commands, the scheduler, agents and supervisors say to each other.
//!
//! A connection to the scheduler starts with one [`Greeting`]. Each reply is a `Result<T, String>`, with the `T` that
//! the request names. `tests/messages.rs` pins the bytes of every message.

mod commands;
mod hosts;
mod unreadable;

use model::{Text, policy::NameList};
use serde::{Deserialize, Serialize};

pub use self::{commands::*, hosts::*, unreadable::Unreadable};

/// The version of these messages. It rises when one side must know whether the other has some ability.
pub const VERSION: u32 = 2;

/// The first message on a connection to the scheduler.
#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting<R = Request> {
    /// The sender's [`VERSION`].
    pub version: u32,
    /// What it wants.
    pub request: R,
}

impl<'a> Greeting<&'a Request> {
    /// This release's greeting.
    pub fn with(request: &'a Request) -> Self {
        Greeting { version: VERSION, request }
    }
}

/// What a connection to the scheduler is for.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// From the master's agent: who is at the far end of this connection. That one's own greeting follows.
    ForwardedPeer(ForwardedPeer),
    /// From a host's agent. [`AgentReport`]s follow, and the replies are bare [`AgentCommand`]s.
    RegisterAgent(AgentHello),
    /// Gives a `Vec<Result<Receipt, String>>`.
    Submit(Batch),
    /// Gives [`Page`]s.
    List(Query),
    /// Gives a [`Controlled`].
    Control(Control),
    /// Gives `()` once a submission has finished.
    Wait {
        /// The submission.
        number: u32,
    },
    /// Gives an unfinished submission's [`Payload`](crate::Payload).
    Payload {
        /// The submission.
        number: u32,
    },
    /// Gives the board.
    Board,
    /// Gives the last cycle's record.
    Cycle,
    /// Gives the policy in force, and the planner's ledger.
    Ledger,
    /// `badmin hopen`. Gives the hosts' names as a `Vec<Text>`.
    OpenHosts {
        /// The hosts.
        hosts: NameList,
    },
    /// `badmin hclose`. Gives the same.
    CloseHosts {
        /// The hosts.
        hosts: NameList,
    },
    /// Reads the lsb.* files again, and gives the warnings as a `Vec<String>`.
    Reconfigure,
}

/// The far end of a connection that the master's agent has carried from another host.
#[derive(Debug, Serialize, Deserialize)]
pub struct ForwardedPeer {
    /// The host, by its certificate.
    pub host: Text,
    /// The user, by that host's word; nothing if it is the agent itself.
    pub user: Option<Text>,
    /// The only users for whom the host was enrolled; empty for all.
    pub users: Vec<Text>,
}
