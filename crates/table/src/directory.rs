//! A cluster's files as a whole: finding the current generation, replacing it, and clearing up.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use model::{Host, Schema};
use shm::{Entry, FileId, Lock, Namespace, Presence, Segment};

use crate::{
    Error, Moment, Origin,
    edit::Editor,
    generation::{Generation, Member},
    layout::{self, header, hosts, info},
};

pub const WRITER: &str = "writer";

/// The newest info segment that passes `test`.
fn newest_info(names: &Namespace, test: fn(&Entry) -> bool) -> Result<Option<Entry>, Error> {
    let infos = names.list()?.into_iter().filter(|entry| entry.role == info::ROLE && test(entry));
    Ok(infos.max_by_key(|entry| entry.modified))
}

/// The info segment that this account's writers share.
pub fn own_info(names: &Namespace) -> Result<Option<Entry>, Error> {
    newest_info(names, Entry::is_mine)
}

/// Maps the current generation for reading.
pub fn open_current(names: &Namespace) -> Result<Generation<Segment>, Error> {
    loop {
        // A listing can miss a file that is being renamed over, so look twice.
        let found = (0..2).find_map(|_| newest_info(names, |_| true).transpose());
        let entry = found.ok_or_else(|| no_tables(names))??;
        match Generation::open(names, &entry, Segment::open) {
            // It was replaced between two of our steps.
            Err(Error::Shm(error)) if error.is_missing() => {}
            opened => return opened,
        }
    }
}

fn no_tables(names: &Namespace) -> Error {
    let cluster = names.cluster().into();
    match names.stranger() {
        Some(owner) => Error::Stranger(cluster, owner),
        None => Error::NoTables(cluster),
    }
}

/// Publishes a generation in place of this account's current one, and deletes what is no longer in use.
pub fn replace(
    _claim: &Presence,
    names: &Namespace,
    schema: Arc<Schema>,
    origin: Origin,
    members: &[Member],
) -> Result<Editor, Error> {
    let name = own_info(names)?.map_or_else(FileId::random, |entry| entry.id);
    let editor = Editor::publish(names, name, schema, origin, members)?;
    let is_current = |entry: &Entry| editor.tables.segments().iter().any(|segment| segment.path() == entry.path);
    let leftovers =
        names.list()?.into_iter().filter(|entry| entry.is_mine() && !entry.is_about_jobs() && !is_current(entry));
    leftovers.filter(|entry| !entry.is_in_use()).try_for_each(|entry| entry.remove())?;
    Ok(editor)
}

/// Takes the claim on a cluster that has no live writer.
fn claim_idle(names: &Namespace) -> Result<Presence, Error> {
    let claim = Presence::claim(names)?;
    match Presence::living(names, WRITER)?.first() {
        Some(&(_, pid)) => Err(Error::Live(names.cluster().into(), pid)),
        None => Ok(claim),
    }
}

/// Replaces the cluster's tables, whole or not at all, with ones that hold `hosts` and never go stale.
pub fn import(names: &Namespace, schema: Arc<Schema>, hosts: Vec<Host>) -> Result<(), Error> {
    let received = Moment::now();
    let members: Vec<_> = hosts.into_iter().map(|host| Member::new(host, Duration::ZERO, received)).collect();
    replace(&claim_idle(names)?, names, schema, Origin::Import, &members).map(drop)
}

/// Deletes the files of a cluster that has no live writer, and says how many there were.
pub fn remove(names: &Namespace) -> Result<usize, Error> {
    let _claim = claim_idle(names)?;
    let mut files = names.list()?;
    files.retain(|entry| !entry.is_in_use());
    if files.is_empty() {
        return Err(no_tables(names));
    }
    // The info segment goes first, so that a reader finds no tables and not damaged ones.
    files.sort_by_key(|entry| entry.role != info::ROLE);
    files.iter().try_for_each(Entry::remove)?;
    Ok(files.len())
}

/// What is in /dev/shm for a cluster, whatever state it is in.
#[derive(Debug)]
pub struct Survey {
    /// The segments.
    pub segments: Vec<SegmentInfo>,
    /// The pids of the live writers.
    pub writers: Vec<u32>,
}

/// One segment of a [`Survey`].
#[derive(Debug)]
pub struct SegmentInfo {
    /// Its file.
    pub path: PathBuf,
    /// `info`, `hosts` or `load`.
    pub role: String,
    /// Its owner's uid.
    pub owner: u32,
    /// Its size.
    pub bytes: u64,
    /// Its layout version, if it is one of ours.
    pub version: Option<u64>,
    /// The pid that holds its lock, or died holding it.
    pub lock_holder: Option<u32>,
}

/// Lists the cluster's segments and writers.
pub fn survey(names: &Namespace) -> Result<Survey, Error> {
    let describe = |entry: Entry| {
        let segment = Segment::open(&entry).ok();
        let words = segment.as_ref().map_or(&[][..], Segment::words);
        let is_ours = words.len() >= header::END && words[header::MAGIC].load() == layout::MAGIC;
        let version = is_ours.then(|| words[header::VERSION].load());
        let has_lock = version == Some(layout::LAYOUT_VERSION) && entry.role == hosts::ROLE;
        let lock_holder = words.get(hosts::LOCK..hosts::INDEX).filter(|_| has_lock).and_then(Lock::holder);
        SegmentInfo { path: entry.path, role: entry.role, owner: entry.owner, bytes: entry.bytes, version, lock_holder }
    };
    let is_segment = |entry: &Entry| [info::ROLE, hosts::ROLE, layout::load::ROLE].contains(&entry.role.as_str());
    let mut segments: Vec<_> = names.list()?.into_iter().filter(is_segment).map(describe).collect();
    if segments.is_empty() {
        return Err(no_tables(names));
    }
    segments.sort_by(|a, b| a.role.cmp(&b.role));
    Ok(Survey { segments, writers: writers(names)? })
}

/// The pids of the cluster's live writers.
pub fn writers(names: &Namespace) -> Result<Vec<u32>, Error> {
    let pids: BTreeSet<_> = Presence::living(names, WRITER)?.into_iter().map(|(_, pid)| pid).collect();
    Ok(pids.into_iter().collect())
}
