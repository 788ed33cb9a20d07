//! `lim-agent supervise`: the parent of one job at a time.
//!
//! It adopts every orphan below it, so its descendants are exactly its job. It needs no agent to enforce limits, and
//! keeps a job's end until it is told that that is stored. Between jobs it stays, which saves each an exec.

mod account;
mod environment;
mod files;
mod launch;
mod process;
mod report;
mod running;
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
    Cause, Ending,
    protocol::{Notice, Order, Run},
};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::socket::{getsockopt, sockopt::PeerCredentials},
};
use rpc::frames;

pub use self::environment::MARK;
use self::{account::Account, running::Running};

const TICK: Duration = Duration::from_secs(1);

enum Job {
    Running(Box<Running>),
    Ended(Ending),
}

struct Supervisor {
    path: PathBuf,
    listener: UnixListener,
    agent: Option<UnixStream>,
    own: Account,
    job: Option<(Run, Job)>,
}

/// A socket that only this account can reach.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o600)).map(|()| listener)
}

/// Standard input is the agent, and standard output the socket at `path` on which later agents call.
pub fn run(path: PathBuf) -> Result<()> {
    process::close_inherited_files()?;
    let [agent, listener] = [io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?];
    let (agent, listener) = (Some(UnixStream::from(agent)), UnixListener::from(listener));
    // Only a socket has an address, so a call by hand ends here.
    listener.local_addr()?;
    let mut exits = process::become_supervisor()?;
    let mut supervisor = Supervisor { path, listener, agent, own: Account::own(), job: None };
    while supervisor.is_needed() {
        let wait = match &supervisor.job {
            Some((_, Job::Running(running))) => Some(running.time_to_next_look()),
            Some(_) => Some(TICK),
            None => None,
        };
        let caller = supervisor.agent.as_ref().map_or(supervisor.listener.as_fd(), AsFd::as_fd);
        let mut files = [caller, exits.as_fd()].map(|file| PollFd::new(file, PollFlags::POLLIN));
        let timeout = wait.map_or(PollTimeout::NONE, |wait| PollTimeout::from(wait.as_millis() as u16 + 1));
        let is_quiet = poll(&mut files, timeout) == Ok(0);
        let [is_called, has_exit] = files.map(|file| file.any() == Some(true));
        if has_exit {
            _ = exits.read(&mut [0; 256])?;
        }
        if is_called {
            supervisor.hear();
        }
        supervisor.tend();
        if is_quiet && !supervisor.path.exists() {
            supervisor.listener = listen(&supervisor.path).unwrap_or(supervisor.listener);
        }
    }
    Ok(fs::remove_file(&supervisor.path)?)
}

impl Supervisor {
    /// Nobody will come for an exit status once the cluster's folder is gone.
    fn is_needed(&self) -> bool {
        let is_cluster_gone =
            || std::env::var_os("LSF_ENVDIR").is_some_and(|path| matches!(fs::exists(path), Ok(false)));
        match &self.job {
            _ if self.agent.is_some() => true,
            Some((_, Job::Ended(_))) => !is_cluster_gone(),
            job => job.is_some(),
        }
    }

    /// A new agent is heard only after all that the last one sent.
    fn hear(&mut self) {
        match self.agent.as_ref().map(frames::receive) {
            Some(Ok(order)) => self.obey(order),
            Some(Err(_)) => self.agent = None,
            None => {
                let is_own = |stream: &UnixStream| {
                    getsockopt(stream, PeerCredentials).is_ok_and(|peer| peer.uid() == self.own.uid.as_raw())
                };
                self.agent = self.listener.accept().ok().map(|(stream, _)| stream).filter(is_own);
                self.job.iter().for_each(|(run, _)| self.tell(&(run, std::process::id())));
                self.tell_any_end();
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match (order, &mut self.job) {
            (Order::Start(run, launch), None) => {
                let started = Running::start(run.0, &launch, &self.own).map(Box::new);
                let failure = |error| Job::Ended(Ending::because(Cause::NotStarted(format!("{error:#}"))));
                self.job = Some((run, started.map_or_else(failure, Job::Running)));
                self.tell_any_end();
            }
            (Order::Forget(_), Some((_, Job::Ended(_)))) => self.job = None,
            (Order::Signal(_, signal), Some((_, Job::Running(_)))) => tree::signal(signal),
            (Order::Suspend(_, is_suspended), Some((_, Job::Running(running)))) => running.suspend(is_suspended),
            (Order::Terminate(_, is_immediate), Some((_, Job::Running(running)))) => running.kill(is_immediate),
            _ => {}
        }
    }

    fn tend(&mut self) {
        let Some((run, Job::Running(running))) = &mut self.job else { return };
        if let Some(ending) = running.reap() {
            self.job = Some((*run, Job::Ended(ending)));
            self.tell_any_end();
        } else if let Some(notice) = running.look().map(|usage| Notice::Usage(*run, usage)) {
            // An agent that has stopped reading must not stop the limits.
            let mut files: Vec<_> =
                self.agent.iter().map(|agent| PollFd::new(agent.as_fd(), PollFlags::POLLOUT)).collect();
            (poll(&mut files, PollTimeout::ZERO) == Ok(1)).then(|| self.tell(&notice));
        }
    }

    fn tell_any_end(&self) {
        if let Some((run, Job::Ended(ending))) = &self.job {
            self.tell(&Notice::Ended(*run, ending.clone()));
        }
    }

    /// If the agent is gone, reading will show that.
    fn tell(&self, message: &impl serde::Serialize) {
        self.agent.iter().for_each(|agent| _ = frames::send(agent, message));
    }
}
