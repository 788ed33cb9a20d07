//! Changes of structure, for whoever holds the segment lock or has not yet published the generation.

use std::{convert::Infallible, sync::Arc};

use ahash::AHashSet;
use model::{Dictionary, HostName, Kind, MAX_HOSTS, MAX_TEXT_BYTES, Schema, Value, builtin, cell};
use shm::{Draft, FileId, Lock, Namespace, WritableSegment, WritableWord};

use crate::{
    Error,
    generation::{Generation, Member, checksum},
    layout::{self, Layout, Listing, Origin, header, hosts, info, load, record},
    row,
    strings::{self, Progress},
};

const SMALLEST_LIVE_CAPACITY: usize = 64;

/// Why a change was not made.
pub enum Refusal {
    /// It needs a new generation.
    Full,
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Refusal::Failed(error)
    }
}

/// A writer's view of one generation.
#[derive(Debug)]
pub struct Editor {
    pub tables: Arc<Generation<WritableSegment>>,
    pub strings: Dictionary,
    progress: Progress,
}

impl Editor {
    pub fn new(tables: Generation<WritableSegment>) -> Self {
        Editor::sharing(Arc::new(tables))
    }

    pub fn sharing(tables: Arc<Generation<WritableSegment>>) -> Self {
        Editor { tables, strings: Dictionary::default(), progress: Progress::default() }
    }

    /// Builds a generation that holds `members`, and publishes it as the info segment called `name`.
    pub fn publish(
        names: &Namespace,
        name: FileId,
        schema: Arc<Schema>,
        origin: Origin,
        members: &[Member],
    ) -> Result<Self, Error> {
        let layout = sized_layout(schema, origin, members)?;
        let definitions = serde_json::to_string(&*layout.schema).expect("resources are plain data");
        let id = FileId::random();
        let create = |name, role, words| {
            let (draft, segment) = Draft::create(names, name, role, words)?;
            let start = [layout::MAGIC, layout::LAYOUT_VERSION, id.0, words as u64];
            segment.writable()[..header::END].iter().zip(start).for_each(|(word, value)| word.store(value));
            Ok::<_, Error>((draft, segment))
        };
        let (info_draft, info) = create(name, info::ROLE, info::SCHEMA + strings::words_for(definitions.len()))?;
        let (hosts_draft, hosts) = create(id, hosts::ROLE, layout.hosts_words())?;
        let (load_draft, load) = create(id, load::ROLE, layout.load_words())?;

        let words = info.writable();
        words[info::ORIGIN].store(origin as u64);
        words[info::CAPACITY].store(layout.capacity as u64);
        words[info::STRING_WORDS].store(layout.string_words as u64);
        strings::store(&words[info::SCHEMA..], &definitions);
        words[info::CHECKSUM].store(checksum(names, info.as_ref().words()));
        Lock::at(&hosts.writable()[hosts::LOCK..]).initialise()?;
        strings::store_fixed(&hosts.writable()[layout.strings_at()..]);

        let mut editor = Editor::new(Generation { id, layout, info, hosts, load });
        for member in members {
            editor.put(member).map_err(|refusal| match refusal {
                Refusal::Full => Error::TooMuchText,
                Refusal::Failed(error) => error,
            })?;
        }
        // Readers start from the info segment, so it goes last.
        [hosts_draft, load_draft, info_draft].into_iter().try_for_each(Draft::publish)?;
        Ok(editor)
    }

    /// Adds a host, or replaces all that is known of it.
    pub fn put(&mut self, member: &Member) -> Result<(), Refusal> {
        let (tables, name) = (self.tables.clone(), &member.host.name);
        let layout = &tables.layout;
        let mut record = vec![0; layout.statics_at()];
        record[record::PRESENT] = 1;
        record[record::KEY] = name.key();
        record[record::INTERVAL] = member.interval.as_nanos() as u64;
        record.resize(layout.records.width(), cell::UNKNOWN.to_bits());
        let mut report = vec![cell::UNKNOWN.to_bits(); layout.loads.width()];
        report[load::RECEIVED] = member.received.0;

        for (id, value) in member.host.values.iter().chain([&(builtin::HNAME, name.as_str().into())]) {
            let (resource, position) = (&layout.schema[*id], layout.positions[id.index()]);
            if resource.is_feature() {
                let bitmaps =
                    [(record::FEATURES, value.is_defined()), (layout.exclusive_at(), *value == Value::Exclusive)];
                for (start, is_set) in bitmaps {
                    let word = &mut record[start + position / 64];
                    *word = *word & !(1 << (position % 64)) | u64::from(is_set) << (position % 64);
                }
            } else {
                let cells =
                    if resource.dynamic { &mut report[load::CELLS..] } else { &mut record[layout.statics_at()..] };
                cells[position] = cell::encode(value, |text| self.intern(text))?.to_bits();
            }
        }

        let slot = self.slot_for(name, name.key())?;
        let load_row = layout.loads.row(tables.load.writable(), slot);
        load_row[row::OWNER].store(member.owner);
        write_words(load_row, &report);
        self.write_record(slot, &record);
        Ok(())
    }

    /// Takes a host out. Its slot stays its own until the next generation, so a slot never changes hands.
    pub fn take_out(&self, slot: usize) {
        self.write_record(slot, &vec![0; self.tables.layout.records.width()]);
        self.tables.layout.loads.row(self.tables.load.writable(), slot)[row::OWNER].store(0);
    }

    /// The cell of `text`, which is appended to the strings if it is new.
    pub fn intern(&mut self, text: &str) -> Result<f64, Refusal> {
        self.tables.follow_strings(&mut self.progress, &mut self.strings)?;
        if let Some(cell) = self.strings.cell(text) {
            return Ok(cell);
        }
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::TooMuchText.into());
        }
        let words = self.tables.hosts.writable();
        let (start, end) = (self.progress.end(), self.progress.end() + strings::words_for(text.len()));
        strings::store(words[self.tables.layout.strings_at()..].get(start..end).ok_or(Refusal::Full)?, text);
        words[hosts::STRING_WORDS_USED].release(end as u64);
        self.intern(text)
    }

    fn slot_for(&mut self, name: &HostName, key: u64) -> Result<usize, Refusal> {
        let vacancy = match self.tables.look_up(name, key) {
            Ok(slot) => return Ok(slot),
            Err(vacancy) => vacancy.ok_or(Refusal::Full)?,
        };
        let slot = self.tables.slots_used()?;
        if slot == self.tables.layout.capacity {
            return Err(Refusal::Full);
        }
        let name_offset = self.intern(name.folded()).map(|cell| self.progress.offset(cell))?;
        let words = self.tables.hosts.writable();
        words[hosts::SLOTS_USED].release(slot as u64 + 1);
        words[vacancy].release(Listing::new(key, slot, name_offset).0);
        Ok(slot)
    }

    fn write_record(&self, slot: usize, record: &[u64]) {
        let words = self.tables.hosts.writable();
        let changing = words[hosts::ROSTER_VERSION].load() | 1;
        words[hosts::ROSTER_VERSION].release(changing);
        write_words(self.tables.layout.records.row(words, slot), record);
        words[hosts::ROSTER_VERSION].release(changing.wrapping_add(1));
    }
}

fn write_words(row: &[WritableWord], values: &[u64]) {
    let Ok(()) = row::write::<_, Infallible>(row, |buffer| {
        buffer.iter().zip(values).for_each(|(word, &value)| word.store(value));
        Ok(())
    });
}

/// An import gets the room that it needs. Live tables get twice that, and enough for any one host more.
fn sized_layout(schema: Arc<Schema>, origin: Origin, members: &[Member]) -> Result<Layout, Error> {
    if members.len() > MAX_HOSTS {
        return Err(Error::TooManyHosts);
    }
    let hosts = members.iter().map(|member| &member.host);
    let names = hosts.clone().flat_map(|host| [host.name.as_str(), host.name.folded()]);
    let values = hosts.flat_map(|host| host.values.iter().filter_map(|(_, value)| value.text()));
    let distinct: AHashSet<&str> = names.chain(values).collect();
    let needed = Progress::default().end() + distinct.iter().map(|text| strings::words_for(text.len())).sum::<usize>();
    if needed > layout::MAX_STRING_WORDS / 2 {
        return Err(Error::TooMuchText);
    }
    let one_host = schema.ids(|resource| resource.kind == Kind::String).len() * strings::words_for(MAX_TEXT_BYTES);
    let (capacity, string_words) = match origin {
        Origin::Import => (members.len(), needed),
        Origin::Live => ((2 * members.len()).clamp(SMALLEST_LIVE_CAPACITY, MAX_HOSTS), 2 * needed + one_host),
    };
    Ok(Layout::new(schema, origin, capacity, string_words.min(layout::MAX_STRING_WORDS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_with_the_same_key_get_their_own_slots() {
        let names = Namespace::new(&format!("test-collision-{}", std::process::id()), None).unwrap();
        let mut editor = Editor::publish(&names, FileId::random(), Arc::default(), Origin::Live, &[]).unwrap();
        crate::remove(&names).unwrap();
        let hosts = ["first", "second", "ok"].map(|name| name.parse::<HostName>().unwrap());
        for (slot, name) in hosts.iter().enumerate() {
            assert!(editor.tables.look_up(name, 7).is_err());
            assert_eq!(editor.slot_for(name, 7).ok(), Some(slot));
        }
        assert_eq!(hosts.map(|name| editor.tables.look_up(&name, 7)), [Ok(0), Ok(1), Ok(2)]);
    }
}
