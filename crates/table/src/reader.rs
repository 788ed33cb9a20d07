use std::sync::Arc;

use ahash::AHashMap;
use model::{Column, Dictionary, HostIndex, ResourceId, Roster, Schema, Snapshot, bookkeeping::Note, builtin, cell};
use shm::{Namespace, Segment, Word};
use workers::Workers;

use crate::{
    Error, Moment, Origin,
    directory::open_current,
    generation::Generation,
    layout::{hosts, load, record},
    row::{self, Rows},
    strings::Progress,
};

/// A host is `unavail` once it has been silent for this many of its intervals.
pub const MISSED_REPORTS: u32 = 3;
/// The hosts that one thread copies at a time.
const PART_HOSTS: usize = 2048;

/// Takes snapshots of a cluster's tables, following them from one generation to the next.
#[derive(Debug)]
pub struct Reader {
    names: Namespace,
    tables: Generation<Segment>,
    progress: Progress,
    /// The version of the roster in the snapshot, unless it was read in the middle of a change.
    roster_version: Option<u64>,
    /// Where each of the snapshot's hosts is.
    places: Vec<Place>,
    snapshot: Snapshot,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    slot: usize,
    /// The age in nanoseconds beyond which its values are no longer believed.
    patience: u64,
}

/// A cluster's resources, without a look at its hosts.
pub fn schema(names: &Namespace) -> Result<Arc<Schema>, Error> {
    Ok(open_current(names)?.layout.schema.clone())
}

impl Reader {
    /// Maps the cluster's tables, and reads the roster but no load yet.
    pub fn open(names: &Namespace) -> Result<Self, Error> {
        let tables = open_current(names)?;
        let snapshot = Snapshot::of(tables.layout.schema.clone(), Vec::new());
        let (names, progress) = (names.clone(), Progress::default());
        let mut reader = Reader { names, tables, progress, roster_version: None, places: Vec::new(), snapshot };
        reader.refresh_roster()?;
        Ok(reader)
    }

    /// Where the tables came from.
    pub fn origin(&self) -> Origin {
        self.tables.layout.origin
    }

    /// What was last read.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Gives up the tables and keeps what was last read.
    pub fn into_snapshot(self) -> Snapshot {
        self.snapshot
    }

    /// Reads everything afresh.
    pub fn refresh(&mut self) -> Result<&Snapshot, Error> {
        self.refresh_roster()?;
        self.refresh_load(&self.tables.layout.dynamics.clone(), &Workers::ALONE)
    }

    /// Follows the tables to their current generation and hosts. The roster is rebuilt only if it has changed.
    pub fn refresh_roster(&mut self) -> Result<&Snapshot, Error> {
        if !self.tables.info.is_linked() {
            *self = Reader::open(&self.names)?;
        }
        // Pairs with the releases in `Editor::write_record`.
        let version = self.tables.hosts_words()[hosts::ROSTER_VERSION].acquire();
        if self.roster_version != Some(version) {
            self.read_roster()?;
            self.roster_version = version.is_multiple_of(2).then_some(version);
        }
        Ok(&self.snapshot)
    }

    fn read_roster(&mut self) -> Result<(), Error> {
        let (tables, layout, mut buffer) = (&self.tables, &self.tables.layout, Vec::new());
        let records = tables.records(&mut buffer)?;
        tables.follow_strings(&mut self.progress, &mut self.snapshot.strings)?;
        let named = records.into_iter().map(|record| Ok((tables.name(&record, &self.snapshot.strings)?, record)));
        let mut named = named.collect::<Result<Vec<_>, Error>>()?;
        named.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        if let Some([(name, _), _]) = named.array_windows().find(|[a, b]| a.0 == b.0) {
            return Err(tables.damaged(format!("host `{name}` is in it twice")));
        }

        let (names, records): (Vec<_>, Vec<_>) = named.into_iter().unzip();
        let mut roster = Roster::blank(layout.schema.clone(), names);
        for (record, host) in records.iter().zip((0..).map(HostIndex)) {
            for (id, &word) in layout.statics.iter().zip(&record.words[layout.statics_at()..]) {
                if let Column::Cells(cells) = &mut roster.columns[id.index()] {
                    cells[host.index()] = f64::from_bits(word);
                }
            }
            tables.for_each_feature(record, |id, is_exclusive| {
                if let Column::Feature { hosts, exclusive } = &mut roster.columns[id.index()] {
                    hosts.insert(host);
                    is_exclusive.then(|| exclusive.insert(host));
                }
            });
        }
        let patience =
            |interval: u64| if interval == 0 { u64::MAX } else { interval.saturating_mul(MISSED_REPORTS.into()) };
        let places = records.iter().map(|r| Place { slot: r.slot, patience: patience(r.words[record::INTERVAL]) });
        self.places = places.collect();
        self.snapshot.roster = Arc::new(roster);
        self.snapshot.load.iter_mut().for_each(Vec::clear);
        Ok(())
    }

    /// Copies the `wanted` dynamic resources of the roster's hosts into columns. The other columns are left empty.
    pub fn refresh_load(&mut self, wanted: &[ResourceId], workers: &Workers) -> Result<&Snapshot, Error> {
        let (layout, hosts) = (&self.tables.layout, self.places.len());
        self.snapshot.ages.resize(hosts, 0.0);
        let pieces = self.places.chunks(PART_HOSTS).zip(self.snapshot.ages.chunks_mut(PART_HOSTS));
        let mut parts: Vec<_> =
            pieces.map(|(places, ages)| Part { places, ages, columns: Vec::with_capacity(wanted.len()) }).collect();
        for ((id, resource), cells) in layout.schema.iter().zip(&mut self.snapshot.load) {
            cells.resize(if resource.dynamic && wanted.contains(&id) { hosts } else { 0 }, 0.0);
            let word = load::CELLS + layout.positions[id.index()];
            let when_silent = if id == builtin::STATUS { Dictionary::UNAVAIL } else { cell::UNKNOWN };
            for (part, cells) in parts.iter_mut().zip(cells.chunks_mut(PART_HOSTS)) {
                part.columns.push(ColumnPart { word, when_silent, cells });
            }
        }
        let (words, now) = (self.tables.load.words(), Moment::now());
        workers.for_each(&mut parts, |_, part| part.copy(layout.loads, words, now));
        self.tables.follow_strings(&mut self.progress, &mut self.snapshot.strings)?;
        wanted.iter().for_each(|&id| self.spread_over_pools(id));
        Ok(&self.snapshot)
    }

    /// A pool's value is stored once, in the row of the host that reports it, so it goes stale with that host. Here
    /// every member that is not silent itself gets it.
    fn spread_over_pools(&mut self, resource: ResourceId) {
        let Snapshot { roster, load, ages, .. } = &mut self.snapshot;
        let pools = roster.schema[resource].shared.then(|| Note::Pool(resource).find(&roster.schema)).flatten();
        let Some(Column::Cells(pools)) = pools.map(|id| &roster.columns[id.index()]) else { return };
        let (cells, mut newest) = (&mut load[resource.index()], AHashMap::new());
        for ((pool, &value), &age) in
            pools.iter().zip(&*cells).zip(&*ages).filter(|((pool, value), _)| !pool.is_nan() && !value.is_nan())
        {
            let best = newest.entry(pool.to_bits()).or_insert((value, age));
            *best = if age < best.1 { (value, age) } else { *best };
        }
        for (((cell, pool), age), place) in cells.iter_mut().zip(pools).zip(&*ages).zip(&self.places) {
            if let Some(&(value, _)) = newest.get(&pool.to_bits()).filter(|_| age * 1e9 <= place.patience as f64) {
                *cell = value;
            }
        }
    }
}

/// One thread's share of a snapshot.
struct Part<'a> {
    places: &'a [Place],
    ages: &'a mut [f64],
    columns: Vec<ColumnPart<'a>>,
}

struct ColumnPart<'a> {
    word: usize,
    when_silent: f64,
    cells: &'a mut [f64],
}

impl Part<'_> {
    fn copy(&mut self, rows: Rows, words: &[Word], now: Moment) {
        for (host, (place, age)) in self.places.iter().zip(self.ages.iter_mut()).enumerate() {
            let received = row::read(rows.row(words, place.slot), |report| {
                for column in &mut self.columns {
                    column.cells[host] = f64::from_bits(report[column.word].load());
                }
                Moment(report[load::RECEIVED].load())
            });
            let silence = now.0.saturating_sub(received.0);
            *age = if received == Moment::NEVER { f64::NAN } else { silence as f64 * 1e-9 };
            if silence > place.patience || received == Moment::NEVER {
                self.columns.iter_mut().for_each(|column| column.cells[host] = column.when_silent);
            }
        }
    }
}
