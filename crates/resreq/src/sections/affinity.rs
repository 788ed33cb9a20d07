//! `affinity[core(2,same=socket)*4:cpubind=socket]`

use std::fmt;

use super::{assigned, set_once, spelling, write_settings};
use crate::scanner::{Parsed, Scanner};

const LEVELS: [(&str, Level); 6] = [
    ("numa", Level::Numa),
    ("socket", Level::Socket),
    ("core", Level::Core),
    ("thread", Level::Thread),
    ("mcm", Level::Numa),
    ("cpu", Level::Thread),
];
const SHARERS: [(&str, Sharers); 2] = [("injob", Sharers::OwnTasks), ("alljobs", Sharers::AllJobs)];
const MEMORY: [(&str, Memory); 2] = [("localonly", Memory::LocalOnly), ("localprefer", Memory::LocalFirst)];
const DISTRIBUTIONS: [(&str, Distribution); 3] =
    [("pack", Distribution::Pack(None)), ("balance", Distribution::Balance), ("any", Distribution::Any)];

/// How each task is bound to processors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Affinity {
    /// The processors of one task.
    pub units: Option<Units>,
    /// `cpubind`
    pub bind_to: Option<Level>,
    /// `membind`
    pub memory: Option<Memory>,
    /// `distribute`
    pub distribution: Option<Distribution>,
}

/// `core(2,same=socket,exclusive=(socket,injob))*4`
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Units {
    /// What is counted.
    pub level: Level,
    /// How many make a set.
    pub count: u32,
    /// What a set stays within.
    pub within: Option<Level>,
    /// What a set shares with nobody.
    pub exclusive: Option<(Level, Option<Sharers>)>,
    /// How many sets.
    pub sets: u32,
}

/// A level of a host's processors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    /// A NUMA node.
    Numa,
    /// A socket.
    Socket,
    /// A core.
    Core,
    /// A hardware thread.
    Thread,
}

/// Who is kept out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sharers {
    /// `injob`
    OwnTasks,
    /// `alljobs`
    AllJobs,
}

/// Where a task's memory lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// `localonly`
    LocalOnly,
    /// `localprefer`
    LocalFirst,
}

/// How tasks are laid out within a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distribution {
    /// `pack`, or `pack(socket=1)`.
    Pack(Option<(Level, u32)>),
    /// `balance`
    Balance,
    /// `any`
    Any,
}

pub(super) fn read(s: &mut Scanner) -> Parsed<Affinity> {
    let mut affinity = Affinity::default();
    let settings = ["cpubind", "membind", "distribute"].map(|key| (key, None));
    let keys: Vec<_> = LEVELS.map(|(word, level)| (word, Some(level))).into_iter().chain(settings).collect();
    s.separated(":", |s| match s.keyword(&keys)? {
        (Some(level), key) => set_once(&mut affinity.units, units(s, level)?, key),
        (_, key) if key.text == "cpubind" => set_once(&mut affinity.bind_to, assigned(s, level)?, key),
        (_, key) if key.text == "membind" => {
            set_once(&mut affinity.memory, assigned(s, |s| s.keyword(&MEMORY))?.0, key)
        }
        (_, key) => set_once(&mut affinity.distribution, assigned(s, distribution)?, key),
    })?;
    Ok(affinity)
}

fn level(s: &mut Scanner) -> Parsed<Level> {
    Ok(s.keyword(&LEVELS)?.0)
}

fn units(s: &mut Scanner, counted: Level) -> Parsed<Units> {
    let mut units = Units { level: counted, count: 1, within: None, exclusive: None, sets: 1 };
    if s.eat("(") {
        units.count = s.count(1)?;
        while s.eat(",") {
            match s.keyword(&[("same", true), ("exclusive", false)])? {
                (true, key) => set_once(&mut units.within, assigned(s, level)?, key)?,
                (false, key) => set_once(&mut units.exclusive, assigned(s, exclusive)?, key)?,
            }
        }
        s.expect(")")?;
    }
    if s.eat("*") {
        units.sets = s.count(1)?;
    }
    Ok(units)
}

fn exclusive(s: &mut Scanner) -> Parsed<(Level, Option<Sharers>)> {
    s.expect("(")?;
    let exclusive = (level(s)?, s.eat(",").then(|| s.keyword(&SHARERS)).transpose()?.map(|(sharers, _)| sharers));
    s.expect(")")?;
    Ok(exclusive)
}

fn distribution(s: &mut Scanner) -> Parsed<Distribution> {
    match s.keyword(&DISTRIBUTIONS)?.0 {
        Distribution::Pack(_) if s.eat("(") => {
            let packing = (level(s)?, assigned(s, |s| s.count(1))?);
            s.expect(")").map(|()| Distribution::Pack(Some(packing)))
        }
        plain => Ok(plain),
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(spelling(&LEVELS, *self))
    }
}

impl fmt::Display for Units {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}({}", self.level, self.count)?;
        self.within.iter().try_for_each(|level| write!(f, ",same={level}"))?;
        match self.exclusive {
            Some((level, Some(sharers))) => write!(f, ",exclusive=({level},{})", spelling(&SHARERS, sharers))?,
            Some((level, None)) => write!(f, ",exclusive=({level})")?,
            None => {}
        }
        if self.sets == 1 { f.write_str(")") } else { write!(f, ")*{}", self.sets) }
    }
}

impl fmt::Display for Affinity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let settings = [
            self.units.as_ref().map(Units::to_string),
            self.bind_to.map(|level| format!("cpubind={level}")),
            self.memory.map(|memory| format!("membind={}", spelling(&MEMORY, memory))),
            self.distribution.map(|distribution| match distribution {
                Distribution::Pack(Some((level, count))) => format!("distribute=pack({level}={count})"),
                plain => format!("distribute={}", spelling(&DISTRIBUTIONS, plain)),
            }),
        ];
        write_settings(f, settings)
    }
}
