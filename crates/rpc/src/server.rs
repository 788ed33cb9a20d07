//! The master's end. Whatever a peer does or fails to do, it holds one connection with bounded buffers.

use std::{
    collections::VecDeque,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use ahash::AHashMap;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use model::HostName;
use socket2::{Domain, Socket, Type};
use tokio::{
    net::{TcpListener, TcpStream, UnixStream},
    sync::watch,
    task::AbortHandle,
    time::timeout,
};
use tokio_rustls::server::TlsStream;
use tokio_stream::{StreamExt, wrappers::WatchStream};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    Assignment, Error, Fingerprint, MasterIdentity, Report, SnapshotSource,
    delay::Delays,
    snapshot::Sharing,
    tunnel::{self, MOST_STREAMS},
    wire::{self, master_server::MasterServer},
};

/// The time that a peer has to prove itself.
const GREETING_TIME: Duration = Duration::from_secs(20);
/// The most peers that have not yet proved themselves. When there are more, the oldest makes way once its grace is over.
const MOST_STRANGERS: usize = 4096;
/// Any shorter, and a busy farm's honest handshakes are thrown away half done, which only makes it busier.
const GRACE: Duration = Duration::from_secs(5);
const MOST_REPORTS_PER_SECOND: u32 = 2000;

/// The other end of a connection.
#[derive(Clone, Debug)]
pub struct Peer {
    /// Where it is.
    pub address: SocketAddr,
    /// Its certificate, which the authority issued.
    pub fingerprint: Fingerprint,
}

/// Takes a host's assignments to it, or the reason why its session is over.
pub type Outbox = Box<dyn Fn(Result<Assignment, Error>) + Send>;

/// What the master's agent does with its peers.
pub trait Master: SnapshotSource {
    /// One stream of reports. Dropping it says that the stream has ended.
    type Session: Session;

    /// The host that a peer is, if it is welcome.
    fn admit(&self, peer: &Peer) -> Result<HostName, Error>;
    /// Starts the session of an admitted host, in place of any other.
    fn open(self: Arc<Self>, host: HostName, peer: Peer, outbox: Outbox) -> Result<Self::Session, Error>;
    /// A connection to the scheduler, which has been told that it is for this user of the peer, or for the peer itself.
    fn scheduler(&self, peer: &Peer, user: Option<&str>) -> impl Future<Output = Result<UnixStream, Error>> + Send;
    /// Hears of a peer that was turned away or cut off.
    fn refused(&self, address: SocketAddr, reason: &Error);
}

/// Where one host's reports go.
pub trait Session: Send + 'static {
    /// Takes a report that has been `delay` on its way, or says why the session is over.
    fn report(&mut self, report: &Report, delay: Duration) -> Result<(), Error>;
}

/// Opens a port. The unspecified IPv6 address stands for every address of every family that the machine has.
pub fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let (socket, address) = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        Err(_) if address.ip().is_unspecified() => {
            (Socket::new(Domain::IPV4, Type::STREAM, None)?, (Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        socket => (socket?, address),
    };
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    // A whole farm connects at once when the master returns; the kernel lowers this to its own limit.
    socket.listen(i32::MAX)?;
    Ok(socket.into())
}

struct Server<M> {
    master: Arc<M>,
    identity: MasterIdentity,
    sharing: Sharing,
    /// Each host's newest connection. An older one is probably a half that a partition left behind.
    connections: Mutex<AHashMap<HostName, AbortHandle>>,
}

/// Receives agents for ever.
pub async fn serve(
    listener: std::net::TcpListener,
    identity: MasterIdentity,
    master: Arc<impl Master>,
) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let server = Arc::new(Server { master, identity, sharing: Sharing::default(), connections: Mutex::default() });
    let mut strangers = VecDeque::<(Instant, AbortHandle)>::new();
    loop {
        if strangers.len() >= MOST_STRANGERS {
            strangers.retain(|(_, greeting)| !greeting.is_finished());
        }
        if let Some((since, oldest)) = strangers.front().filter(|_| strangers.len() >= MOST_STRANGERS) {
            if since.elapsed() < GRACE {
                tokio::time::sleep(Duration::from_millis(5)).await;
                continue;
            }
            oldest.abort();
            strangers.pop_front();
        }
        match listener.accept().await {
            Ok((stream, address)) => strangers
                .push_back((Instant::now(), tokio::spawn(server.clone().greet(stream, address)).abort_handle())),
            Err(cause) => {
                server.master.refused(listener.local_addr()?, &Error(format!("cannot accept a connection: {cause}")));
                // Files have probably run out, and strangers must not be what holds them.
                strangers
                    .iter()
                    .take_while(|(since, _)| since.elapsed() > GRACE)
                    .for_each(|(_, greeting)| greeting.abort());
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

impl<M: Master> Server<M> {
    async fn greet(self: Arc<Self>, stream: TcpStream, address: SocketAddr) {
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        let handshake = async {
            stream.set_nodelay(true).map_err(Error::of)?;
            let accepted = timeout(GREETING_TIME, self.identity.0.accept(stream))
                .await
                .map_err(|_| Error("it did not finish the TLS handshake".into()))?;
            let stream = accepted.map_err(|cause| Error(format!("its TLS handshake failed: {cause}")))?;
            let certificate = stream
                .get_ref()
                .1
                .peer_certificates()
                .and_then(<[_]>::first)
                .ok_or_else(|| Error("it has no certificate".into()))?;
            let peer = Peer { address, fingerprint: Fingerprint::of(certificate) };
            Ok((stream, peer))
        };
        let (stream, peer) = match handshake.await {
            Ok(proved) => proved,
            Err(reason) => return self.master.refused(address, &reason),
        };
        match self.master.admit(&peer) {
            Ok(host) => {
                let connection = tokio::spawn(self.clone().converse(stream, peer)).abort_handle();
                let older = self.connections.lock().unwrap_or_else(PoisonError::into_inner).insert(host, connection);
                older.inspect(AbortHandle::abort);
            }
            // It stays a stranger, for just long enough to be told why.
            Err(_) => _ = timeout(Duration::from_secs(2), Box::pin(self.converse(stream, peer))).await,
        }
    }

    async fn converse(self: Arc<Self>, stream: TlsStream<TcpStream>, peer: Peer) {
        let service =
            MasterServer::new(Conversation { server: self, peer }).max_decoding_message_size(wire::MAX_REPORT_BYTES);
        let mut http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        http.timer(TokioTimer::new())
            .keep_alive_interval(Duration::from_secs(60))
            .keep_alive_timeout(Duration::from_secs(20));
        http.max_concurrent_streams(MOST_STREAMS).max_header_list_size(4 << 10).max_send_buf_size(64 << 10);
        // Reports must pass even while the scheduler reads none of the tunnels.
        http.initial_stream_window_size(16 << 10).initial_connection_window_size(MOST_STREAMS * (16 << 10));
        // However it ends, the agent will connect again.
        http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)).await.ok();
    }
}

struct Conversation<M> {
    server: Arc<Server<M>>,
    peer: Peer,
}

impl<M: Master> Conversation<M> {
    fn refuse(&self, reason: Error) -> Status {
        self.server.master.refused(self.peer.address, &reason);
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
        let (master, mut messages) = (self.server.master.clone(), request.into_inner());
        let host = master.admit(&self.peer).map_err(|reason| self.refuse(reason))?;
        let hello =
            timeout(GREETING_TIME, messages.message()).await.map_err(|_| Status::deadline_exceeded("no Hello came"));
        let claimed = hello.flatten().map_err(|status| self.refuse(status.into()))?.unwrap_or_default().host;
        if !claimed.eq_ignore_ascii_case(host.as_str()) {
            return Err(self.refuse(Error(format!(
                "it reports for {:?} with the certificate of `{host}`",
                format!("{claimed:.255}")
            ))));
        }
        let (delays, (sender, replies)) = (Delays::new(Instant::now()), watch::channel(None));
        let outbox = move |reply: Result<Assignment, Error>| {
            _ = sender.send(Some(reply.map(Into::into).map_err(|reason| Status::aborted(reason.0))))
        };
        let session = master
            .clone()
            .open(host.clone(), self.peer.clone(), Box::new(outbox.clone()))
            .map_err(|reason| self.refuse(reason))?;
        let address = self.peer.address;
        tokio::spawn(async move {
            if let Err(reason) = receive(messages, session, delays).await {
                master.refused(address, &Error(format!("host `{host}` is cut off: {reason}")));
                outbox(Err(reason));
            }
        });
        Ok(Response::new(Box::pin(WatchStream::new(replies).filter_map(|reply| reply))))
    }

    async fn tunnel(&self, request: Request<Streaming<wire::Chunk>>) -> Result<Response<Self::TunnelStream>, Status> {
        let (master, mut chunks) = (&self.server.master, request.into_inner());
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
        self.server.master.admit(&self.peer).map_err(|reason| self.refuse(reason))?;
        self.server.sharing.reply(&*self.server.master).await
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
