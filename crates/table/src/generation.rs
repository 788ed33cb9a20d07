//! One generation of the three segments: opening it safely, and reading it.

use std::{sync::Arc, time::Duration};

use model::{Dictionary, Host, HostName, Schema, Value, builtin, cell, ones};
use shm::{Entry, FileId, Namespace, Segment, Word};

use crate::{
    Error, Moment,
    layout::{self, Layout, Listing, Origin, header, hosts, info, load, record},
    row,
    strings::{self, Progress},
};

#[derive(Debug)]
pub struct Generation<S> {
    pub id: FileId,
    pub layout: Layout,
    pub info: S,
    pub hosts: S,
    pub load: S,
}

/// A host with all that the tables keep about it.
pub struct Member {
    /// Its name and values.
    pub host: Host,
    /// The time between its reports.
    pub interval: Duration,
    /// When the last one came.
    pub received: Moment,
    /// The writer of its row, or 0.
    pub(crate) owner: u64,
}

impl Member {
    /// A host for a writer to take on.
    pub fn new(host: Host, interval: Duration, received: Moment) -> Self {
        Member { host, interval, received, owner: 0 }
    }
}

/// A private copy of a present host's record.
pub struct Record<'a> {
    pub slot: usize,
    pub words: &'a [u64],
}

impl<S: AsRef<Segment>> Generation<S> {
    /// Maps the generation that `entry` describes, and checks every size that later code relies on.
    pub fn open(names: &Namespace, entry: &Entry, map: fn(&Entry) -> Result<S, shm::Error>) -> Result<Self, Error> {
        let info = map(entry)?;
        let id = check_header(info.as_ref())?;
        let layout = read_layout(names, info.as_ref())?;
        let part = |role: &str, words: usize| {
            let entry = names.sibling(entry, id, role);
            let segment = map(&entry).map_err(|error| match error.is_missing() && info.as_ref().is_linked() {
                true => damaged(info.as_ref(), format!("its {role} segment is gone")),
                false => error.into(),
            })?;
            if check_header(segment.as_ref())? != id || segment.as_ref().words().len() != words {
                return Err(damaged(segment.as_ref(), "it does not belong to its info segment"));
            }
            Ok(segment)
        };
        let (hosts, load) = (part(hosts::ROLE, layout.hosts_words())?, part(load::ROLE, layout.load_words())?);
        Ok(Generation { id, layout, info, hosts, load })
    }

    pub fn segments(&self) -> [&Segment; 3] {
        [self.info.as_ref(), self.hosts.as_ref(), self.load.as_ref()]
    }

    /// Whether a new reader would find this generation, whole.
    pub fn is_published(&self) -> bool {
        self.segments().iter().all(|segment| segment.is_linked())
    }

    pub fn damaged(&self, cause: impl Into<String>) -> Error {
        damaged(self.hosts.as_ref(), cause)
    }

    #[inline(always)]
    pub fn hosts_words(&self) -> &[Word] {
        self.hosts.as_ref().words()
    }

    pub fn slots_used(&self) -> Result<usize, Error> {
        let used = self.hosts_words()[hosts::SLOTS_USED].acquire() as usize;
        if used > self.layout.capacity { Err(self.damaged("it counts more hosts than it can hold")) } else { Ok(used) }
    }

    /// Brings `dictionary` up to date. Every string that a row has already shown is then in it.
    pub fn follow_strings(&self, progress: &mut Progress, dictionary: &mut Dictionary) -> Result<(), Error> {
        // Pairs with the release in `Editor::intern`.
        let used = self.hosts_words()[hosts::STRING_WORDS_USED].acquire() as usize;
        let words = self.hosts_words()[self.layout.strings_at()..].get(..used);
        let followed = words.and_then(|words| progress.follow(words, dictionary));
        followed.ok_or_else(|| self.damaged("its strings cannot be read"))
    }

    /// The slot that `name` has in this generation, or else the index word in which to list it.
    #[inline(always)]
    pub fn look_up(&self, name: &HostName, key: u64) -> Result<usize, Option<usize>> {
        let (words, size) = (self.hosts_words(), self.layout.index_words);
        for step in 0..size {
            let at = hosts::INDEX + ((key as usize).wrapping_add(step) & (size - 1));
            // Pairs with the release in `Editor::slot_for`.
            let listing = Listing(words[at].acquire());
            if listing.0 == 0 {
                return Err(Some(at));
            }
            let stored = words.get(self.layout.strings_at() + listing.name_offset()..).unwrap_or_default();
            if listing.may_be(key)
                && listing.slot() < self.layout.capacity
                && strings::is_at_start(stored, name.folded())
            {
                return Ok(listing.slot());
            }
        }
        Err(None)
    }

    /// Copies the record of every present host into `buffer`.
    pub fn records<'a>(&self, buffer: &'a mut Vec<u64>) -> Result<Vec<Record<'a>>, Error> {
        let rows = self.layout.records;
        buffer.resize(self.slots_used()? * rows.width(), 0);
        for (slot, copy) in buffer.chunks_exact_mut(rows.width()).enumerate() {
            row::read(rows.row(self.hosts_words(), slot), |words| {
                copy.iter_mut().zip(words).for_each(|(copy, word)| *copy = word.load());
            });
        }
        let records = buffer.chunks_exact(rows.width()).enumerate().map(|(slot, words)| Record { slot, words });
        Ok(records.filter(|record| record.words[record::PRESENT] != 0).collect())
    }

    pub fn name(&self, record: &Record, strings: &Dictionary) -> Result<HostName, Error> {
        let cell = record.words[self.layout.statics_at() + self.layout.positions[builtin::HNAME.index()]];
        let name = strings.text(f64::from_bits(cell)).and_then(|name| name.parse::<HostName>().ok());
        let name = name.filter(|name| name.key() == record.words[record::KEY]);
        name.ok_or_else(|| self.damaged(format!("slot {} has no valid host name", record.slot)))
    }

    /// Calls `found` with each static Boolean of the record, and whether it is exclusive.
    #[inline]
    pub fn for_each_feature(&self, record: &Record, mut found: impl FnMut(model::ResourceId, bool)) {
        let exclusive_at = self.layout.exclusive_at();
        for bit in ones(record.words[record::FEATURES..exclusive_at].iter().copied()) {
            if let Some(&id) = self.layout.features.get(bit) {
                found(id, record.words[exclusive_at + bit / 64] >> (bit % 64) & 1 == 1);
            }
        }
    }

    /// Every present host, as it was last written.
    pub fn members(&self) -> Result<Vec<Member>, Error> {
        let (layout, mut buffer) = (&self.layout, Vec::new());
        let records = self.records(&mut buffer)?;
        let row_of = |record: &Record| layout.loads.row(self.load.as_ref().words(), record.slot);
        let copy = |record| row::read(row_of(record), |words| words.iter().map(Word::load).collect::<Vec<_>>());
        let reports: Vec<_> = records.iter().map(copy).collect();
        let mut strings = Dictionary::default();
        self.follow_strings(&mut Progress::default(), &mut strings)?;

        let member = |(record, report): (&Record, Vec<u64>)| {
            let mut host = Host::new(self.name(record, &strings)?);
            self.for_each_feature(record, |id, exclusive| {
                host.set(id, if exclusive { Value::Exclusive } else { Value::Flag(true) });
            });
            let statics = layout.statics.iter().zip(&record.words[layout.statics_at()..]);
            for (&id, &word) in statics.chain(layout.dynamics.iter().zip(&report[load::CELLS..])) {
                let (cell, resource) = (f64::from_bits(word), &layout.schema[id]);
                let value = cell::decode(cell, resource.kind, &strings);
                if cell.is_infinite() || (value == Value::Unknown && !cell.is_nan()) {
                    return Err(self.damaged(format!("host `{}` has an impossible `{}`", host.name, resource.name)));
                }
                host.set(id, value);
            }
            let (owner, interval) = (row_of(record)[row::OWNER].load(), record.words[record::INTERVAL]);
            Ok(Member {
                host,
                owner,
                interval: Duration::from_nanos(interval),
                received: Moment(report[load::RECEIVED]),
            })
        };
        records.iter().zip(reports).map(member).collect()
    }
}

fn damaged(segment: &Segment, cause: impl Into<String>) -> Error {
    Error::Damaged(segment.path().into(), cause.into())
}

/// Checks what every segment starts with, and returns its generation's id.
fn check_header(segment: &Segment) -> Result<FileId, Error> {
    let words = segment.words();
    if words.len() < header::END || words[header::MAGIC].load() != layout::MAGIC {
        return Err(Error::Foreign(segment.path().into()));
    }
    let version = words[header::VERSION].load();
    if version != layout::LAYOUT_VERSION {
        return Err(Error::Version(segment.path().into(), version));
    }
    if words[header::WORDS].load() != words.len() as u64 {
        return Err(damaged(segment, "its size has changed"));
    }
    Ok(FileId(words[header::GENERATION_ID].load()))
}

/// The cluster's name is summed too, so that a link under another name is not believed.
pub fn checksum(names: &Namespace, info_words: &[Word]) -> u64 {
    let bytes = info_words[info::CHECKSUM + 1..].iter().flat_map(|word| word.load().to_le_bytes());
    xxhash_rust::xxh3::xxh3_64(&names.cluster().bytes().chain(bytes).collect::<Vec<_>>())
}

fn read_layout(names: &Namespace, segment: &Segment) -> Result<Layout, Error> {
    let words = segment.words();
    if words.len() <= info::SCHEMA || words[info::CHECKSUM].load() != checksum(names, words) {
        return Err(damaged(segment, "its checksum is wrong"));
    }
    let read = || {
        let schema: Schema = serde_json::from_str(&strings::load(&words[info::SCHEMA..])?).ok()?;
        let origin = *[Origin::Live, Origin::Import].get(words[info::ORIGIN].load() as usize)?;
        let (capacity, string_words) =
            (words[info::CAPACITY].load() as usize, words[info::STRING_WORDS].load() as usize);
        let is_in_range = capacity <= model::MAX_HOSTS && string_words <= layout::MAX_STRING_WORDS;
        is_in_range.then(|| Layout::new(Arc::new(schema), origin, capacity, string_words))
    };
    read().ok_or_else(|| damaged(segment, "its resource definitions cannot be read"))
}
