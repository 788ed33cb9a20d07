//! Numbers computed for a strip of hosts at a time. A truth is 1 or 0, and unknown is NaN.

use std::{
    cmp::Ordering,
    hash::{Hash, Hasher},
    sync::Arc,
};

use fearless_simd::{Level, dispatch};
use model::{
    Column, Dictionary, HostIndex, HostSet, Kind, ResourceId, Schema, Snapshot, Text, Units, builtin, cell, run_queue,
};
use resreq::{Arithmetic, Comparison, Condition, Literal, Quantity};

use crate::Term;

/// The most hosts in a strip. A strip starts at a multiple of it, or is one host.
pub const STRIP: usize = 512;

/// What a ladder's thresholds are compared with.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Quantity(Quantity),
    /// Where a string stands among some others, which are sorted: twice the number before it, and 1 if it is one of them.
    Rank(Text, Rungs),
    Available,
    NoExclusiveBut(Vec<Text>),
}

/// Sorted strings, which the tests of one resource share.
#[derive(Clone, Debug, Eq)]
pub struct Rungs(pub Arc<[Text]>);

impl PartialEq for Rungs {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Hash for Rungs {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.len().hash(state);
    }
}

impl Rungs {
    pub fn rank(&self, text: &str) -> f64 {
        self.0
            .binary_search_by(|rung| rung.as_str().cmp(text))
            .map_or_else(|before| 2 * before, |before| 2 * before + 1) as f64
    }
}

impl Source {
    /// 1 where the term is true.
    pub fn of(term: &Term) -> Self {
        match term {
            Term::Written(condition) => Source::truth(condition.clone()),
            Term::Available => Source::Available,
            Term::NoExclusiveBut(named) => Source::NoExclusiveBut(named.clone()),
        }
    }

    pub fn truth(condition: Condition) -> Self {
        Source::Quantity(Quantity::Truth(Box::new(condition)))
    }

    /// The dynamic resources that it reads.
    pub fn load_resources(&self, schema: &Schema) -> Vec<ResourceId> {
        let mut found = Vec::new();
        match self {
            Source::Available => found.push(builtin::STATUS),
            Source::NoExclusiveBut(_) => {}
            Source::Rank(name, _) => found.extend(schema.find(name).filter(|&id| schema[id].dynamic)),
            Source::Quantity(quantity) => {
                quantity.any_name(&mut |name, _| {
                    found.extend(schema.find(name).filter(|&id| schema[id].dynamic));
                    false
                });
            }
        }
        found
    }
}

/// The value that a select sees for `quantity` on each host, or NaN.
pub fn measure(snapshot: &Snapshot, units: Units, quantity: &Quantity) -> Vec<f64> {
    let mut values = vec![0.0; snapshot.host_count()];
    for (index, out) in values.chunks_mut(STRIP).enumerate() {
        Strip { snapshot, units, level: Level::new(), start: index * STRIP }.quantity(quantity, out);
    }
    values
}

/// The hosts that pass one term.
pub fn passing(snapshot: &Snapshot, units: Units, term: &Term) -> HostSet {
    let bitsets = if let Term::Written(condition) = term { by_features(snapshot, condition) } else { None };
    bitsets.unwrap_or_else(|| {
        let (source, level, mut values, mut words) = (Source::of(term), Level::new(), [0.0; STRIP], Vec::new());
        for start in (0..snapshot.host_count()).step_by(STRIP) {
            let own = &mut values[..STRIP.min(snapshot.host_count() - start)];
            Strip { snapshot, units, level, start }.source(&source, own);
            dispatch!(level, _simd => {
                for values in values.as_chunks::<64>().0 {
                    words.push((0..64).fold(0, |word, bit| word | u64::from(values[bit] == 1.0) << bit));
                }
            });
        }
        HostSet::from_words(words, snapshot.host_count())
    })
}

/// The hosts that pass a condition made only of static Booleans, which are bitsets already.
fn by_features(snapshot: &Snapshot, condition: &Condition) -> Option<HostSet> {
    match condition {
        Condition::Flag { resource, wanted } => {
            let Column::Feature { hosts, .. } = &snapshot.roster.columns[snapshot.schema().find(resource)?.index()]
            else {
                return None;
            };
            Some(if *wanted { hosts.clone() } else { hosts.clone().complement(snapshot.host_count()) })
        }
        Condition::All(members) | Condition::Any(members) => {
            let join = if matches!(condition, Condition::All(_)) { HostSet::intersection } else { HostSet::union };
            let mut sets = members.iter().map(|member| by_features(snapshot, member));
            sets.next()?.and_then(|first| sets.try_fold(first, |all, next| Some(join(all, &next?))))
        }
        _ => None,
    }
}

/// The hosts from `start`, as many as the output holds.
#[derive(Clone, Copy)]
pub struct Strip<'a> {
    pub snapshot: &'a Snapshot,
    pub units: Units,
    pub level: Level,
    pub start: usize,
}

#[inline(always)]
fn truth(is_true: bool) -> f64 {
    if is_true { 1.0 } else { 0.0 }
}

impl Strip<'_> {
    pub fn source(self, source: &Source, out: &mut [f64]) {
        match source {
            Source::Quantity(quantity) => self.quantity(quantity, out),
            Source::Rank(name, rungs) => match self.id(name) {
                builtin::HNAME => {
                    let names = (self.start as u32..).map(|host| self.snapshot.name(HostIndex(host)).folded());
                    out.iter_mut().zip(names).for_each(|(value, name)| *value = rungs.rank(name));
                }
                id => self.map(id, out, |cell| {
                    self.snapshot.strings.text(cell).map_or(cell::UNKNOWN, |text| rungs.rank(text))
                }),
            },
            Source::Available => self.map(builtin::STATUS, out, |status| truth(status != Dictionary::UNAVAIL)),
            Source::NoExclusiveBut(named) => {
                out.fill(1.0);
                for ((_, resource), column) in self.snapshot.schema().iter().zip(&self.snapshot.roster.columns) {
                    if let (true, Column::Feature { exclusive, .. }) =
                        (resource.exclusive && !named.contains(&resource.name), column)
                    {
                        self.combine(out, |kept| self.members(exclusive, true, kept), |open, kept| open * (1.0 - kept));
                    }
                }
            }
        }
    }

    /// A resource as an order reads it.
    pub fn sort_value(self, resource: ResourceId, out: &mut [f64]) {
        self.resource(resource, out);
        if builtin::RUN_QUEUES.contains(&resource) {
            self.update(out, self.cells(builtin::CPUF), run_queue::normalised);
        }
    }

    fn resource(self, resource: ResourceId, out: &mut [f64]) {
        let per_megabyte = 1.0 / self.units.of(resource).unwrap_or(1.0);
        self.map(resource, out, |megabytes| megabytes * per_megabyte);
        if builtin::RUN_QUEUES.contains(&resource) {
            self.update(out, self.cells(builtin::NCPUS), run_queue::effective);
        }
    }

    pub fn quantity(self, quantity: &Quantity, out: &mut [f64]) {
        match quantity {
            Quantity::Constant(number) => out.fill(number.get()),
            Quantity::Resource(name) => self.resource(self.id(name), out),
            Quantity::Negated(inner) => {
                self.quantity(inner, out);
                out.iter_mut().for_each(|value| *value = -*value);
            }
            Quantity::Chain(first, rest) => {
                self.quantity(first, out);
                for (operation, operand) in rest {
                    // One loop for each operation, so that none has a choice to make inside.
                    match operation {
                        Arithmetic::Add => self.apply(out, operand, |a, b| Arithmetic::Add.apply(a, b)),
                        Arithmetic::Subtract => self.apply(out, operand, |a, b| Arithmetic::Subtract.apply(a, b)),
                        Arithmetic::Multiply => self.apply(out, operand, |a, b| Arithmetic::Multiply.apply(a, b)),
                        Arithmetic::Divide => self.apply(out, operand, |a, b| Arithmetic::Divide.apply(a, b)),
                    }
                }
            }
            Quantity::Truth(condition) => self.condition(condition, out),
        }
    }

    fn condition(self, condition: &Condition, out: &mut [f64]) {
        match condition {
            Condition::Constant(value) | Condition::Anything { wanted: value, .. } => out.fill(truth(*value)),
            Condition::Flag { resource, wanted } | Condition::Defined { resource, wanted } => {
                let id = self.id(resource);
                match (&self.snapshot.roster.columns[id.index()], condition) {
                    (Column::Feature { hosts, .. }, _) => self.members(hosts, *wanted, out),
                    (_, Condition::Flag { .. }) => self.map(id, out, |flag| if *wanted { flag } else { 1.0 - flag }),
                    _ if self.snapshot.schema()[id].kind == Kind::Boolean => {
                        self.map(id, out, |flag| truth((flag > 0.0) == *wanted))
                    }
                    _ => self.map(id, out, |value| truth(cell::is_given(value) == *wanted)),
                }
            }
            Condition::Text { resource, comparison, value: Literal::Text(text) } => {
                self.text(self.id(resource), *comparison, text, out)
            }
            Condition::Text { value: Literal::Local, .. } => out.fill(cell::UNKNOWN),
            Condition::Compare { left, comparison, right } => {
                self.quantity(left, out);
                let [less, equal, greater] =
                    [Ordering::Less, Ordering::Equal, Ordering::Greater].map(|o| truth(comparison.accepts(o)));
                // A sum, since a choice among four would be compiled into branches.
                let only = |holds: bool, value: f64| if holds { value } else { 0.0 };
                self.apply(out, right, move |a, b| {
                    only(a < b, less)
                        + only(a > b, greater)
                        + only(a == b, equal)
                        + only(a.is_nan() | b.is_nan(), cell::UNKNOWN)
                });
            }
            Condition::All(members) | Condition::Any(members) => {
                // One member with the deciding value settles it; otherwise an unknown one makes it unknown.
                let deciding = truth(matches!(condition, Condition::Any(_)));
                out.fill(1.0 - deciding);
                for member in members {
                    let join = |so_far: f64, next: f64| {
                        if next == deciding || (next.is_nan() && so_far != deciding) { next } else { so_far }
                    };
                    self.combine(out, |values| self.condition(member, values), join);
                }
            }
        }
    }

    fn text(self, resource: ResourceId, comparison: Comparison, text: &str, out: &mut [f64]) {
        let strings = &self.snapshot.strings;
        if resource == builtin::HNAME {
            let text = text.to_ascii_lowercase();
            for (value, host) in out.iter_mut().zip(self.start as u32..) {
                *value = truth(comparison.accepts(self.snapshot.name(HostIndex(host)).folded().cmp(&text)));
            }
        } else if matches!(comparison, Comparison::Equal | Comparison::Different) {
            let (wanted, is_equal) = (strings.cell(text).unwrap_or(cell::UNKNOWN), comparison == Comparison::Equal);
            self.map(resource, out, |cell| if cell.is_nan() { cell } else { truth((cell == wanted) == is_equal) });
        } else {
            let compare = |value: &str| truth(comparison.accepts(value.cmp(text)));
            self.map(resource, out, |cell| strings.text(cell).map_or(cell::UNKNOWN, compare));
        }
    }

    fn id(self, name: &str) -> ResourceId {
        self.snapshot.schema().find(name).expect("requirements are read with the snapshot's schema")
    }

    fn cells(&self, resource: ResourceId) -> &[f64] {
        &self.snapshot.cells(resource)[self.start..]
    }

    fn members(self, hosts: &HostSet, wanted: bool, out: &mut [f64]) {
        dispatch!(self.level, _simd => {
            for (values, &word) in out.chunks_mut(64).zip(&hosts.words()[self.start / 64..]) {
                let word = (if wanted { word } else { !word }) >> (self.start % 64);
                values.iter_mut().enumerate().for_each(|(bit, value)| *value = truth(word >> bit & 1 == 1));
            }
        });
    }

    #[inline(always)]
    fn map(self, resource: ResourceId, out: &mut [f64], of_cell: impl Fn(f64) -> f64) {
        self.update(out, self.cells(resource), |_, cell| of_cell(cell));
    }

    #[inline(always)]
    fn apply(self, out: &mut [f64], operand: &Quantity, operation: impl Fn(f64, f64) -> f64) {
        match operand.constant() {
            Some(constant) => {
                dispatch!(self.level, _simd => out.iter_mut().for_each(|value| *value = operation(*value, constant)))
            }
            None => self.combine(out, |values| self.quantity(operand, values), operation),
        }
    }

    #[inline(always)]
    fn combine(self, out: &mut [f64], operand: impl FnOnce(&mut [f64]), operation: impl Fn(f64, f64) -> f64) {
        let values = &mut [0.0; STRIP][..out.len()];
        operand(values);
        self.update(out, values, operation);
    }

    #[inline(always)]
    fn update(self, out: &mut [f64], operands: &[f64], operation: impl Fn(f64, f64) -> f64) {
        dispatch!(self.level, _simd => {
            for (value, &operand) in out.iter_mut().zip(operands) {
                *value = operation(*value, operand);
            }
        });
    }
}
