//! A whole snapshot on the wire, in pieces, so that a slow reader holds up only its own.

use std::{
    sync::{Arc, Weak},
    time::Instant,
};

use bytes::Bytes;
use model::{Column, Dictionary, HostName, HostSet, Roster, Schema, Snapshot};
use prost::Message;
use tonic::{Status, Streaming};

use crate::{Error, wire};

const CHUNK_BYTES: usize = 64 << 10;

/// A snapshot as bytes, which a relay passes on unread.
#[derive(Clone)]
pub struct Encoded(Arc<Vec<u8>>);

impl AsRef<[u8]> for Encoded {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Encoded {
    /// Encodes a snapshot that holds all its load.
    pub fn of(snapshot: &Snapshot) -> Self {
        let column = |((id, _), column): (_, &Column)| match column {
            Column::Feature { hosts, exclusive } => {
                wire::Column { cells: Vec::new(), having: hosts.words().into(), exclusive: exclusive.words().into() }
            }
            Column::Cells(_) if snapshot.cells(id).iter().all(|cell| cell.is_nan()) => wire::Column::default(),
            Column::Cells(_) => wire::Column { cells: snapshot.cells(id).into(), ..wire::Column::default() },
        };
        let message = wire::Snapshot {
            schema_json: serde_json::to_string(snapshot.schema()).expect("a schema is plain data"),
            hosts: snapshot.roster.names.iter().map(HostName::to_string).collect(),
            strings: snapshot.strings.texts().map(String::from).collect(),
            ages: snapshot.ages.clone(),
            columns: snapshot.schema().iter().zip(&snapshot.roster.columns).map(column).collect(),
        };
        Encoded(Arc::new(message.encode_to_vec()))
    }

    pub(crate) fn decode(&self) -> Option<Snapshot> {
        let wire::Snapshot { schema_json, hosts, strings, ages, columns } = Message::decode(self.as_ref()).ok()?;
        let schema: Arc<Schema> = Arc::new(serde_json::from_str(&schema_json).ok()?);
        let (count, names) = (hosts.len(), hosts.iter().map(|name| name.parse().ok()).collect::<Option<_>>()?);
        (ages.len() == count && columns.len() == schema.iter().len()).then_some(())?;
        let (mut roster, mut load) = (Roster::blank(schema.clone(), names), vec![Vec::new(); columns.len()]);
        for ((id, resource), mut column) in schema.iter().zip(columns) {
            column.cells.resize(if resource.is_feature() { 0 } else { count }, model::cell::UNKNOWN);
            match &mut roster.columns[id.index()] {
                Column::Feature { hosts, exclusive } => {
                    (*hosts, *exclusive) =
                        (HostSet::from_words(column.having, count), HostSet::from_words(column.exclusive, count));
                }
                Column::Cells(_) if resource.dynamic => load[id.index()] = column.cells,
                Column::Cells(cells) => *cells = column.cells,
            }
        }
        let mut dictionary = Dictionary::default();
        strings.iter().for_each(|text| _ = dictionary.intern(text));
        Some(Snapshot { roster: Arc::new(roster), strings: dictionary, load, ages })
    }

    pub(crate) async fn collect(mut chunks: Streaming<wire::Chunk>) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.message().await? {
            bytes.extend_from_slice(&chunk.data);
        }
        Ok(Encoded(Arc::new(bytes)))
    }
}

/// Whatever can take a snapshot.
pub trait SnapshotSource: Send + Sync + 'static {
    /// The cluster as it is now.
    fn snapshot(&self) -> impl Future<Output = Result<Encoded, Error>> + Send;
}

/// Takes one snapshot at a time, and gives it to all who asked before it was started. It keeps none for later.
#[derive(Default)]
pub(crate) struct Sharing(tokio::sync::Mutex<Option<(Instant, Weak<Vec<u8>>)>>);

impl Sharing {
    pub async fn reply(
        &self,
        source: &impl SnapshotSource,
    ) -> Result<tonic::Response<wire::Replies<wire::Chunk>>, Status> {
        let (asked, mut last) = (Instant::now(), self.0.lock().await);
        let encoded =
            match last.as_ref().filter(|(started, _)| *started >= asked).and_then(|(_, bytes)| bytes.upgrade()) {
                Some(bytes) => Encoded(bytes),
                None => {
                    let (started, encoded) =
                        (Instant::now(), source.snapshot().await.map_err(|error| Status::unavailable(error.0))?);
                    *last = Some((started, Arc::downgrade(&encoded.0)));
                    encoded
                }
            };
        let mut rest = Bytes::from_owner(encoded);
        let chunks = std::iter::from_fn(move || {
            (!rest.is_empty()).then(|| Ok(wire::Chunk { data: rest.split_to(rest.len().min(CHUNK_BYTES)) }))
        });
        Ok(tonic::Response::new(Box::pin(tokio_stream::iter(chunks))))
    }
}
