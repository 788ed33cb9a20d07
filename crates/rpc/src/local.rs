//! An agent's Unix socket, where the kernel says who is asking.

use std::{io, path::Path, sync::Arc, time::Duration};

use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use model::Snapshot;
use tokio::{
    net::{UnixListener, UnixStream},
    sync::Semaphore,
    time::timeout,
};
use tonic::{Request, Response, Status};

use crate::{
    Encoded, Error, SnapshotSource,
    link::{Channel, channel, origin},
    snapshot::Sharing,
    wire::{self, local_client::LocalClient, local_server::LocalServer},
};

/// The longest that a command may take.
const CALL_TIME: Duration = Duration::from_secs(30);
const MOST_CALLERS: usize = 256;

/// How much of its configuration an agent is to read again.
#[derive(Clone, Copy, PartialEq)]
pub enum Reread {
    /// All of it.
    Everything,
    /// What lsb.hosts says of slots.
    Slots,
}

/// What an agent does for commands on its own host.
pub trait LocalAgent: SnapshotSource {
    /// Reads the configuration again, at the wish of this user.
    fn reconfigure(&self, uid: u32, part: Reread) -> impl Future<Output = Result<(), Error>> + Send;
}

struct Call<A> {
    agent: Arc<A>,
    sharing: Arc<Sharing>,
    uid: u32,
}

#[tonic::async_trait]
impl<A: LocalAgent> wire::local_server::Local for Call<A> {
    type GetSnapshotStream = wire::Replies<wire::Chunk>;

    async fn get_snapshot(&self, _: Request<wire::Empty>) -> Result<Response<Self::GetSnapshotStream>, Status> {
        self.sharing.reply(&*self.agent).await
    }

    async fn reconfigure(&self, request: Request<wire::Reconfiguration>) -> Result<Response<wire::Empty>, Status> {
        let part = if request.get_ref().is_only_slots { Reread::Slots } else { Reread::Everything };
        self.agent
            .reconfigure(self.uid, part)
            .await
            .map(|()| Response::new(wire::Empty {}))
            .map_err(|error| Status::failed_precondition(error.0))
    }
}

/// The next caller on a socket, and its uid. A lack of files is waited out.
pub async fn accept(listener: &UnixListener) -> (UnixStream, u32) {
    loop {
        match listener.accept().await.and_then(|(stream, _)| stream.peer_cred().map(|who| (stream, who.uid()))) {
            Ok(caller) => return caller,
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

/// A stream for the runtime that this is called on.
pub fn asynchronous(stream: std::os::unix::net::UnixStream) -> io::Result<UnixStream> {
    stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream))
}

/// Answers commands for ever.
pub async fn serve_local(listener: UnixListener, agent: Arc<impl LocalAgent>) {
    let (sharing, seats) = (Arc::<Sharing>::default(), Arc::new(Semaphore::new(MOST_CALLERS)));
    while let Ok(seat) = seats.clone().acquire_owned().await {
        let (stream, uid) = accept(&listener).await;
        let service = TowerToHyperService::new(
            LocalServer::new(Call { agent: agent.clone(), sharing: sharing.clone(), uid })
                .max_decoding_message_size(1 << 10),
        );
        tokio::spawn(async move {
            let mut http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            timeout(CALL_TIME, http.max_concurrent_streams(1).serve_connection(TokioIo::new(stream), service))
                .await
                .ok();
            drop(seat);
        });
    }
}

/// Makes one call from a program that has no runtime of its own.
fn call<T>(socket: &Path, call: impl AsyncFnOnce(LocalClient<Channel>) -> Result<T, Error>) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::of)?;
    let connected = async {
        let stream = UnixStream::connect(socket)
            .await
            .map_err(|cause| Error(format!("this host's agent is not running: {cause}")))?;
        let (channel, connection) = channel(stream).await?;
        tokio::spawn(connection);
        call(LocalClient::with_origin(channel, origin())).await
    };
    runtime
        .block_on(async { timeout(CALL_TIME, connected).await })
        .unwrap_or_else(|_| Err(Error("this host's agent does not answer".into())))
}

/// The cluster, as the agent at `socket` gets it from the master.
pub fn fetch_snapshot(socket: &Path) -> Result<Snapshot, Error> {
    let encoded = call(socket, async |mut client| {
        Encoded::collect(client.get_snapshot(wire::Empty {}).await?.into_inner()).await
    })?;
    encoded.decode().ok_or_else(|| Error("the master's snapshot cannot be read: does it run another release?".into()))
}

/// Has the agent at `socket` read its configuration again, and waits until the new one is in force.
pub fn request_reconfiguration(socket: &Path, part: Reread) -> Result<(), Error> {
    let request = wire::Reconfiguration { is_only_slots: part == Reread::Slots };
    call(socket, async |mut client| Ok(client.reconfigure(request).await.map(drop)?))
}
