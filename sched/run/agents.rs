//! The links to the hosts' agents, and which hosts therefore take work.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ahash::{AHashMap, AHashSet};
use anyhow::Result;
use jobs::{Event, Millis, protocol::AgentCommand};
use model::{HostName, JobId, Snapshot, Text, builtin::STATUS};
use planner::Access;
use rpc::frames::Mailbox;

use super::{job_table::JobTable, server::AgentLink};

/// For how long a job stays `RUN` after its agent or the scheduler has gone away, since either may be restarting.
const ABSENCE_GRACE: Duration = Duration::from_secs(15);

/// An agent that is in touch.
pub struct Agent {
    pub link_number: u64,
    pub mailbox: Mailbox,
    pub host_epoch: u64,
    /// The only users whose jobs it runs, if not all.
    pub users: Option<Arc<[Text]>>,
    /// The jobs that may be with one of its supervisors that has not said what it runs.
    pub unaccounted_jobs: AHashSet<JobId>,
}

pub struct Agents {
    /// Whether the planner has yet to learn which hosts take work.
    pub has_changed: bool,
    pub closed: AHashSet<HostName>,
    linked: AHashMap<HostName, Agent>,
    /// When each agent that has lately gone did so.
    left: AHashMap<HostName, Instant>,
    started: Instant,
    started_at: Millis,
    /// They go out once the round is on disk.
    commands: Vec<(HostName, AgentCommand)>,
}

pub fn reports_load(snapshot: &Snapshot, host: &HostName) -> bool {
    snapshot.roster.find(host.as_str()).is_some_and(|host| snapshot.value(host, STATUS).text() != Some("unavail"))
}

impl Agents {
    pub fn new(closed: Vec<Text>) -> Self {
        Agents {
            has_changed: true,
            closed: closed.iter().filter_map(|name| name.parse().ok()).collect(),
            linked: AHashMap::new(),
            left: AHashMap::new(),
            started: Instant::now(),
            started_at: cli::now_millis(),
            commands: Vec::new(),
        }
    }

    pub fn command(&mut self, host: HostName, command: AgentCommand) {
        self.commands.push((host, command));
    }

    /// A command that finds no agent is not kept: what the next one must be told is worked out when it connects.
    pub fn send_commands(&mut self) {
        for (host, command) in self.commands.drain(..) {
            if let Some(agent) = self.linked.get(&host) {
                agent.mailbox.post(&command);
            }
        }
    }

    pub fn get(&self, host: &HostName) -> Option<&Agent> {
        self.linked.get(host)
    }

    pub fn access(&self, host: &HostName) -> Access {
        let agent = self.linked.get(host);
        Access {
            is_closed: self.closed.contains(host),
            is_unreachable: agent.is_none(),
            users: agent.and_then(|agent| agent.users.clone()),
            barred_users: Vec::new(),
        }
    }

    pub fn on_connect(&mut self, host: HostName, agent: Agent) {
        self.left.remove(&host);
        self.linked.insert(host, agent);
        self.has_changed = true;
    }

    pub fn on_disconnect(&mut self, link: &AgentLink) {
        if self.linked.get(&link.host).is_some_and(|agent| agent.link_number == link.number) {
            self.linked.remove(&link.host);
            self.left.insert(link.host.clone(), Instant::now());
            self.has_changed = true;
        }
    }

    /// Makes the jobs of hosts that cannot be heard `UNKWN`, and those of the others `RUN` again.
    pub fn mark_lost_hosts(&mut self, table: &mut JobTable) -> Result<()> {
        self.left.retain(|_, since| since.elapsed() < ABSENCE_GRACE);
        let has_just_started = self.started.elapsed() < ABSENCE_GRACE;
        let mut events = Vec::new();
        for (host, ids) in table.busy_hosts() {
            let reports = reports_load(table.planner.snapshot(), host);
            let agent = if reports { self.linked.get(host) } else { None };
            let may_be_restarting = reports && self.left.contains_key(host);
            for &id in ids {
                let job = table.job(id).expect("a job on a host has a history");
                let is_heard = agent.is_some_and(|agent| !agent.unaccounted_jobs.contains(&id));
                let is_inherited = || job.current_attempt().is_some_and(|attempt| attempt.start < self.started_at);
                if is_heard && job.is_host_lost() {
                    events.push((id, Event::HostBack));
                } else if !(is_heard || job.is_host_lost() || may_be_restarting || (has_just_started && is_inherited()))
                {
                    events.push((id, Event::HostLost));
                }
            }
        }
        for (id, event) in events {
            table.apply(id, cli::now_millis(), event)?;
        }
        Ok(())
    }
}
