//! The attempts that this host has been given, until the scheduler has it forget them.

use std::time::{Duration, Instant};

use ahash::{AHashMap, AHashSet};
use anyhow::Result;
use indexmap::IndexMap;
use jobs::{
    AttemptId, Cause, Ending, StartFailure, Usage,
    protocol::{AgentCommand, AgentHello, AgentReport, Greeting, HeldAttempt, Launch, Request, Unreadable},
};
use model::Allocation;
use rpc::frames::Mailbox;
use shm::FileId;

use super::{Event, Events, Setup, processes, spool::Spool, supervisors::Supervisor};
use crate::supervisor::{self, Record};

/// For how long a supervisor with no job is kept for the next.
const IDLE_TIME: Duration = Duration::from_secs(120);

struct Attempt {
    allocation: Allocation,
    /// Nothing if it never got one.
    supervisor: Option<FileId>,
    has_started: bool,
    /// What it has used, if the scheduler has yet to hear that.
    usage: Option<Usage>,
    final_report: Option<AgentReport>,
}

struct IdleSupervisor {
    id: FileId,
    since: Instant,
}

pub struct Attempts {
    setup: Setup,
    spool: Spool,
    events: Events,
    scheduler: Option<Mailbox>,
    attempts: IndexMap<AttemptId, Attempt>,
    /// The living ones.
    supervisors: AHashMap<FileId, Supervisor>,
    /// The latest last.
    idle: Vec<IdleSupervisor>,
    /// The supervisors that have no record and have not said what they run.
    unidentified: AHashSet<FileId>,
}

impl Attempts {
    /// Takes over from an earlier agent. It waits for no supervisor, since one may be stopped.
    pub fn take_over(setup: Setup, events: Events) -> Result<Self> {
        supervisor::check_kernel()?;
        let spool = Spool::open(&setup.names, &setup.host)?;
        let mut living = processes::living_supervisors(&spool)?;
        let mut ids = spool.supervisor_ids()?;
        ids.extend(living.keys());
        let mut this = Attempts {
            setup,
            spool,
            events,
            scheduler: None,
            attempts: IndexMap::new(),
            supervisors: AHashMap::new(),
            idle: Vec::new(),
            unidentified: AHashSet::new(),
        };
        for id in ids {
            if !this.hold_recorded(id) && !this.spool.has_empty_record(id) {
                this.unidentified.insert(id);
            }
            match living.remove(&id) {
                Some(process) => {
                    this.supervisors.insert(id, Supervisor::adopt(id, process, &this.spool, &this.events));
                }
                None => this.on_supervisor_exit(id),
            }
        }
        Ok(this)
    }

    /// Enters the attempt that a supervisor's record names, and says whether there is one.
    fn hold_recorded(&mut self, id: FileId) -> bool {
        let Some(record) = self.spool.record(id) else { return false };
        self.spool.note_dispatch(record.attempt.id, record.stamp);
        self.hold(record.attempt, Some(id));
        true
    }

    fn hold(&mut self, HeldAttempt { id, allocation }: HeldAttempt, supervisor: Option<FileId>) {
        let attempt = Attempt { allocation, supervisor, has_started: false, usage: None, final_report: None };
        self.attempts.entry(id).or_insert(attempt);
    }

    pub fn on_event(&mut self, event: Event) {
        match event {
            Event::SchedulerConnected(mailbox) => self.register(mailbox),
            Event::SchedulerDisconnected => self.scheduler = None,
            Event::Command(command) => self.handle_command(command),
            Event::UnreadableCommand(command) => self.on_unreadable(command),
            Event::SupervisorConnected(id, attempt, mailbox) => self.on_supervisor_connect(id, attempt, mailbox),
            Event::SupervisorExited(id) => self.on_supervisor_exit(id),
            Event::Report(report) => self.on_report(report),
            Event::Sampled => self.poll(),
        }
    }

    fn tell_scheduler(&self, report: &AgentReport) {
        if let Some(scheduler) = &self.scheduler {
            scheduler.post(report);
        }
    }

    fn register(&mut self, scheduler: Mailbox) {
        let held = |(&id, attempt): (&AttemptId, &Attempt)| HeldAttempt { id, allocation: attempt.allocation.clone() };
        let hello = AgentHello {
            host: self.setup.host.as_str().into(),
            only_user: (!nix::unistd::geteuid().is_root()).then(cli::this_user),
            host_epoch: self.spool.epoch(),
            attempts: self.attempts.iter().map(held).collect(),
            has_unidentified_supervisor: !self.unidentified.is_empty(),
            history: self.spool.history(),
        };
        scheduler.post(&Greeting::with(&Request::RegisterAgent(hello)));
        for (&id, attempt) in &self.attempts {
            match &attempt.final_report {
                Some(report) => scheduler.post(report),
                None if attempt.has_started => scheduler.post(&AgentReport::Started { attempt: id }),
                None => {}
            }
        }
        self.scheduler = Some(scheduler);
    }

    /// Ends the connection, so that the scheduler gets a new account of this host with the next.
    fn register_again(&mut self) {
        self.scheduler = None;
    }

    fn handle_command(&mut self, command: AgentCommand) {
        let id = command.attempt();
        if let AgentCommand::Start { launch, .. } = &command {
            if self.attempts.contains_key(&id) {
                return;
            }
            let supervisor = self.assign_supervisor(id, launch);
            self.hold(HeldAttempt { id, allocation: launch.allocation.clone() }, supervisor.as_ref().ok().copied());
            if let Err(cause) = supervisor {
                let failure = StartFailure::Failed(format!("no supervisor: {cause}"));
                self.on_report(AgentReport::NotStarted { attempt: id, failure });
            }
        }
        let Some(attempt) = self.attempts.get(&id) else { return };
        let is_forgotten = matches!(command, AgentCommand::Forget { .. });
        let supervisor_id = attempt.supervisor;
        if let Some(supervisor) = supervisor_id.and_then(|id| self.supervisors.get_mut(&id)) {
            supervisor.send(command);
        }
        if is_forgotten {
            self.attempts.swap_remove(&id);
            if let Some(supervisor_id) = supervisor_id {
                self.retire(supervisor_id);
            }
        }
    }

    /// Finds or starts a supervisor, and records that it has the attempt before it is told so.
    fn assign_supervisor(&mut self, attempt: AttemptId, launch: &Launch) -> std::io::Result<FileId> {
        let id = match self.idle.pop() {
            Some(idle) => idle.id,
            None => self.spawn_supervisor()?,
        };
        let record = Record::of(attempt, launch);
        if let Err(cause) = record.write(&self.spool.record_path(id)) {
            self.retire(id);
            return Err(cause);
        }
        self.spool.note_dispatch(attempt, launch.stamp);
        Ok(id)
    }

    fn spawn_supervisor(&mut self) -> std::io::Result<FileId> {
        let id = FileId::random();
        let spawned = Supervisor::spawn(id, &self.setup, &self.spool, &self.events);
        self.supervisors.insert(id, spawned.inspect_err(|_| self.spool.clear(id))?);
        Ok(id)
    }

    /// Keeps a supervisor that has no attempt any more for the next, or lets it go.
    fn retire(&mut self, id: FileId) {
        match self.supervisors.get(&id) {
            // It may be of an older release.
            Some(supervisor) if supervisor.is_adopted => {
                self.supervisors.remove(&id);
            }
            Some(_) => self.idle.push(IdleSupervisor { id, since: Instant::now() }),
            None => self.spool.clear(id),
        }
    }

    fn on_unreadable(&mut self, command: Unreadable) {
        tracing::error!("from the scheduler: {}", cli::printable(&command.to_string()));
        let report = AgentReport::about_unreadable(command);
        if let AgentReport::NotStarted { attempt, .. } = report {
            // A start that is sent again must not end the attempt that it has already begun.
            if self.attempts.contains_key(&attempt) {
                return;
            }
            self.hold(HeldAttempt { id: attempt, allocation: Allocation::default() }, None);
        }
        self.on_report(report);
    }

    fn on_report(&mut self, report: AgentReport) {
        match report {
            AgentReport::Usage { attempt, usage } => {
                if let Some(attempt) = self.attempts.get_mut(&attempt) {
                    attempt.usage = Some(usage);
                }
                return;
            }
            AgentReport::Started { attempt } => {
                if let Some(attempt) = self.attempts.get_mut(&attempt) {
                    attempt.has_started = true;
                }
            }
            AgentReport::NotStarted { attempt, .. } | AgentReport::Ended { attempt, .. } => {
                let Some(attempt) = self.attempts.get_mut(&attempt).filter(|it| it.final_report.is_none()) else {
                    return;
                };
                attempt.final_report = Some(report.clone());
                attempt.usage = None;
            }
            AgentReport::NotUnderstood(_) => {}
        }
        self.tell_scheduler(&report);
    }

    fn on_supervisor_connect(&mut self, id: FileId, attempt: HeldAttempt, mailbox: Mailbox) {
        let Some(supervisor) = self.supervisors.get_mut(&id) else { return };
        supervisor.connect(mailbox);
        if !self.attempts.contains_key(&attempt.id) {
            self.hold(attempt, Some(id));
            self.unidentified.remove(&id);
            self.register_again();
        }
    }

    /// A dead supervisor's files stay until its attempt is forgotten, as a sign for the next agent.
    fn on_supervisor_exit(&mut self, id: FileId) {
        self.idle.retain(|idle| idle.id != id);
        let session = self.supervisors.remove(&id).map(|supervisor| supervisor.pid);
        if self.unidentified.remove(&id) {
            self.register_again();
            // One that ends in good order deletes its socket.
            if !self.hold_recorded(id) && self.spool.socket_path(id).exists() {
                tracing::warn!("a supervisor has died with no record of its job, so any job that is not found is lost");
                processes::kill_strays(id, session);
                self.spool.start_new_epoch().unwrap_or_else(|error| tracing::error!("{error:#}"));
            }
        }
        let Some((&attempt, held)) = self.attempts.iter().find(|(_, held)| held.supervisor == Some(id)) else {
            self.spool.clear(id);
            return;
        };
        if held.final_report.is_some() {
            return;
        }
        let record = self.spool.record(id).filter(|record| record.attempt.id == attempt);
        let report = record.and_then(|record| record.final_report).unwrap_or_else(|| {
            processes::kill_strays(id, session);
            AgentReport::Ended { attempt, ending: Ending::because(Cause::Lost) }
        });
        self.on_report(report);
    }

    fn poll(&mut self) {
        for (&id, attempt) in &mut self.attempts {
            if let Some((usage, scheduler)) = attempt.usage.take().zip(self.scheduler.as_ref()) {
                scheduler.post(&AgentReport::Usage { attempt: id, usage });
            }
        }
        let stale = self.idle.partition_point(|idle| idle.since.elapsed() > IDLE_TIME);
        for idle in self.idle.drain(..stale) {
            self.supervisors.remove(&idle.id);
        }
        self.spool.restore().unwrap_or_else(|error| tracing::error!("{error:#}"));
    }
}
