//! The scheduler's messages on a Unix socket: four bytes of length, and then that many.
//!
//! A command that lives for a millisecond can speak this with no runtime and no handshake, and so can a supervisor.
//! The length lets a reader pass over a message that it does not understand, and go on with the next.

use std::io::{self, Read, Write};

use jobs::protocol::Unreadable;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::unix::OwnedWriteHalf,
    sync::mpsc,
};

/// The longest message that a daemon reads. An answer about a whole farm may be longer.
const MAX_BYTES: usize = 64 << 20;
const LENGTH_BYTES: usize = size_of::<u32>();

/// Why there is no next message.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The stream has ended, or cannot be followed any further.
    #[error(transparent)]
    Broken(#[from] io::Error),
    /// One message was not understood. Its sender lives, and the stream goes on.
    #[error(transparent)]
    Unreadable(Unreadable),
}

/// A message, ready to be written.
pub fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    bytes.resize(LENGTH_BYTES, 0);
    jobs::encode_into(&mut bytes, message);
    let length = u32::try_from(bytes.len() - LENGTH_BYTES).unwrap_or(u32::MAX);
    bytes[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
    bytes
}

/// The reply to a request that has been granted.
pub fn answer(value: impl Serialize) -> Vec<u8> {
    frame(&Ok::<_, ()>(value))
}

/// The reply to one that has not.
pub fn refusal(reason: &str) -> Vec<u8> {
    frame(&Err::<(), _>(reason))
}

fn check_length(length: usize) -> io::Result<()> {
    if length > MAX_BYTES {
        let message = format!("a message has at most {} MB", MAX_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
    }
    Ok(())
}

fn decoded<T: DeserializeOwned>(bytes: &[u8], length: u32) -> Result<T, ReadError> {
    if bytes.len() < length as usize {
        return Err(ReadError::Broken(io::ErrorKind::UnexpectedEof.into()));
    }
    jobs::decode(bytes).map_err(|cause| ReadError::Unreadable(Unreadable::of(bytes, &cause)))
}

/// Room that is set aside on the word of the length alone.
fn buffer(length: u32) -> Vec<u8> {
    Vec::with_capacity(length.min(64 << 10) as usize)
}

/// Writes a message, and waits for that.
pub fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let frame = frame(message);
    check_length(frame.len() - LENGTH_BYTES)?;
    stream.write_all(&frame)
}

/// Waits for the next message from a daemon.
pub fn receive<T: DeserializeOwned>(mut stream: impl Read) -> Result<T, ReadError> {
    let mut length = [0; LENGTH_BYTES];
    stream.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    let mut bytes = buffer(length);
    stream.take(length.into()).read_to_end(&mut bytes)?;
    decoded(&bytes, length)
}

/// The next message.
pub async fn next<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> Result<T, ReadError> {
    let length = stream.read_u32().await?;
    check_length(length as usize)?;
    let mut bytes = buffer(length);
    stream.take(length.into()).read_to_end(&mut bytes).await?;
    decoded(&bytes, length)
}

/// Takes messages at once, and writes all that have gathered in one call. Dropping it ends the stream.
pub struct Mailbox(mpsc::UnboundedSender<Vec<u8>>);

impl Mailbox {
    /// Starts the task that writes.
    pub fn new(mut stream: OwnedWriteHalf) -> Self {
        let (sender, mut receiver) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            let mut frames = Vec::new();
            while receiver.recv_many(&mut frames, 64).await > 0 && stream.write_all(&frames.concat()).await.is_ok() {
                frames.clear();
            }
        });
        Mailbox(sender)
    }

    /// Queues a message. If the stream has broken, its reader will learn so.
    pub fn post(&self, message: &impl Serialize) {
        self.0.send(frame(message)).ok();
    }
}
