//! What the master and any other agent have in common.

use anyhow::Result;
use formats::config::AgentSettings;
use rpc::Report;

/// What an agent is to its cluster.
pub trait Role {
    /// Its own part of the configuration that is in force.
    fn settings(&self) -> AgentSettings;
    /// Publishes a report. An error ends the agent.
    fn publish(&mut self, report: Report) -> Result<()>;
    /// Reads the configuration again. If that fails, the old one stays.
    fn reconfigure(&mut self) -> Result<()>;
}
