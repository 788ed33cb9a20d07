//! The scheduler's socket. It turns connections into messages for the scheduler's thread.

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use formats::config::SchedulerSettings;
use jobs::{
    Millis,
    protocol::{AgentHello, AgentReport, ForwardedPeer, Greeting, Live, Request, VERSION},
};
use model::{HostName, JobId, Text};
use parking_lot::RwLock;
use rpc::frames::{self, Mailbox, ReadError, refusal};
use shm::Namespace;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{
        UnixListener, UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    callers::{AccessConfig, Accounts, Caller},
    queries::Readers,
};

const GREETING_TIME: Duration = Duration::from_secs(60);
/// Of the messages on one agent's connection that cannot be read, so many are logged.
const LOGGED_UNREADABLE: u32 = 10;

/// Takes a reply, as a frame.
pub type Replier = oneshot::Sender<Vec<u8>>;

/// A command's request.
pub struct Call {
    pub caller: Caller,
    pub request: Request,
    pub replier: Replier,
}

pub enum Message {
    Call(Box<Call>),
    /// Asks what is known of these unfinished jobs that is not stored.
    LiveQuery(Vec<JobId>, oneshot::Sender<Vec<Live>>),
    AgentConnected(AgentLink, AgentHello, Mailbox),
    Report(HostName, AgentReport),
    AgentDisconnected(AgentLink),
}

impl Message {
    pub fn refuse(self, reason: &str) {
        // Whoever waits for a job will call again.
        if let Message::Call(call) = self
            && !matches!(call.request, Request::Wait { .. })
        {
            call.replier.send(refusal(reason)).ok();
        }
    }
}

/// One connection of an agent.
#[derive(Clone)]
pub struct AgentLink {
    pub host: HostName,
    pub number: u64,
    /// The only users for whom its host was enrolled.
    pub users: Option<Arc<[Text]>>,
}

impl AgentLink {
    /// Whether its word may affect other hosts and every user's jobs.
    pub fn is_fully_trusted(&self) -> bool {
        self.users.is_none()
    }
}

pub struct Server {
    pub access: RwLock<AccessConfig>,
    pub settings: SchedulerSettings,
    pub queries: AtomicU64,
    pub readers: Readers,
    pub messages: mpsc::UnboundedSender<Message>,
    names: Namespace,
    links: AtomicU64,
    /// How often an agent has connected and failed to register.
    unregistered: AtomicU64,
    accounts: Accounts,
}

struct Connection {
    from: BufReader<OwnedReadHalf>,
    to: OwnedWriteHalf,
}

impl Connection {
    /// A greeting that cannot be read is answered, and gives nothing.
    async fn next_request(&mut self) -> io::Result<Option<Request>> {
        let reason = match timeout(GREETING_TIME, frames::next::<Greeting>(&mut self.from)).await? {
            Ok(greeting) => return Ok(Some(greeting.request)),
            Err(ReadError::Unreadable(message)) => format!("the scheduler, of protocol version {VERSION}, {message}"),
            Err(ReadError::Broken(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
                format!("the scheduler cannot read the request: {cause}")
            }
            Err(ReadError::Broken(cause)) => return Err(cause),
        };
        self.to.write_all(&refusal(&reason)).await?;
        Ok(None)
    }
}

impl Server {
    pub fn new(
        names: Namespace,
        settings: SchedulerSettings,
        store_folder: PathBuf,
        max_connections: usize,
        messages: mpsc::UnboundedSender<Message>,
    ) -> Self {
        Server {
            access: RwLock::default(),
            settings,
            queries: AtomicU64::new(0),
            readers: Readers::new(store_folder),
            messages,
            names,
            links: AtomicU64::new(0),
            unregistered: AtomicU64::new(0),
            accounts: Accounts::new(max_connections),
        }
    }

    pub async fn serve(self: Arc<Self>, listener: UnixListener) {
        loop {
            let (stream, uid) = rpc::accept(&listener).await;
            tokio::spawn(self.clone().handle_connection(stream, uid));
        }
    }

    async fn handle_connection(self: Arc<Self>, stream: UnixStream, uid: u32) -> io::Result<()> {
        let (from, to) = stream.into_split();
        let mut connection = Connection { from: BufReader::with_capacity(1 << 10, from), to };
        let account = self.accounts.get(uid).await?;
        let is_trusted = self.names.trusts(uid);
        let permit = account.connections.try_acquire_owned();
        if permit.is_err() && !is_trusted {
            let most = self.accounts.max_connections;
            let reason = format!("user `{}` has {most} commands running, which is the most", account.name);
            return connection.to.write_all(&refusal(&reason)).await;
        }
        match connection.next_request().await? {
            Some(Request::ForwardedPeer(peer)) if is_trusted => self.handle_forwarded(peer, connection).await,
            Some(Request::RegisterAgent(hello)) if is_trusted => self.handle_agent(hello, Vec::new(), connection).await,
            Some(request) => {
                let is_administrator = is_trusted || self.access.read().administrators.contains(&account.name);
                let caller = Caller {
                    user: account.name,
                    host: None,
                    is_administrator,
                    may_be_root: uid == 0,
                    restriction: None,
                };
                self.handle_call(caller, request, connection).await
            }
            None => Ok(()),
        }
    }

    async fn handle_forwarded(self: Arc<Self>, peer: ForwardedPeer, mut connection: Connection) -> io::Result<()> {
        let ForwardedPeer { host, user, users } = peer;
        match (connection.next_request().await?, user) {
            (Some(request), Some(user)) => {
                let caller = Caller::remote(host, user, &users, &self.settings, &self.access.read());
                self.handle_call(caller, request, connection).await
            }
            (Some(Request::RegisterAgent(hello)), None) => {
                self.handle_agent(AgentHello { host, ..hello }, users, connection).await
            }
            (_, None) => {
                self.log_unregistered(&host);
                Ok(())
            }
            (None, Some(_)) => Ok(()),
        }
    }

    /// Such an agent tries again every second, so only some of its tries are logged.
    fn log_unregistered(&self, host: &str) {
        if (self.unregistered.fetch_add(1, Ordering::Relaxed) + 1).is_power_of_two() {
            tracing::error!("host `{host}` runs no jobs: its agent's greeting cannot be read, so upgrade that agent");
        }
    }

    async fn handle_call(
        self: Arc<Self>,
        caller: Caller,
        request: Request,
        mut connection: Connection,
    ) -> io::Result<()> {
        if let Request::List(query) = request {
            return self.list(&caller, query, connection.to).await;
        }
        let (replier, reply) = oneshot::channel();
        self.messages.send(Message::Call(Box::new(Call { caller, request, replier }))).ok();
        tokio::select! {
            reply = reply => connection.to.write_all(&reply.unwrap_or_default()).await,
            gone = connection.from.read_u8() => gone.map(drop),
        }
    }

    async fn handle_agent(&self, hello: AgentHello, users: Vec<Text>, connection: Connection) -> io::Result<()> {
        let Connection { mut from, to } = connection;
        let host: HostName = hello.host.parse().map_err(io::Error::other)?;
        let users = (!users.is_empty()).then(|| users.into());
        let link = AgentLink { host: host.clone(), number: self.links.fetch_add(1, Ordering::Relaxed), users };
        self.messages.send(Message::AgentConnected(link.clone(), hello, Mailbox::new(to))).ok();
        let mut unreadable = 0;
        loop {
            match frames::next(&mut from).await {
                Ok(report) => {
                    self.messages.send(Message::Report(host.clone(), report)).ok();
                }
                Err(ReadError::Unreadable(message)) if unreadable < LOGGED_UNREADABLE => {
                    unreadable += 1;
                    tracing::error!("from host `{host}`: {}", cli::printable(&message.to_string()));
                }
                Err(ReadError::Unreadable(_)) => {}
                Err(ReadError::Broken(_)) => break,
            }
        }
        self.messages.send(Message::AgentDisconnected(link)).ok();
        Ok(())
    }

    /// The time before which a finished job is known only to `bhist` and `bacct`.
    pub fn horizon(&self) -> Millis {
        cli::now_millis() - 1000 * Millis::from(self.access.read().clean_period)
    }
}
