//! The master's end. Whatever a peer does or fails to do, it holds at most two connections with bounded buffers.

use std::{
    collections::VecDeque,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use model::HostName;
use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};
use tokio::{
    net::{TcpListener, TcpStream},
    task::AbortHandle,
    time::timeout,
};
use tokio_rustls::server::TlsStream;

use crate::{
    Error, Fingerprint, Master, MasterIdentity, Peer,
    connections::Connections,
    conversation::{Conversation, GREETING_TIME},
    snapshot::Sharing,
    tunnel::MOST_STREAMS,
    wire::{self, master_server::MasterServer},
};

/// The most peers that have not yet proved themselves. When there are more, the oldest makes way once its grace is over.
const MOST_STRANGERS: usize = 4096;
/// Any shorter, and a busy farm's honest handshakes are thrown away half done, which only makes it busier.
const GRACE: Duration = Duration::from_secs(5);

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
    sharing: Arc<Sharing>,
    connections: Arc<Mutex<Connections>>,
}

/// Receives agents for ever.
pub async fn serve(
    listener: std::net::TcpListener,
    identity: MasterIdentity,
    master: Arc<impl Master>,
) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let server = Arc::new(Server { master, identity, sharing: Arc::default(), connections: Arc::default() });
    let mut strangers = VecDeque::<(Instant, AbortHandle)>::new();
    loop {
        // A handle keeps its task's memory, even once that has ended.
        while strangers.pop_front_if(|(_, greeting)| greeting.is_finished()).is_some() {}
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
                // Held meanwhile, so that a connection which ends at once still finds itself listed.
                let mut connections = self.connections.lock();
                let connection = tokio::spawn(self.clone().attend(host.clone(), stream, peer)).abort_handle();
                connections.add(host, connection);
            }
            // It stays a stranger, for just long enough to be told why.
            Err(_) => _ = timeout(Duration::from_secs(2), Box::pin(self.converse(stream, peer))).await,
        }
    }

    async fn attend(self: Arc<Self>, host: HostName, stream: TlsStream<TcpStream>, peer: Peer) {
        self.converse(stream, peer).await;
        self.connections.lock().remove(&host, tokio::task::id());
    }

    async fn converse(&self, stream: TlsStream<TcpStream>, peer: Peer) {
        let conversation = Conversation {
            master: self.master.clone(),
            sharing: self.sharing.clone(),
            connections: self.connections.clone(),
            connection: tokio::task::id(),
            peer,
        };
        let service = MasterServer::new(conversation).max_decoding_message_size(wire::MAX_REPORT_BYTES);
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
