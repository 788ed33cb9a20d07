//! The agent's end of each supervisor.

use std::{
    io,
    os::{
        fd::OwnedFd,
        unix::{net, process::CommandExt},
    },
    process::{Child, Command, Stdio},
};

use jobs::protocol::Run;
use rpc::frames::{self, Mailbox};
use shm::{Entry, FileId};
use tokio::{io::BufReader, net::UnixStream};

use super::{Event, Events, spool::Spool};

/// Dropping this tells a supervisor with no job to exit.
pub struct Supervisor {
    pub mailbox: Mailbox,
    pub is_adopted: bool,
    /// It leads a session of this number.
    pub pid: i32,
}

impl Supervisor {
    /// Its socket is there before it is, so that no later agent can miss it.
    pub fn spawn(id: FileId, spool: &Spool, events: &Events) -> io::Result<Self> {
        let path = spool.socket_path(id);
        let ((ours, theirs), listener) = (net::UnixStream::pair()?, crate::supervisor::listen(&path)?);
        // This is the running program even after an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("job-supervisor").arg("supervise").arg(path).current_dir("/");
        command.env("LSF_ENVDIR", &spool.envdir).env("LOADSTONE_CLUSTER", spool.names.cluster());
        command.env(crate::supervisor::MARK, id.to_string());
        let child =
            command.stdin(OwnedFd::from(theirs)).stdout(OwnedFd::from(listener)).stderr(Stdio::null()).spawn()?;
        Ok(Supervisor::attach(id, rpc::asynchronous(ours)?, child.id() as i32, Some(child), events))
    }

    /// Takes over one that an earlier agent started, and learns its job.
    pub async fn adopt(entry: &Entry, events: &Events) -> io::Result<(Self, Run)> {
        let mut stream = rpc::asynchronous(entry.connect()?)?;
        let (run, pid) = frames::next(&mut stream).await?;
        Ok((Supervisor::attach(entry.id, stream, pid, None, events), run))
    }

    fn attach(id: FileId, stream: UnixStream, pid: i32, child: Option<Child>, events: &Events) -> Self {
        let ((notices, orders), events, is_adopted) = (stream.into_split(), events.clone(), child.is_none());
        tokio::spawn(async move {
            let mut notices = BufReader::with_capacity(512, notices);
            while let Ok(notice) = frames::next(&mut notices).await {
                events.send(Event::Notice(notice)).ok();
            }
            events.send(Event::Gone(id)).ok();
            child.into_iter().for_each(|mut child| drop(tokio::task::spawn_blocking(move || child.wait())));
        });
        Supervisor { mailbox: Mailbox::new(orders), is_adopted, pid }
    }
}
