//! An agent's end: one connection to the master, made again whenever it breaks.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use model::HostName;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
    sync::watch,
    time::timeout,
};
use tokio_stream::{Stream, StreamExt, wrappers::WatchStream};
use tower::util::BoxCloneSyncService;

use crate::{
    Assignment, ClientIdentity, Encoded, Error, Report, SnapshotSource,
    authority::MASTER_NAME,
    tunnel::{self, MOST_STREAMS, WINDOW},
    wire::{self, master_client::MasterClient},
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Long enough for a master that has a whole farm to greet.
const GREETING_TIME: Duration = Duration::from_secs(30);
const SNAPSHOT_TIME: Duration = Duration::from_secs(10);

pub(crate) type Channel =
    BoxCloneSyncService<hyper::Request<tonic::body::Body>, hyper::Response<hyper::body::Incoming>, hyper::Error>;

/// Speaks HTTP/2 on `stream`. The channel works for as long as the future beside it is polled.
pub(crate) async fn channel(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<(Channel, impl Future<Output = Result<(), hyper::Error>>), Error> {
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.timer(TokioTimer::new())
        .keep_alive_interval(Duration::from_secs(30))
        .keep_alive_timeout(Duration::from_secs(20));
    http.initial_stream_window_size(WINDOW).initial_connection_window_size(MOST_STREAMS * WINDOW);
    let (sender, connection) =
        http.max_send_buf_size(64 << 10).handshake(TokioIo::new(stream)).await.map_err(Error::of)?;
    Ok((Channel::new(tower::service_fn(move |request| sender.clone().send_request(request))), connection))
}

pub(crate) fn origin() -> hyper::Uri {
    hyper::Uri::from_static("https://loadstone.invalid")
}

/// Whom to connect to, and as whom.
#[derive(Clone)]
pub struct Target {
    /// The master's name or address.
    pub master: String,
    /// Its port.
    pub port: u16,
    /// This host.
    pub host: HostName,
    /// This host's proof.
    pub identity: ClientIdentity,
    /// How long data may go unacknowledged before the connection counts as broken.
    pub patience: Duration,
}

/// The connection to the master, or why there is none.
pub struct Link {
    client: Mutex<Result<MasterClient<Channel>, Error>>,
    instance: u64,
}

impl Default for Link {
    fn default() -> Self {
        Link { client: Mutex::new(Err(Error("the agent is still connecting".into()))), instance: fastrand::u64(..) }
    }
}

impl Link {
    /// Reports to the master for ever. `target` is asked before each attempt, and `reports` after each success.
    pub async fn attend<S: Stream<Item = Report> + Send + 'static>(
        &self,
        target: impl Fn() -> Result<Target, Error>,
        reports: impl Fn() -> S,
        assign: impl Fn(Assignment),
    ) -> Infallible {
        let mut pause = FIRST_PAUSE;
        loop {
            let (start, attempt) = (Instant::now(), async { self.attend_once(&target()?, reports(), &assign).await });
            let Err(reason) = attempt.await;
            let before = std::mem::replace(&mut *self.client.lock(), Err(reason.clone()));
            if before.as_ref().err() != Some(&reason) {
                tracing::warn!("no link to the master: {reason}");
            }
            pause = if before.is_ok() && start.elapsed() > LONGEST_PAUSE {
                FIRST_PAUSE
            } else {
                (2 * pause).min(LONGEST_PAUSE)
            };
            // The jitter keeps a farm that lost its master at one moment from returning at one moment.
            tokio::time::sleep(pause.mul_f64(0.25 + 0.75 * fastrand::f64())).await;
        }
    }

    async fn attend_once(
        &self,
        target: &Target,
        reports: impl Stream<Item = Report> + Send + 'static,
        assign: impl Fn(Assignment),
    ) -> Result<Infallible, Error> {
        let at_master = |cause: &dyn std::fmt::Display| Error(format!("{}:{}: {cause}", target.master, target.port));
        let stream = timeout(target.patience, TcpStream::connect((target.master.as_str(), target.port))).await;
        let stream = stream.map_err(|_| at_master(&"no answer"))?.map_err(|cause| at_master(&cause))?;
        stream.set_nodelay(true).map_err(Error::of)?;
        socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(target.patience)).map_err(Error::of)?;
        let handshake = target.identity.0.connect(MASTER_NAME.try_into().map_err(Error::of)?, stream);
        let stream =
            timeout(GREETING_TIME, handshake).await.map_err(|_| at_master(&"no answer to the TLS handshake"))?;
        let (channel, connection) = channel(stream.map_err(|cause| at_master(&cause))?).await?;

        let session = async {
            let mut client = MasterClient::with_origin(channel, origin());
            let mut writer = wire::ReportWriter { epoch: Instant::now(), last: None };
            let hello = wire::FromAgent {
                host: target.host.to_string(),
                version: jobs::protocol::VERSION,
                instance: self.instance,
                ..wire::FromAgent::default()
            };
            // No report goes before the master has answered, so the Hello's delay says nothing of theirs.
            let (unanswered, answer) = watch::channel(());
            let wait = WatchStream::from_changes(answer).filter_map(|()| None);
            let messages = tokio_stream::once(hello).chain(wait).chain(reports.map(move |report| writer.write(report)));
            let mut assignments = client.attend(messages).await?.into_inner();
            drop(unanswered);
            *self.client.lock() = Ok(client);
            tracing::info!("reporting to {}:{} as {}", target.master, target.port, target.host);
            loop {
                let reply = assignments.message().await?.ok_or_else(|| Error("the master ended the session".into()))?;
                if !reply.refused_rival.is_empty() {
                    let rival = &reply.refused_rival;
                    tracing::warn!("another agent, at {rival}, also claims to be {}, and is refused", target.host);
                }
                assign(reply.into());
            }
        };
        tokio::select! {
            biased;
            ended = session => ended,
            Err(cause) = connection => Err(at_master(&Error::of(cause))),
        }
    }

    /// Joins `local` to the scheduler, as this user's connection or else as the agent's own, until either end closes.
    pub async fn tunnel(&self, user: Option<&str>, local: UnixStream) -> Result<(), Error> {
        let (mut client, (from, to)) = (self.client.lock().clone()?, local.into_split());
        let first = wire::Chunk { data: user.unwrap_or_default().to_string().into() };
        let replies = client.tunnel(tokio_stream::once(first).chain(tunnel::chunks(from))).await?;
        tunnel::deliver(replies.into_inner(), to).await;
        Ok(())
    }
}

impl SnapshotSource for Link {
    async fn snapshot(&self) -> Result<Encoded, Error> {
        let client = self.client.lock().clone();
        let fetch = async { Encoded::collect(client?.get_snapshot(wire::Empty {}).await?.into_inner()).await };
        let fetched = timeout(SNAPSHOT_TIME, fetch).await.unwrap_or_else(|_| Err(Error("it does not answer".into())));
        fetched.map_err(|cause| Error(format!("cannot reach the master: {cause}")))
    }
}
