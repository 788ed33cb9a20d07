//! A command's way to the scheduler: its socket on the master, and elsewhere the agent's.

use std::{
    io::{self, BufReader},
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

use anyhow::{Error, Result, anyhow, bail, ensure};
use board::{Board, Cycle, Posted};
use jobs::protocol::{Greeting, Listed, Page, Query, Request};
use rpc::frames::{self, ReadError};
use serde::de::DeserializeOwned;

use crate::{Cluster, SchedulerState};

/// The role of the scheduler's socket.
pub const SCHEDULER_SOCKET: &str = "b-sched";
/// The role of the socket on which an agent that is not the master's carries commands to the scheduler.
pub const TUNNEL_SOCKET: &str = "b-tunnel";

/// For how long a command tries, unless `LSB_NTRIES` gives other seconds.
const PATIENCE: Duration = Duration::from_secs(60);

/// A failure after which a job may well have been submitted.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InDoubt(pub String);

/// Gives the first reply, and the stream on which any others will come.
fn exchange<T: DeserializeOwned>(
    stream: UnixStream,
    request: &Request,
    timeout: Option<Duration>,
) -> Result<(Result<T, String>, BufReader<UnixStream>), ReadError> {
    stream.set_read_timeout(timeout).and(stream.set_write_timeout(timeout))?;
    // A caller that is turned away unread is still told why.
    frames::send(&stream, &Greeting::with(request)).or_else(|cause| match cause.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(cause),
    })?;
    let mut stream = BufReader::new(stream);
    Ok((frames::receive(&mut stream)?, stream))
}

impl Cluster {
    /// Sends a request and gives the answer. It is sent again if the scheduler goes away before it answers.
    pub fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        Ok(self.open(request)?.0)
    }

    /// Visits the jobs of a filter, page by page.
    pub fn list(&self, query: Query, mut visit: impl FnMut(Listed) -> Result<()>) -> Result<()> {
        let (mut page, mut stream): (Page, _) = self.open(&Request::List(query))?;
        loop {
            page.submissions.into_iter().try_for_each(&mut visit)?;
            if !page.has_more {
                return Ok(());
            }
            let reply: Result<Page, String> =
                frames::receive(&mut stream).map_err(|cause| anyhow!("the scheduler's answer broke off: {cause}"))?;
            page = reply.map_err(Error::msg)?;
        }
    }

    /// Slots and counts, as they are now.
    pub fn board(&self) -> Result<Board> {
        self.posted(&Request::Board)
    }

    /// There is no waiting for a scheduler that is not there.
    pub(crate) fn scheduler_state(&self) -> Result<Option<SchedulerState>> {
        match self.connect().map(|stream| exchange(stream, &Request::Ledger, Some(PATIENCE))) {
            Some(Ok((state, _))) => state.map(Some).map_err(Error::msg),
            Some(Err(ReadError::Unreadable(answer))) => bail!("talking to the scheduler: {answer}"),
            Some(Err(ReadError::Broken(cause))) if cause.kind() == io::ErrorKind::WouldBlock => {
                bail!("the scheduler does not answer")
            }
            _ => Ok(None),
        }
    }

    fn connect(&self) -> Option<UnixStream> {
        self.names.connect(SCHEDULER_SOCKET).or_else(|| self.names.connect(TUNNEL_SOCKET))
    }

    /// The last whole cycle.
    pub fn cycle(&self) -> Result<Cycle> {
        self.posted(&Request::Cycle)
    }

    fn posted<T: Posted>(&self, request: &Request) -> Result<T> {
        match board::read(&self.names)? {
            Some((posted, true)) if self.names.connect(SCHEDULER_SOCKET).is_some() => Ok(posted),
            _ => self.ask(request),
        }
    }

    fn open<T: DeserializeOwned>(&self, request: &Request) -> Result<(T, BufReader<UnixStream>)> {
        let tries = self.setting("LSB_NTRIES").and_then(|tries| tries.parse().ok());
        let patience = tries.map_or(PATIENCE, Duration::from_secs);
        let is_endless = matches!(request, Request::Wait { .. });
        let (start, mut has_said, mut was_sent) = (Instant::now(), false, false);
        loop {
            let (stream, timeout) = (self.connect(), (!is_endless).then_some(patience.max(Duration::from_secs(5))));
            was_sent |= stream.is_some();
            match stream.map(|stream| exchange(stream, request, timeout)) {
                Some(Ok((reply, stream))) => return Ok((reply.map_err(Error::msg)?, stream)),
                Some(Err(ReadError::Unreadable(answer))) => bail!("talking to the scheduler: {answer}"),
                Some(Err(ReadError::Broken(cause))) if cause.kind() == io::ErrorKind::InvalidData => {
                    bail!("talking to the scheduler: {cause}")
                }
                None if !is_endless && !self.names.list()?.iter().any(shm::Entry::is_about_jobs) => {
                    bail!(
                        "cluster `{}` has no scheduler here: start one with `loadstone up DIR`, and set LSF_ENVDIR as that says",
                        self.names.cluster()
                    )
                }
                _ if start.elapsed() > patience && !is_endless => {
                    let silence = format!("the scheduler of cluster `{}` does not answer", self.names.cluster());
                    ensure!(was_sent && matches!(request, Request::Submit(_)), silence);
                    bail!(InDoubt(format!(
                        "{silence}; it may yet have taken the job, so look in bjobs before submitting again"
                    )))
                }
                _ => {}
            }
            if start.elapsed() > Duration::from_secs(3) && !std::mem::replace(&mut has_said, true) {
                eprintln!("The scheduler is not responding ... still trying");
            }
            std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_secs(1)));
        }
    }
}
