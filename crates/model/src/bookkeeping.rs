//! What a live cluster keeps about its hosts beside their resources. It is stored as internal resources, so that rows,
//! snapshots and the protocol need no second mechanism, and commands leave it out of their listings.

use crate::{HostIndex, Kind, Resource, ResourceId, Schema, SchemaError, Snapshot, Value};

/// The most ELIMs on one host.
pub const MAX_ELIMS: usize = 32;

/// One kind of entry.
#[derive(Clone, Copy, Debug)]
pub enum Note {
    /// Which instance of this shared resource the host belongs to, from 0.
    Pool(ResourceId),
    /// The value of this load index beyond which the host is `busy`.
    Threshold(ResourceId),
    /// When the host takes work, as written.
    RunWindow,
    /// The host joined by itself, and is not in the configuration.
    Unlisted,
    /// The names of its ELIMs, with blanks between.
    Elims,
    /// The seconds from the n-th ELIM's last report to the host's.
    ElimAge(usize),
}

impl Note {
    fn definition(self, schema: &Schema) -> Resource {
        let (name, kind, dynamic) = match self {
            Note::Pool(id) => (format!("_pool_{}", schema[id].name), Kind::Number, false),
            Note::Threshold(id) => (format!("_threshold_{}", schema[id].name), Kind::Number, false),
            Note::RunWindow => ("_run_window".into(), Kind::String, false),
            Note::Unlisted => ("_unlisted".into(), Kind::Boolean, false),
            Note::Elims => ("_elims".into(), Kind::String, true),
            Note::ElimAge(index) => (format!("_elim_age_{index}"), Kind::Number, true),
        };
        Resource { dynamic, internal: true, consumable: false, ..Resource::new(&name, kind) }
    }

    /// Where `schema` keeps it, if it does.
    pub fn find(self, schema: &Schema) -> Option<ResourceId> {
        schema.find(&self.definition(schema).name).filter(|&id| schema[id].internal)
    }

    /// Makes room for it in `schema`.
    pub fn declare(self, schema: &mut Schema) -> Result<ResourceId, SchemaError> {
        self.find(schema).map_or_else(|| schema.add(self.definition(schema)), Ok)
    }

    /// A function that gives each host's entry.
    pub fn reader(self, snapshot: &Snapshot) -> impl Fn(HostIndex) -> Value {
        let id = self.find(snapshot.schema());
        move |host| id.map_or(Value::Unknown, |id| snapshot.value(host, id))
    }
}

/// A host's ELIMs, each with the seconds since its last report if it has made one since it started.
pub fn elims(snapshot: &Snapshot, host: HostIndex) -> Vec<(String, Option<f64>)> {
    let age = |index| Some(Note::ElimAge(index).reader(snapshot)(host).number()? + snapshot.age(host)?);
    let names = Note::Elims.reader(snapshot)(host);
    names
        .text()
        .unwrap_or_default()
        .split_whitespace()
        .zip(0..)
        .map(|(name, index)| (name.into(), age(index)))
        .collect()
}
