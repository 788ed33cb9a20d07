//! Where each word lies. docs/segments.md describes the same for people.

use std::sync::Arc;

use model::{Resource, ResourceId, Schema};

use crate::row::Rows;

/// The version of everything in this file. Tables are a cache, so no other version is ever read.
pub const LAYOUT_VERSION: u64 = 1;
pub const MAX_STRING_WORDS: usize = 1 << Listing::NAME_BITS;
pub const MAGIC: u64 = u64::from_le_bytes(*b"LOADSTON");

/// The start of every segment.
pub mod header {
    pub const MAGIC: usize = 0;
    pub const VERSION: usize = 1;
    /// The same random number in all three segments of a generation.
    pub const GENERATION_ID: usize = 2;
    pub const WORDS: usize = 3;
    pub const END: usize = 4;
}

/// The segment that says what the other two hold. It never changes.
pub mod info {
    pub const ROLE: &str = "info";
    /// Of everything after it.
    pub const CHECKSUM: usize = 4;
    pub const ORIGIN: usize = 5;
    pub const CAPACITY: usize = 6;
    pub const STRING_WORDS: usize = 7;
    /// The site's resources, and what is known of the cluster, as one string of JSON.
    pub const SCHEMA: usize = 8;
}

/// The segment of names, static values and strings, which the lock guards.
pub mod hosts {
    pub const ROLE: &str = "hosts";
    pub const LOCK: usize = 8;
    /// Steps to an odd number before a host joins or leaves, and to an even one after.
    pub const ROSTER_VERSION: usize = LOCK + shm::LOCK_WORDS;
    pub const SLOTS_USED: usize = ROSTER_VERSION + 1;
    pub const STRING_WORDS_USED: usize = ROSTER_VERSION + 2;
    pub const INDEX: usize = ROSTER_VERSION + 8;
}

/// The segment of dynamic values.
pub mod load {
    pub const ROLE: &str = "load";
    /// Set while the rows are copied to the next generation, and for good once that is published.
    pub const MOVING: usize = 4;
    pub const ROWS: usize = 8;
    /// A row's first word; the cells follow.
    pub const RECEIVED: usize = 0;
    pub const CELLS: usize = 1;
}

/// A host's row in the hosts segment: these words, the Boolean bitmap, the exclusive bitmap, the static cells.
pub mod record {
    pub const PRESENT: usize = 0;
    pub const KEY: usize = 1;
    /// Nanoseconds between reports, or 0 if the host never goes stale.
    pub const INTERVAL: usize = 2;
    pub const FEATURES: usize = 3;
}

/// Where a cluster's tables came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Agents write them.
    Live,
    /// `lim-agent import` wrote them, and they never go stale.
    Import,
}

/// One word of the name index: the top of the host's key, its slot, and where its name is among the strings. A
/// listing is never 0, since no name is stored at offset 0.
#[derive(Clone, Copy)]
pub struct Listing(pub u64);

impl Listing {
    const NAME_BITS: u32 = 28;
    const SLOT_BITS: u32 = 20;
    const PLACE_BITS: u32 = Self::NAME_BITS + Self::SLOT_BITS;

    pub fn new(key: u64, slot: usize, name_offset: usize) -> Self {
        Listing(key >> Self::PLACE_BITS << Self::PLACE_BITS | (slot << Self::NAME_BITS | name_offset) as u64)
    }

    pub fn may_be(self, key: u64) -> bool {
        (self.0 ^ key) >> Self::PLACE_BITS == 0
    }

    pub fn slot(self) -> usize {
        (self.0 >> Self::NAME_BITS) as usize % (1 << Self::SLOT_BITS)
    }

    pub fn name_offset(self) -> usize {
        self.0 as usize % MAX_STRING_WORDS
    }
}

/// The places that follow from a schema and two sizes.
#[derive(Debug)]
pub struct Layout {
    pub schema: Arc<Schema>,
    pub origin: Origin,
    pub capacity: usize,
    pub string_words: usize,
    pub features: Vec<ResourceId>,
    pub statics: Vec<ResourceId>,
    pub dynamics: Vec<ResourceId>,
    /// Each resource's position in whichever of those three lists holds it.
    pub positions: Vec<usize>,
    pub index_words: usize,
    pub records: Rows,
    pub loads: Rows,
}

impl Layout {
    pub fn new(schema: Arc<Schema>, origin: Origin, capacity: usize, string_words: usize) -> Self {
        let features = schema.ids(Resource::is_feature);
        let statics = schema.ids(|resource| !resource.dynamic && !resource.is_feature());
        let dynamics = schema.ids(|resource| resource.dynamic);
        let mut positions = vec![0; schema.iter().len()];
        for (position, id) in [&features, &statics, &dynamics].into_iter().flat_map(|ids| ids.iter().enumerate()) {
            positions[id.index()] = position;
        }
        // At most half full, so that a probe is short and always ends.
        let index_words = (2 * capacity).next_power_of_two().max(8);
        let record_width = record::FEATURES + 2 * features.len().div_ceil(64) + statics.len();
        let records = Rows::new(hosts::INDEX + index_words, record_width);
        let loads = Rows::new(load::ROWS, load::CELLS + dynamics.len());
        Layout {
            schema,
            origin,
            capacity,
            string_words,
            features,
            statics,
            dynamics,
            positions,
            index_words,
            records,
            loads,
        }
    }

    pub fn exclusive_at(&self) -> usize {
        record::FEATURES + self.features.len().div_ceil(64)
    }

    pub fn statics_at(&self) -> usize {
        self.exclusive_at() + self.features.len().div_ceil(64)
    }

    pub fn strings_at(&self) -> usize {
        self.records.end(self.capacity)
    }

    pub fn hosts_words(&self) -> usize {
        self.strings_at() + self.string_words
    }

    pub fn load_words(&self) -> usize {
        self.loads.end(self.capacity)
    }
}
