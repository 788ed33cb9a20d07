//! The calls of one peer that has proved itself.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};
use tokio_stream::{StreamExt, wrappers::WatchStream};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    Error, Master, Notice, Peer, RemoteAgent, Report, Session, connections::Connections, delay::Delays,
    snapshot::Sharing, tunnel, wire,
};

/// The time that a peer has to prove itself, and to say what a call is for.
pub const GREETING_TIME: Duration = Duration::from_secs(20);
const MOST_REPORTS_PER_SECOND: u32 = 2000;

pub struct Conversation<M> {
    pub master: Arc<M>,
    pub sharing: Arc<Sharing>,
    pub connections: Arc<Mutex<Connections>>,
    /// The task that serves this peer's connection.
    pub connection: tokio::task::Id,
    pub peer: Peer,
}

impl<M: Master> Conversation<M> {
    fn refuse(&self, reason: Error) -> Status {
        self.master.refused(self.peer.address, &reason);
        Status::permission_denied(reason.0)
    }
}

#[tonic::async_trait]
impl<M: Master> wire::master_server::Master for Conversation<M> {
    type AttendStream = wire::Replies<wire::Assignment>;
    type TunnelStream = wire::Replies<wire::Chunk>;
    type GetSnapshotStream = wire::Replies<wire::Chunk>;

    async fn attend(
        &self,
        request: Request<Streaming<wire::FromAgent>>,
    ) -> Result<Response<Self::AttendStream>, Status> {
        let (master, mut messages) = (self.master.clone(), request.into_inner());
        let host = master.admit(&self.peer).map_err(|reason| self.refuse(reason))?;
        let hello =
            timeout(GREETING_TIME, messages.message()).await.map_err(|_| Status::deadline_exceeded("no Hello came"));
        let hello = hello.flatten().map_err(|status| self.refuse(status.into()))?.unwrap_or_default();
        let claimed = hello.host;
        if !claimed.eq_ignore_ascii_case(host.as_str()) {
            return Err(self.refuse(Error(format!(
                "it reports for {:?} with the certificate of `{host}`",
                format!("{claimed:.255}")
            ))));
        }
        let delays = Delays::new(Instant::now());
        let (sender, replies) = watch::channel(None);
        let outbox = move |notice| sender.send_modify(|reply| update_reply(reply, notice));
        let session = master
            .clone()
            .open(
                host.clone(),
                RemoteAgent { peer: self.peer.clone(), instance: hello.instance },
                Box::new(outbox.clone()),
            )
            .map_err(|reason| self.refuse(reason))?;
        self.connections.lock().promote(&host, self.connection);
        let address = self.peer.address;
        tokio::spawn(async move {
            if let Err(reason) = receive(messages, session, delays).await {
                master.refused(address, &Error(format!("host `{host}` is cut off: {reason}")));
                outbox(Notice::Ended(reason));
            }
        });
        Ok(Response::new(Box::pin(WatchStream::new(replies).filter_map(|reply| reply))))
    }

    async fn tunnel(&self, request: Request<Streaming<wire::Chunk>>) -> Result<Response<Self::TunnelStream>, Status> {
        let (master, mut chunks) = (&self.master, request.into_inner());
        let first =
            timeout(GREETING_TIME, chunks.message()).await.map_err(|_| Status::deadline_exceeded("no user came"))??;
        let user = String::from_utf8_lossy(&first.unwrap_or_default().data).into_owned();
        let connected = master.scheduler(&self.peer, Some(user.as_str()).filter(|user| !user.is_empty())).await;
        let (from, to) = connected.map_err(|reason| Status::unavailable(reason.0))?.into_split();
        // A peer that loses its welcome keeps its connection until it is told so, but not its tunnels.
        let (master, peer) = (master.clone(), self.peer.clone());
        tokio::spawn(async move {
            let unwelcome = async {
                while master.admit(&peer).is_ok() {
                    tokio::time::sleep(Duration::from_secs(2)).await;
                }
            };
            tokio::select! { () = tunnel::deliver(chunks, to) => {}, () = unwelcome => {} }
        });
        Ok(Response::new(Box::pin(tunnel::chunks(from).map(Ok))))
    }

    async fn get_snapshot(&self, _: Request<wire::Empty>) -> Result<Response<Self::GetSnapshotStream>, Status> {
        self.master.admit(&self.peer).map_err(|reason| self.refuse(reason))?;
        self.sharing.reply(&*self.master).await
    }
}

/// Only the latest reply is kept for an agent that is slow to read, so each one holds the whole assignment.
fn update_reply(reply: &mut Option<Result<wire::Assignment, Status>>, notice: Notice) {
    match notice {
        Notice::Assigned(assignment) => *reply = Some(Ok(assignment.into())),
        Notice::RivalRefused(address) => {
            if let Some(Ok(assignment)) = reply {
                assignment.refused_rival = address.to_string();
            }
        }
        Notice::Ended(reason) => *reply = Some(Err(Status::aborted(reason.0))),
    }
}

/// Passes a stream's reports on until it ends. A connection that just breaks is no fault of the peer's.
async fn receive(
    mut messages: Streaming<wire::FromAgent>,
    mut session: impl Session,
    mut delays: Delays,
) -> Result<(), Error> {
    let (description, externals, load, elim_ages) = Default::default();
    let mut report = Report { sampled: Instant::now(), description, externals, load, elim_ages };
    let (mut second, mut reports_in_second) = (report.sampled, 0);
    loop {
        let message = match messages.message().await {
            Ok(Some(message)) => message,
            Err(status) if status.code() == tonic::Code::OutOfRange => return Err(status.into()),
            _ => return Ok(()),
        };
        let (now, clock) = (Instant::now(), message.clock);
        (second, reports_in_second) =
            if now - second < Duration::from_secs(1) { (second, reports_in_second + 1) } else { (now, 1) };
        if reports_in_second > MOST_REPORTS_PER_SECOND {
            return Err(Error(format!("it sent more than {MOST_REPORTS_PER_SECOND} reports in a second")));
        }
        wire::update(&mut report, message)?;
        let delay = delays
            .of(clock, now, report.description.interval)
            .ok_or_else(|| Error("its reports keep arriving late".into()))?;
        report.sampled = now.checked_sub(delay).unwrap_or(now);
        session.report(&report, delay)?;
    }
}
