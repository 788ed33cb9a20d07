//! The agent's part in running jobs: it passes the scheduler's commands to supervisors, and their reports back.
//!
//! It keeps nothing in memory that matters. Each job's state is in its supervisor, which outlives the agent, and the
//! [`spool`] says which supervisor was given what. So the agent can be killed at any moment, and the next goes on.

mod attempts;
mod processes;
mod spool;
mod supervisors;

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use jobs::protocol::{AgentCommand, AgentReport, HeldAttempt, Unreadable};
use model::HostName;
use nix::sys::resource::{Resource, getrlimit};
use rpc::{
    Link,
    frames::{self, Mailbox, ReadError},
};
use shm::{FileId, Namespace};
use tokio::{io::BufReader, net::UnixStream, sync::mpsc};

use self::attempts::Attempts;

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The way to the scheduler.
pub enum Route {
    /// It is on this host.
    Local,
    /// Through the master's agent.
    Linked(Arc<Link>),
}

/// Where this agent runs jobs.
#[derive(Clone)]
pub struct Setup {
    names: Namespace,
    envdir: PathBuf,
    host: HostName,
    /// The soft limit on open files with which the agent was started, which its jobs get.
    open_file_limit: u64,
}

impl Setup {
    /// Call it before the agent raises its own limit on open files.
    pub fn new(names: Namespace, envdir: PathBuf, host: HostName) -> Result<Self> {
        let (open_file_limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        Ok(Setup { names, envdir, host, open_file_limit })
    }
}

enum Event {
    SchedulerConnected(Mailbox),
    SchedulerDisconnected,
    Command(AgentCommand),
    UnreadableCommand(Unreadable),
    /// A supervisor has answered a call, and said what it runs.
    SupervisorConnected(FileId, HeldAttempt, Mailbox),
    SupervisorExited(FileId),
    Report(AgentReport),
    Sampled,
}

type Events = mpsc::UnboundedSender<Event>;

/// The handle on the thread that does all this.
pub struct Executor(Events);

impl Executor {
    pub fn start(setup: Setup, route: Route) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (events, inbox) = mpsc::unbounded_channel();
        let handle = Executor(events.clone());
        std::thread::spawn(move || runtime.block_on(run(setup, route, events, inbox)));
        Ok(handle)
    }

    /// Says that the load has been published. Use is sent only then, so that it is never newer than the free memory.
    pub fn sampled(&self) {
        self.0.send(Event::Sampled).ok();
    }
}

async fn run(setup: Setup, route: Route, events: Events, mut inbox: mpsc::UnboundedReceiver<Event>) {
    let mut last_error = String::new();
    let mut attempts = loop {
        match Attempts::take_over(setup.clone(), events.clone()).map_err(|error| format!("{error:#}")) {
            Ok(attempts) => break attempts,
            Err(error) if error == last_error => tokio::time::sleep(Duration::from_millis(200)).await,
            Err(error) => {
                tracing::warn!("this host runs no jobs for now: {error}");
                last_error = error;
            }
        }
    };
    tokio::spawn(stay_connected(setup.names, route, events));
    while let Some(event) = inbox.recv().await {
        attempts.on_event(event);
    }
}

async fn stay_connected(names: Namespace, route: Route, events: Events) {
    let mut last_command = Instant::now();
    loop {
        if let Some(stream) = connect(&names, &route) {
            let (commands, reports) = stream.into_split();
            let mut commands = BufReader::new(commands);
            events.send(Event::SchedulerConnected(Mailbox::new(reports))).ok();
            loop {
                let event = match frames::next(&mut commands).await {
                    Ok(command) => Event::Command(command),
                    Err(ReadError::Unreadable(command)) => Event::UnreadableCommand(command),
                    Err(ReadError::Broken(_)) => break,
                };
                events.send(event).ok();
                last_command = Instant::now();
            }
            events.send(Event::SchedulerDisconnected).ok();
        }
        tokio::time::sleep((last_command.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

fn connect(names: &Namespace, route: &Route) -> Option<UnixStream> {
    match route {
        Route::Local => rpc::asynchronous(names.connect(cli::SCHEDULER_SOCKET)?).ok(),
        Route::Linked(link) => {
            let (near, far) = UnixStream::pair().ok()?;
            let link = link.clone();
            tokio::spawn(async move { link.tunnel(None, far).await });
            Some(near)
        }
    }
}
