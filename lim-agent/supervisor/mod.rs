//! `lim-agent supervise`: the parent of one job at a time.
//!
//! It adopts every orphan below it, so its descendants are exactly its job. It needs no agent to enforce limits, and
//! keeps a job's end until it is told that that is stored. Between jobs it stays, which saves each an exec.

mod account;
mod command;
mod environment;
mod files;
mod launch;
mod memory;
mod paths;
pub mod pipes;
mod process;
mod record;
mod report;
mod running;
mod signals;
mod tree;

use std::{
    fs,
    io::{self, Read},
    os::{
        fd::AsFd,
        unix::{
            fs::PermissionsExt,
            net::{UnixListener, UnixStream},
        },
    },
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use jobs::{
    AttemptId, StartFailure,
    protocol::{AgentCommand, AgentReport, Launch, SupervisorHello, VERSION},
};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        resource::Resource,
        socket::{getsockopt, sockopt::PeerCredentials},
    },
};
use rpc::frames::{self, ReadError};

use self::{account::Account, running::Running};
pub use self::{environment::MARK, record::Record, tree::check_kernel};

/// A supervisor's `argv[0]`.
pub const PROCESS_NAME: &str = "job-supervisor";
const TICK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// The socket on which later agents call
    socket: PathBuf,
    /// The soft limit on open files that jobs get
    open_file_limit: u64,
}

/// The attempt that a supervisor has, until it is told to forget that.
struct Job {
    /// Its final report is there once `running` is not.
    record: Record,
    running: Option<Box<Running>>,
    /// Whether it has lasted until its first measurement. Only then is its start worth a report of its own.
    is_under_way: bool,
}

struct Supervisor {
    socket: PathBuf,
    record_path: PathBuf,
    listener: UnixListener,
    agent: Option<UnixStream>,
    own: Account,
    job: Option<Job>,
    /// The last attempt that it was given.
    last_attempt: Option<AttemptId>,
}

/// A socket that only this account can reach.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o600)).map(|()| listener)
}

/// Standard input is the agent, and standard output the listening socket.
pub fn run(Arguments { socket, open_file_limit }: Arguments) -> Result<()> {
    process::close_inherited_files()?;
    let agent = Some(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    let listener = UnixListener::from(io::stdout().as_fd().try_clone_to_owned()?);
    // Only a socket has an address, so a call by hand ends here.
    listener.local_addr()?;
    let mut exits = process::become_supervisor()?;
    process::set_soft_limit(Resource::RLIMIT_NOFILE, open_file_limit)?;
    let record_path = Record::path_beside(&socket);
    let mut supervisor =
        Supervisor { socket, record_path, listener, agent, own: Account::own(), job: None, last_attempt: None };
    while supervisor.is_needed() {
        let caller = supervisor.agent.as_ref().map_or(supervisor.listener.as_fd(), AsFd::as_fd);
        let mut files = [caller, exits.as_fd()].map(|file| PollFd::new(file, PollFlags::POLLIN));
        let is_quiet = poll(&mut files, supervisor.timeout()) == Ok(0);
        let [is_called, has_exit] = files.map(|file| file.any() == Some(true));
        if has_exit {
            _ = exits.read(&mut [0; 256])?;
        }
        if is_called {
            supervisor.on_call();
        }
        supervisor.poll_job();
        if is_quiet {
            supervisor.restore_files();
        }
    }
    Ok(supervisor.leave()?)
}

impl Supervisor {
    fn timeout(&self) -> PollTimeout {
        let Some(job) = &self.job else { return PollTimeout::NONE };
        let wait = job.running.as_ref().map_or(TICK, |running| running.time_to_next_look());
        PollTimeout::from(wait.as_millis() as u16 + 1)
    }

    /// An ended job is kept in memory, which no clearing of /dev/shm can touch, while an agent is to be expected.
    fn is_needed(&self) -> bool {
        let is_cluster_gone =
            || std::env::var_os("LSF_ENVDIR").is_some_and(|path| matches!(fs::exists(path), Ok(false)));
        match &self.job {
            _ if self.agent.is_some() => true,
            Some(job) => job.running.is_some() || !is_cluster_gone(),
            None => false,
        }
    }

    /// Leaves a record behind only if the scheduler has yet to hear of its attempt.
    fn leave(self) -> io::Result<()> {
        let undelivered = || {
            let mut record = Record::read(&self.record_path).filter(|it| Some(it.attempt.id) != self.last_attempt)?;
            let failure = StartFailure::NotDelivered;
            record.final_report = Some(AgentReport::NotStarted { attempt: record.attempt.id, failure });
            Some(record)
        };
        let unreported = self.job.map(|job| job.record).or_else(undelivered);
        if let Some(record) = &unreported {
            record.write(&self.record_path)?;
        }
        fs::remove_file(&self.socket).ok();
        if unreported.is_none() {
            fs::remove_file(&self.record_path)?;
        }
        Ok(())
    }

    fn restore_files(&mut self) {
        if !self.socket.exists()
            && let Ok(listener) = listen(&self.socket)
        {
            self.listener = listener;
        }
        if let Some(job) = &self.job
            && !self.record_path.exists()
        {
            job.record.write(&self.record_path).ok();
        }
    }

    /// A new agent is heard only after all that the last one sent.
    fn on_call(&mut self) {
        match self.agent.as_ref().map(frames::receive) {
            Some(Ok(command)) => self.handle_command(command),
            Some(Err(ReadError::Unreadable(command))) => self.tell(&AgentReport::about_unreadable(command)),
            Some(Err(ReadError::Broken(_))) => self.agent = None,
            None => self.accept_agent(),
        }
    }

    fn accept_agent(&mut self) {
        let is_own = |stream: &UnixStream| {
            getsockopt(stream, PeerCredentials).is_ok_and(|peer| peer.uid() == self.own.uid.as_raw())
        };
        self.agent = self.listener.accept().ok().map(|(stream, _)| stream).filter(is_own);
        let Some(job) = &self.job else { return };
        self.tell(&SupervisorHello { version: VERSION, attempt: job.record.attempt.clone() });
        match &job.record.final_report {
            Some(report) => self.tell(report),
            None if job.is_under_way => self.tell(&AgentReport::Started { attempt: job.record.attempt.id }),
            None => {}
        }
    }

    fn handle_command(&mut self, command: AgentCommand) {
        let Some(job) = &mut self.job else {
            if let AgentCommand::Start { attempt, launch } = command {
                self.start(attempt, &launch);
            }
            return;
        };
        if command.attempt() != job.record.attempt.id {
            return;
        }
        match (command, &mut job.running) {
            (AgentCommand::Forget { .. }, None) => self.job = None,
            (AgentCommand::Signal { signal, .. }, Some(_)) => signals::pass_on(signal),
            (AgentCommand::Suspend { .. }, Some(running)) => running.suspend(),
            (AgentCommand::Resume { .. }, Some(running)) => running.resume(),
            (AgentCommand::Terminate { grace, .. }, Some(running)) => running.kill(grace),
            _ => {}
        }
    }

    fn start(&mut self, attempt: AttemptId, launch: &Launch) {
        self.last_attempt = Some(attempt);
        let mut job = Job { record: Record::of(attempt, launch), running: None, is_under_way: false };
        match Running::start(attempt.job, launch, &self.own) {
            Ok(running) => job.running = Some(Box::new(running)),
            Err(error) => {
                let report = AgentReport::NotStarted { attempt, failure: StartFailure::Failed(format!("{error:#}")) };
                self.tell(&report);
                job.record.final_report = Some(report);
            }
        }
        self.job = Some(job);
    }

    fn poll_job(&mut self) {
        let Some(job) = &mut self.job else { return };
        let Some(running) = &mut job.running else { return };
        let attempt = job.record.attempt.id;
        if let Some(ending) = running.reap() {
            let report = AgentReport::Ended { attempt, ending };
            job.running = None;
            job.record.final_report = Some(report.clone());
            self.tell(&report);
        } else if let Some(usage) = running.look() {
            if !std::mem::replace(&mut job.is_under_way, true) {
                self.tell(&AgentReport::Started { attempt });
            }
            // An agent that has stopped reading must not stop the limits.
            if self.agent_has_room() {
                self.tell(&AgentReport::Usage { attempt, usage });
            }
        }
    }

    fn agent_has_room(&self) -> bool {
        let Some(agent) = &self.agent else { return false };
        poll(&mut [PollFd::new(agent.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(1)
    }

    /// If the agent is gone, reading will show that.
    fn tell(&self, message: &impl serde::Serialize) {
        if let Some(agent) = &self.agent {
            frames::send(agent, message).ok();
        }
    }
}
