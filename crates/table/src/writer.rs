use std::{
    sync::{
        Arc,
        atomic::{Ordering, fence},
    },
    time::Duration,
};

use model::{Host, HostName, Schema};
use shm::{FileId, Lock, Namespace, Presence, WritableSegment, WritableWord};

use crate::{
    Error, Load, MAX_HOSTS, Moment, Origin,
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
    presence: Presence,
    /// The schema that the caller's values follow. Another writer can move the tables to a different one.
    schema: Arc<Schema>,
    editor: Editor,
    /// If they differ: for each cell of a row, its place in the caller's reports.
    sources: Option<Vec<Option<usize>>>,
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
        let mut writer = Writer { names: names.clone(), id, presence, schema: schema.clone(), editor, sources: None };
        writer.reconfigure(schema)?;
        Ok(writer)
    }

    /// Moves the tables to `schema`, keeping the values of the resources that stay.
    pub fn reconfigure(&mut self, schema: Arc<Schema>) -> Result<(), Error> {
        self.schema = schema.clone();
        self.find_sources();
        self.edit_or_move(Some(&schema), |editor| match editor.tables.layout.schema == schema {
            true => Ok(()),
            false => Err(Refusal::Full),
        })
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
        self.presence.restore()?;
        if self.editor.tables.is_published() { Ok(()) } else { self.edit_or_move(None, |_| Ok(())) }
    }

    /// Runs `edit` on the current generation under its lock. If there is no room, moves to a new generation, with
    /// `schema` if one is given, and runs it again.
    fn edit_or_move(
        &mut self,
        schema: Option<&Arc<Schema>>,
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
                successor(&self.names, &tables, schema).map(Some)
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
fn successor(
    names: &Namespace,
    tables: &Generation<WritableSegment>,
    schema: Option<&Arc<Schema>>,
) -> Result<Editor, Error> {
    let claim = Presence::claim(names)?;
    match open_own(names) {
        Ok(Some(newer)) if newer.id != tables.id => return Ok(Editor::new(newer)),
        Err(error @ (Error::Imported(_) | Error::Version(..))) => return Err(error),
        _ => {}
    }
    // From here on, a writer that reports waits for the lock and repeats its report in the new generation.
    moving_flag(tables).store(1);
    fence(Ordering::SeqCst);
    let members = salvage(tables, schema.unwrap_or(&tables.layout.schema));
    if members.len() == MAX_HOSTS && schema.is_none() && tables.is_published() {
        return Err(Error::TooManyHosts);
    }
    directory::replace(&claim, names, schema.unwrap_or(&tables.layout.schema).clone(), Origin::Live, &members)
}
