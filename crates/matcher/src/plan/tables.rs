//! Which tables and host lists a set of terms needs, and each term as a formula over them.

use ahash::{AHashMap, AHashSet};
use indexmap::IndexMap;
use itertools::Itertools;
use model::{ResourceId, Schema, Text};
use resreq::{Comparison, Condition, Literal};

use super::{
    formula::{Chain, Formula, ListId, TableId},
    ladder::Ladder,
};
use crate::{
    Term,
    buckets::Interned,
    source::{Rungs, Source},
};

/// A string that is tested for more different values than this gets lists of hosts, not a table for each value.
const MOST_TABLES_PER_STRING: usize = 128;

/// The ladders that share one word per host.
#[derive(Debug, Default)]
pub struct Sheet {
    pub ladders: Vec<PlacedLadder>,
    /// Whether it reads load. If not, it is filled only when the roster changes.
    pub is_dynamic: bool,
    used_bits: u32,
}

#[derive(Debug)]
pub struct PlacedLadder {
    pub source: Source,
    /// -1 where the tests are for values below a bound, which are thresholds on the negated value.
    pub sign: f64,
    pub ladder: Ladder,
    pub first_bit: u32,
}

/// The hosts on which a string has one of some values.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct List {
    pub resource: ResourceId,
    pub values: Vec<Text>,
}

pub struct Tables {
    pub sheets: Vec<Sheet>,
    pub lists: Vec<List>,
    /// By term.
    pub formulas: Vec<Formula>,
}

/// A formula whose thresholds have no tables yet.
enum Draft {
    Ready(Formula),
    Above { ladder: usize, threshold: f64 },
    Junction { members: Vec<Draft>, is_all: bool },
}

struct Drafter<'a> {
    schema: &'a Schema,
    listed: AHashSet<&'a str>,
    /// By string, all the values that `<` and `>` compare it with. Ranked among them, it is a number like any other.
    rungs: AHashMap<&'a str, Rungs>,
    thresholds: IndexMap<(Source, bool), Vec<f64>, ahash::RandomState>,
    lists: Interned<List>,
}

pub fn lay_out(schema: &Schema, terms: &Interned<Term>) -> Tables {
    let mut drafter = Drafter::new(schema, terms);
    let drafts: Vec<_> = terms.iter().map(|term| drafter.term(term)).collect();

    let mut sheets = vec![Sheet { used_bits: TableId::FIRST_FREE, ..Sheet::default() }];
    let mut places = Vec::new();
    for ((source, is_negated), thresholds) in drafter.thresholds {
        let (ladder, is_dynamic) = (Ladder::new(thresholds), !source.load_resources(schema).is_empty());
        let has_room =
            |sheet: &Sheet| sheet.is_dynamic == is_dynamic && sheet.used_bits as usize + ladder.width() <= 64;
        let recent = sheets.len().saturating_sub(16)..sheets.len();
        let index = recent.into_iter().find(|&index| has_room(&sheets[index])).unwrap_or_else(|| {
            sheets.push(Sheet { is_dynamic, ..Sheet::default() });
            sheets.len() - 1
        });
        let sheet = &mut sheets[index];
        let first_bit = sheet.used_bits;
        sheet.used_bits += ladder.width() as u32;
        places.push((index, sheet.ladders.len()));
        sheet.ladders.push(PlacedLadder { source, sign: if is_negated { -1.0 } else { 1.0 }, ladder, first_bit });
    }
    let above = |ladder: usize, threshold| {
        let (sheet, index) = places[ladder];
        let placed = &sheets[sheet].ladders[index];
        placed.ladder.above(threshold, TableId(sheet as u32 * 64 + placed.first_bit))
    };
    let formulas = drafts.into_iter().map(|draft| finish(draft, &above)).collect();
    Tables { sheets, lists: drafter.lists.into_iter().collect(), formulas }
}

fn finish(draft: Draft, above: &impl Fn(usize, f64) -> Chain) -> Formula {
    match draft {
        Draft::Ready(formula) => formula,
        Draft::Above { ladder, threshold } => Formula::Chain(above(ladder, threshold)),
        Draft::Junction { members, is_all } => {
            Formula::junction(members.into_iter().map(|member| finish(member, above)).collect(), is_all)
        }
    }
}

/// Each test of a string against a value.
fn string_tests(terms: &Interned<Term>) -> Vec<(&str, Comparison, &Text)> {
    let written =
        terms.iter().filter_map(|term| if let Term::Written(condition) = term { Some(condition) } else { None });
    let (mut pending, mut tests) = (written.collect_vec(), Vec::new());
    while let Some(condition) = pending.pop() {
        match condition {
            Condition::Text { resource, comparison, value: Literal::Text(value) } => {
                tests.push((resource.as_str(), *comparison, value))
            }
            Condition::All(members) | Condition::Any(members) => pending.extend(members),
            _ => {}
        }
    }
    tests
}

fn is_about_order(comparison: Comparison) -> bool {
    !matches!(comparison, Comparison::Equal | Comparison::Different)
}

/// Host names are compared in lower case.
fn as_compared(resource: &str, value: &Text) -> Text {
    if resource == "hname" { value.to_ascii_lowercase() } else { value.clone() }
}

impl<'a> Drafter<'a> {
    fn new(schema: &'a Schema, terms: &'a Interned<Term>) -> Self {
        let (mut values, mut bounds) = (AHashMap::<_, AHashSet<_>>::new(), AHashMap::<_, Vec<_>>::new());
        for (resource, comparison, value) in string_tests(terms) {
            match is_about_order(comparison) {
                true => bounds.entry(resource).or_default().push(as_compared(resource, value)),
                false => _ = values.entry(resource).or_default().insert(value),
            }
        }
        values.retain(|_, values| values.len() > MOST_TABLES_PER_STRING);
        let in_order = |bounds: Vec<Text>| Rungs(bounds.into_iter().sorted_unstable().dedup().collect());
        let rungs = bounds.into_iter().map(|(resource, bounds)| (resource, in_order(bounds))).collect();
        let (thresholds, lists) = Default::default();
        Drafter { schema, listed: values.into_keys().chain(["hname"]).collect(), rungs, thresholds, lists }
    }

    fn term(&mut self, term: &Term) -> Draft {
        match term {
            Term::Written(condition) => self.condition(condition),
            implied => self.is_true(Source::of(implied)),
        }
    }

    fn condition(&mut self, condition: &Condition) -> Draft {
        match condition {
            Condition::Constant(value) | Condition::Anything { wanted: value, .. } => {
                Draft::Ready(Formula::Chain(Chain::of(if *value { TableId::EVERY_HOST } else { TableId::NO_HOST })))
            }
            Condition::Compare { left, comparison, right } if let Some(bound) = right.constant() => {
                self.compare(Source::Quantity(left.clone()), *comparison, bound)
            }
            Condition::Text { resource, comparison, value: Literal::Text(value) } if is_about_order(*comparison) => {
                let rungs = self.rungs[resource.as_str()].clone();
                let bound = rungs.rank(&as_compared(resource, value));
                self.compare(Source::Rank(resource.clone(), rungs), *comparison, bound)
            }
            Condition::All(members) => self.junction(members, true),
            Condition::Any(members) => self.junction(members, false),
            _ if self.listed_value(condition, true).is_some() => self.junction(std::slice::from_ref(condition), true),
            _ if self.listed_value(condition, false).is_some() => self.junction(std::slice::from_ref(condition), false),
            _ => self.is_true(Source::truth(condition.clone())),
        }
    }

    fn compare(&mut self, source: Source, comparison: Comparison, bound: f64) -> Draft {
        // Among floats, "at least x" is "above the one before x".
        let mut side = |is_negated, is_strict| {
            let bound = if is_negated { -bound } else { bound };
            self.above(source.clone(), is_negated, if is_strict { bound } else { bound.next_down() })
        };
        match comparison {
            Comparison::Greater => side(false, true),
            Comparison::AtLeast => side(false, false),
            Comparison::Less => side(true, true),
            Comparison::AtMost => side(true, false),
            Comparison::Equal => Draft::Junction { members: vec![side(false, false), side(true, false)], is_all: true },
            Comparison::Different => {
                Draft::Junction { members: vec![side(false, true), side(true, true)], is_all: false }
            }
        }
    }

    /// Exclusions under `&&`, and equalities under `||`, of one listed string become one list.
    fn junction(&mut self, conditions: &[Condition], is_all: bool) -> Draft {
        let (mut members, mut listed) = (Vec::new(), Vec::new());
        for condition in conditions {
            match self.listed_value(condition, is_all) {
                Some(found) => listed.push(found),
                None => members.push(self.condition(condition)),
            }
        }
        listed.sort_unstable();
        for (resource, values) in &listed.into_iter().chunk_by(|(resource, _)| *resource) {
            let list = ListId(
                self.lists.insert_full(List { resource, values: values.map(|(_, value)| value.clone()).collect() }).0,
            );
            members.push(Draft::Ready(if is_all { Formula::Except(list) } else { Formula::Among(list) }));
            if is_all {
                let resource = self.schema[resource].name.clone();
                members.push(self.is_true(Source::truth(Condition::Defined { resource, wanted: true })));
            }
        }
        Draft::Junction { members, is_all }
    }

    fn listed_value<'c>(&self, condition: &'c Condition, excluded: bool) -> Option<(ResourceId, &'c Text)> {
        let Condition::Text { resource, comparison, value: Literal::Text(value) } = condition else { return None };
        let wanted = if excluded { Comparison::Different } else { Comparison::Equal };
        (*comparison == wanted && self.listed.contains(resource.as_str())).then_some(())?;
        Some((self.schema.find(resource)?, value))
    }

    fn is_true(&mut self, source: Source) -> Draft {
        self.above(source, false, 0.5)
    }

    fn above(&mut self, source: Source, is_negated: bool, threshold: f64) -> Draft {
        let entry = self.thresholds.entry((source, is_negated));
        let ladder = entry.index();
        entry.or_default().push(threshold);
        Draft::Above { ladder, threshold }
    }
}
