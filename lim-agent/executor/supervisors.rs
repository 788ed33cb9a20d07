//! The agent's end of each supervisor.
//!
//! A supervisor counts as dead only once its process is. A connection that breaks is made again, and a message that
//! cannot be read is logged.

use std::{
    io,
    os::{
        fd::OwnedFd,
        unix::{net, process::CommandExt},
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use jobs::protocol::{AgentCommand, SupervisorHello};
use procfs::{ProcError, process::Process};
use rpc::frames::{self, Mailbox, ReadError};
use shm::{FileId, Namespace};
use tokio::{io::BufReader, net::unix::OwnedReadHalf};

use super::{Event, Events, LONGEST_PAUSE, Setup, spool::Spool};
use crate::supervisor::{self, Record};

/// Dropping this tells a supervisor with no job to exit.
pub struct Supervisor {
    /// Nothing until an adopted one has answered.
    mailbox: Option<Mailbox>,
    /// The commands that wait for that.
    unsent: Vec<AgentCommand>,
    pub is_adopted: bool,
    /// It leads a session of this number.
    pub pid: i32,
}

impl Supervisor {
    /// Its files are there before it is, so that no later agent can miss it.
    pub fn spawn(id: FileId, setup: &Setup, spool: &Spool, events: &Events) -> io::Result<Self> {
        let socket = spool.socket_path(id);
        Record::open_for_writing(&spool.record_path(id))?;
        let listener = supervisor::listen(&socket)?;
        let (ours, theirs) = net::UnixStream::pair()?;
        // This is the running program even after an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(supervisor::PROCESS_NAME).arg("supervise").arg(&socket).arg(setup.open_file_limit.to_string());
        command.env("LSF_ENVDIR", &setup.envdir).env("LOADSTONE_CLUSTER", setup.names.cluster());
        command.env(supervisor::MARK, id.to_string()).current_dir("/");
        command.stdin(OwnedFd::from(theirs)).stdout(OwnedFd::from(listener)).stderr(Stdio::null());
        let child = command.spawn()?;
        let pid = child.id() as i32;
        let (reports, commands) = rpc::asynchronous(ours)?.into_split();
        let watch = Watch { id, pid, names: spool.names.clone(), socket, events: events.clone() };
        tokio::spawn(watch.run(Some(reports), Life::Child(child)));
        Ok(Supervisor { mailbox: Some(Mailbox::new(commands)), unsent: Vec::new(), is_adopted: false, pid })
    }

    /// Takes over one that an earlier agent started.
    pub fn adopt(id: FileId, process: Process, spool: &Spool, events: &Events) -> Self {
        let pid = process.pid;
        let watch =
            Watch { id, pid, names: spool.names.clone(), socket: spool.socket_path(id), events: events.clone() };
        tokio::spawn(watch.run(None, Life::Adopted(process)));
        Supervisor { mailbox: None, unsent: Vec::new(), is_adopted: true, pid }
    }

    pub fn send(&mut self, command: AgentCommand) {
        match &self.mailbox {
            Some(mailbox) => mailbox.post(&command),
            None => self.unsent.push(command),
        }
    }

    pub fn connect(&mut self, mailbox: Mailbox) {
        for command in self.unsent.drain(..) {
            mailbox.post(&command);
        }
        self.mailbox = Some(mailbox);
    }
}

/// A way to tell whether a supervisor's process lives.
enum Life {
    Child(Child),
    Adopted(Process),
}

impl Life {
    /// If the system cannot tell just now, it is not over.
    fn is_over(&mut self) -> bool {
        match self {
            Life::Child(child) => matches!(child.try_wait(), Ok(Some(_))),
            Life::Adopted(process) => match process.stat() {
                Ok(stat) => matches!(stat.state, 'Z' | 'X'),
                Err(ProcError::Io(cause, _)) => cause.raw_os_error() == Some(libc::ESRCH),
                Err(error) => matches!(error, ProcError::NotFound(_)),
            },
        }
    }
}

/// The task that listens to one supervisor for as long as it lives.
struct Watch {
    id: FileId,
    pid: i32,
    names: Namespace,
    socket: PathBuf,
    events: Events,
}

impl Watch {
    async fn run(self, mut reports: Option<OwnedReadHalf>, mut life: Life) {
        let mut is_understood = true;
        let mut pause = Duration::from_millis(1);
        while !life.is_over() || reports.is_some() {
            if reports.is_none() && is_understood {
                match self.call().await {
                    Ok(stream) => reports = Some(stream),
                    Err(ReadError::Broken(_)) => {}
                    Err(ReadError::Unreadable(_)) => {
                        is_understood = false;
                        tracing::warn!(
                            "the supervisor with process ID {} is of another release, so its job is left alone; \
                             kill that process once the job has ended",
                            self.pid
                        );
                    }
                }
            }
            if let Some(reports) = reports.take() {
                self.forward(reports).await;
                pause = Duration::from_millis(1);
            }
            tokio::time::sleep(pause).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
        self.events.send(Event::SupervisorExited(self.id)).ok();
    }

    /// A supervisor that is stopped answers when it goes on.
    async fn call(&self) -> Result<OwnedReadHalf, ReadError> {
        let entries = self.names.list().map_err(io::Error::other)?;
        let socket = entries.iter().find(|entry| entry.path == self.socket && entry.is_mine());
        let stream = socket.ok_or(io::Error::from(io::ErrorKind::NotFound))?.connect()?;
        let (mut reports, commands) = rpc::asynchronous(stream)?.into_split();
        let hello: SupervisorHello = frames::next(&mut reports).await?;
        self.events.send(Event::SupervisorConnected(self.id, hello.attempt, Mailbox::new(commands))).ok();
        Ok(reports)
    }

    async fn forward(&self, reports: OwnedReadHalf) {
        let mut reports = BufReader::with_capacity(512, reports);
        loop {
            match frames::next(&mut reports).await {
                Ok(report) => {
                    self.events.send(Event::Report(report)).ok();
                }
                Err(ReadError::Unreadable(report)) => {
                    tracing::error!("from the supervisor with process ID {}: {report}", self.pid);
                }
                Err(ReadError::Broken(_)) => return,
            }
        }
    }
}
