//! A Unix connection carried over an agent's link, so that the scheduler needs no port or certificate of its own.

use tokio::{
    io::AsyncWriteExt,
    net::unix::{OwnedReadHalf, OwnedWriteHalf},
};
use tokio_stream::{Stream, StreamExt};
use tokio_util::io::ReaderStream;
use tonic::Streaming;

use crate::wire::Chunk;

/// The most streams on one link: reports, snapshots, jobs, and a tunnel for each command that runs or waits.
pub const MOST_STREAMS: u32 = 2048;
/// What one stream may have in flight to an agent. A link allows as much for each, so that a stalled one holds up no other.
pub const WINDOW: u32 = 256 << 10;

/// What comes from `local`, until it ends.
pub fn chunks(local: OwnedReadHalf) -> impl Stream<Item = Chunk> {
    ReaderStream::new(local).map_while(|data| Some(Chunk { data: data.ok()? }))
}

/// Writes what comes from afar to `local`, until either ends.
pub async fn deliver(mut chunks: Streaming<Chunk>, mut local: OwnedWriteHalf) {
    while let Ok(Some(Chunk { data })) = chunks.message().await
        && local.write_all(&data).await.is_ok()
    {}
}
