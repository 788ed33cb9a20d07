use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{Ordering, fence},
    },
    time::Duration,
};

use ahash::AHashSet;
use model::{Host, HostName, Schema};
use parking_lot::Mutex;
use shm::{FileId, Lock, Namespace, Presence, WritableSegment, WritableWord};

use crate::{
    Error, Load, Moment, Origin,
    check::verified_members,
    directory::{self, WRITER},
    edit::{Editor, Refusal},
    generation::{Generation, Member},
    layout::{hosts, load},
    row,
};

/// Writes the rows of the hosts that have joined through it. Each thread that writes has its own.
#[derive(Debug)]
pub struct Writer {
    names: Namespace,
    id: FileId,
    presence: Arc<Mutex<Presence>>,
    /// The schema that the caller's values follow. Another writer can move the tables to a different one.
    schema: Arc<Schema>,
    editor: Editor,
    /// If they differ: for each cell of a row, its place in the caller's reports.
    sources: Option<Vec<Option<usize>>>,
}

/// How the next generation is to differ from this one.
struct Move<'a> {
    schema: &'a Arc<Schema>,
    rearrange: &'a dyn Fn(Vec<Member>) -> Result<Vec<Member>, Error>,
}

/// What stopped a report on the path that takes no lock.
enum Obstacle {
    NewString,
    NotMine,
    Moving,
}

impl Writer {
    /// Attaches to the cluster's live tables, creating them or moving them to `schema` as needed.
    pub fn attach(names: &Namespace, schema: Arc<Schema>) -> Result<Self, Error> {
        let (id, claim) = (FileId::random(), Presence::claim(names)?);
        let others = Presence::living(names, WRITER)?;
        let editor = match open_own(names) {
            Ok(Some(tables)) if !others.is_empty() => Editor::new(tables),
            Err(error @ Error::Imported(_)) => return Err(error),
            Err(error @ Error::Version(..)) if !others.is_empty() => return Err(error),
            // With no writer alive, nothing vouches for the old segments or their lock: keep what is sound, in new ones.
            old => {
                let members = old.ok().flatten().map_or_else(Vec::new, |tables| salvage(&tables, &schema));
                directory::replace(&claim, names, schema.clone(), Origin::Live, &members)?
            }
        };
        let presence = Presence::announce(names, id, WRITER)?;
        drop(claim);
        let (names, presence) = (names.clone(), Arc::new(Mutex::new(presence)));
        let mut writer = Writer { names, id, presence, schema: schema.clone(), editor, sources: None };
        let has_schema =
            |editor: &mut Editor| if editor.tables.layout.schema == schema { Ok(()) } else { Err(Refusal::Full) };
        writer.find_sources();
        writer.edit_or_move(Some(&Move { schema: &schema, rearrange: &Ok }), has_schema)?;
        Ok(writer)
    }

    /// A writer of the same rows, for another thread. The caller sees to it that each host is written through one.
    pub fn fork(&self) -> Self {
        let (names, presence, schema) = (self.names.clone(), self.presence.clone(), self.schema.clone());
        let editor = Editor::sharing(self.editor.tables.clone());
        Writer { names, id: self.id, presence, schema, editor, sources: self.sources.clone() }
    }

    /// The hosts whose writers are dead, under this writer's schema.
    pub fn orphans(&self) -> Result<Vec<Member>, Error> {
        let living = Presence::living(&self.names, WRITER)?;
        let mut members = salvage(&self.editor.tables, &self.schema);
        members.retain(|member| living.iter().all(|(id, _)| id.0 != member.owner));
        Ok(members)
    }

    /// Moves the tables to `schema`, and makes `members` all of this writer's hosts, in one step for readers. Only
    /// other living writers' hosts are kept. Forks must be made again afterwards.
    pub fn reconfigure(&mut self, schema: Arc<Schema>, members: &[Member]) -> Result<(), Error> {
        let (names, owner, is_done) = (self.names.clone(), self.id.0, Cell::new(false));
        let rearrange = |mut kept: Vec<Member>| {
            let living = Presence::living(&names, WRITER)?;
            let pid_of = |member: &Member| {
                living.iter().find(|(id, _)| id.0 == member.owner && id.0 != owner).map(|(_, pid)| *pid)
            };
            kept.retain(|member| pid_of(member).is_some());
            let mine: AHashSet<_> = members.iter().map(|member| &member.host.name).collect();
            if let Some(taken) = kept.iter().find(|member| mine.contains(&member.host.name)) {
                return Err(Error::Duplicate(taken.host.name.clone(), pid_of(taken).unwrap_or_default()));
            }
            kept.extend(members.iter().map(|member| Member { host: member.host.clone(), owner, ..*member }));
            is_done.set(true);
            Ok(kept)
        };
        let plan = Move { schema: &schema, rearrange: &rearrange };
        self.edit_or_move(Some(&plan), |_| if is_done.get() { Ok(()) } else { Err(Refusal::Full) })?;
        self.schema = schema;
        self.find_sources();
        Ok(())
    }

    /// Adds a host that reports every `interval`, or takes over its row from a writer that is dead.
    pub fn join(&mut self, host: &Host, interval: Duration, received: Moment) -> Result<(), Error> {
        let (names, schema, owner) = (self.names.clone(), self.schema.clone(), self.id.0);
        self.edit_or_move(None, |editor| {
            if let Some(other) = owner_of(&editor.tables, &host.name).filter(|&other| other != owner)
                && let Some((_, pid)) =
                    Presence::living(&names, WRITER).map_err(Error::from)?.iter().find(|(id, _)| id.0 == other)
            {
                return Err(Error::Duplicate(host.name.clone(), *pid).into());
            }
            let host = host.clone().translated(&schema, &editor.tables.layout.schema);
            editor.put(&Member { host, owner, interval, received })
        })
    }

    /// Takes a host out of the tables, if its row is this writer's.
    pub fn leave(&mut self, name: &HostName) -> Result<(), Error> {
        let id = self.id.0;
        self.edit_or_move(None, |editor| {
            if let Ok(slot) = editor.tables.look_up(name, name.key())
                && owner_of(&editor.tables, name) == Some(id)
            {
                editor.take_out(slot);
            }
            Ok(())
        })
    }

    /// Replaces a host's dynamic values. It takes no lock unless it brings a string that this writer has not seen.
    #[inline]
    pub fn report(&mut self, name: &HostName, load: &Load, received: Moment) -> Result<(), Error> {
        if self.sources.is_none() && self.try_report(name, load, received).is_ok() {
            return Ok(());
        }
        self.report_past_obstacles(name, load, received)
    }

    #[cold]
    fn report_past_obstacles(&mut self, name: &HostName, load: &Load, received: Moment) -> Result<(), Error> {
        loop {
            let load = self.sources.as_ref().map_or_else(|| load.clone(), |sources| load.rearranged(sources));
            match self.try_report(name, &load, received) {
                Ok(()) => return Ok(()),
                Err(Obstacle::NewString) => {
                    self.edit_or_move(None, |editor| {
                        load.texts.iter().try_for_each(|(_, text)| editor.intern(text).map(drop))
                    })?;
                }
                Err(Obstacle::Moving) => self.edit_or_move(None, |_| Ok(()))?,
                Err(Obstacle::NotMine) => return Err(Error::NotJoined(name.clone())),
            }
        }
    }

    #[inline(always)]
    fn try_report(&self, name: &HostName, values: &Load, received: Moment) -> Result<(), Obstacle> {
        let (tables, words) = (&self.editor.tables, self.editor.tables.load.writable());
        let row = tables.look_up(name, name.key()).ok().map(|slot| tables.layout.loads.row(words, slot));
        let row = row.filter(|row| row[row::OWNER].load() == self.id.0).ok_or(Obstacle::NotMine)?;
        row::write(row, |buffer| {
            buffer[load::RECEIVED].store(received.0);
            let cells = &buffer[load::CELLS..];
            cells.iter().zip(&values.cells[..cells.len()]).for_each(|(word, cell)| word.store(cell.to_bits()));
            for (place, text) in &values.texts {
                cells[*place].store(self.editor.strings.cell(text).ok_or(Obstacle::NewString)?.to_bits());
            }
            Ok(())
        })?;
        // No fence orders this load after the write, as one would triple the cost of a report. A write that crosses
        // the flag in flight can miss the copy, which then holds the report before, with its true age.
        if words[load::MOVING].load() == 0 { Ok(()) } else { Err(Obstacle::Moving) }
    }

    /// Puts back any of the cluster's files that were deleted, as systemd's `RemoveIPC` does. Call it now and then.
    pub fn maintain(&mut self) -> Result<(), Error> {
        self.presence.lock().restore()?;
        if self.editor.tables.is_published() { Ok(()) } else { self.edit_or_move(None, |_| Ok(())) }
    }

    /// Tells others that this writer and its forks are gone, for a process that is about to end with threads running.
    pub fn retire(&self) {
        self.presence.lock().withdraw();
    }

    /// Runs `edit` on the current generation under its lock. If there is no room, moves to a new generation, as
    /// any `plan` says, and runs it again.
    fn edit_or_move(
        &mut self,
        plan: Option<&Move>,
        mut edit: impl FnMut(&mut Editor) -> Result<(), Refusal>,
    ) -> Result<(), Error> {
        loop {
            let tables = self.editor.tables.clone();
            let successor = Lock::at(&tables.hosts.writable()[hosts::LOCK..]).hold(|| {
                if tables.is_published() {
                    // Still set only if a writer died, or failed, while moving the tables.
                    moving_flag(&tables).store(0);
                    match edit(&mut self.editor) {
                        Ok(()) => return Ok(None),
                        Err(Refusal::Failed(error)) => return Err(error),
                        Err(Refusal::Full) => {}
                    }
                }
                successor(&self.names, &tables, plan).map(Some)
            })??;
            let Some(editor) = successor else { return Ok(()) };
            self.editor = editor;
            self.find_sources();
        }
    }

    fn find_sources(&mut self) {
        let (layout, mine) = (&self.editor.tables.layout, self.schema.ids(|resource| resource.dynamic));
        let source = |&id| mine.binary_search(&self.schema.counterpart(&layout.schema[id])?).ok();
        self.sources = (layout.schema != self.schema).then(|| layout.dynamics.iter().map(source).collect());
    }
}

fn moving_flag(tables: &Generation<WritableSegment>) -> &WritableWord {
    &tables.load.writable()[load::MOVING]
}

fn owner_of(tables: &Generation<WritableSegment>, name: &HostName) -> Option<u64> {
    let slot = tables.look_up(name, name.key()).ok()?;
    Some(tables.layout.loads.row(tables.load.writable(), slot)[row::OWNER].load()).filter(|&owner| owner != 0)
}

fn open_own(names: &Namespace) -> Result<Option<Generation<WritableSegment>>, Error> {
    let Some(entry) = directory::own_info(names)? else { return Ok(None) };
    let tables = Generation::open(names, &entry, WritableSegment::open)?;
    if tables.layout.origin == Origin::Import { Err(Error::Imported(names.cluster().into())) } else { Ok(Some(tables)) }
}

/// The hosts of `tables` under `schema`. If the tables are damaged there are none, and their writers join them again.
fn salvage(tables: &Generation<WritableSegment>, schema: &Schema) -> Vec<Member> {
    let translate = |member: Member| Member { host: member.host.translated(&tables.layout.schema, schema), ..member };
    verified_members(tables).unwrap_or_default().into_iter().map(translate).collect()
}

/// The generation after `tables`, whose lock is held: the one that another writer has published, or else a new one.
fn successor(names: &Namespace, tables: &Generation<WritableSegment>, plan: Option<&Move>) -> Result<Editor, Error> {
    let claim = Presence::claim(names)?;
    match open_own(names) {
        Ok(Some(newer)) if newer.id != tables.id => return Ok(Editor::new(newer)),
        Err(error @ (Error::Imported(_) | Error::Version(..))) => return Err(error),
        _ => {}
    }
    // From here on, a writer that reports waits for the lock and repeats its report in the new generation.
    moving_flag(tables).store(1);
    fence(Ordering::SeqCst);
    let schema = plan.map_or(&tables.layout.schema, |plan| plan.schema);
    let members = match (salvage(tables, schema), plan) {
        (members, Some(plan)) => (plan.rearrange)(members)?,
        (members, None) if members.len() == model::MAX_HOSTS && tables.is_published() => {
            return Err(Error::TooManyHosts);
        }
        (members, None) => members,
    };
    directory::replace(&claim, names, schema.clone(), Origin::Live, &members)
}
