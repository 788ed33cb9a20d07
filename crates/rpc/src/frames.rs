//! The scheduler's messages on a Unix socket: four bytes of length, and then that many.
//!
//! A command that lives for a millisecond can speak this with no runtime and no handshake, and so can a supervisor.

use std::io::{self, Read, Write};

use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::unix::OwnedWriteHalf,
    sync::mpsc,
};

/// The longest message that a daemon reads. An answer about a whole farm may be longer.
const MOST_BYTES: u32 = 64 << 20;

/// A message, ready to be written.
pub fn frame(message: &impl Serialize) -> Vec<u8> {
    let bytes = jobs::encode(message);
    [&u32::try_from(bytes.len()).unwrap_or(u32::MAX).to_be_bytes()[..], &bytes].concat()
}

/// The reply to a request that has been granted.
pub fn answer(value: impl Serialize) -> Vec<u8> {
    frame(&Ok::<_, ()>(value))
}

/// The reply to one that has not.
pub fn refusal(reason: &str) -> Vec<u8> {
    frame(&Err::<(), _>(reason))
}

fn checked(length: u32) -> io::Result<u64> {
    let fault = || io::Error::new(io::ErrorKind::InvalidData, format!("a message has at most {} MB", MOST_BYTES >> 20));
    (length <= MOST_BYTES).then_some(length.into()).ok_or_else(fault)
}

fn decoded<T: DeserializeOwned>(bytes: &[u8], length: u32) -> io::Result<T> {
    if bytes.len() < length as usize { Err(io::ErrorKind::UnexpectedEof.into()) } else { jobs::decode(bytes) }
}

/// Room that is set aside on the word of the length alone.
fn buffer(length: u32) -> Vec<u8> {
    Vec::with_capacity(length.min(64 << 10) as usize)
}

/// Writes a message, and waits for that.
pub fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let frame = frame(message);
    checked(u32::try_from(frame.len() - 4).unwrap_or(u32::MAX))?;
    stream.write_all(&frame)
}

/// Waits for the next message from a daemon.
pub fn receive<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    let mut bytes = buffer(length);
    stream.take(length.into()).read_to_end(&mut bytes)?;
    decoded(&bytes, length)
}

/// The next message.
pub async fn next<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let length = stream.read_u32().await?;
    let mut bytes = buffer(length);
    stream.take(checked(length)?).read_to_end(&mut bytes).await?;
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
