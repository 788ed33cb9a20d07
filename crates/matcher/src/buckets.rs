//! Requirements reduced to what matching needs, with each distinct term, order and bucket kept once.

use std::{fmt, sync::Arc};

use indexmap::IndexSet;
use itertools::Itertools;
use model::{Better, ResourceId, Schema, Text, Units, builtin};
use resreq::{Comparison, Condition, Literal, Quantity, order::Order};
use smallvec::SmallVec;

pub(crate) type Interned<T> = IndexSet<T, ahash::RandomState>;

/// Stands for every requirement with the same terms and order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BucketId(pub(crate) u32);

impl BucketId {
    /// Ids count up from 0.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TermId(pub u32);

/// One of the things that must all be true of a bucket's hosts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// Part of the select.
    Written(Condition),
    /// The host is not `unavail`. Implied unless the select names `status`.
    Available,
    /// The host has no exclusive resource but these, which the select names.
    NoExclusiveBut(Vec<Text>),
}

impl Term {
    /// The term as it would stand between two `&&`.
    pub fn bracketed(&self) -> String {
        if matches!(self, Term::Written(Condition::Any(_))) { format!("({self})") } else { self.to_string() }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Term::Written(condition) => condition.fmt(f),
            Term::Available => f.write_str("status != unavail"),
            Term::NoExclusiveBut(_) => f.write_str("not kept for an exclusive resource"),
        }
    }
}

/// One key of an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SortKey {
    pub resource: ResourceId,
    pub descending: bool,
}

impl SortKey {
    pub fn new(schema: &Schema, resource: ResourceId, reversed: bool) -> Self {
        SortKey { resource, descending: (schema[resource].better == Better::Less) == reversed }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bucket {
    /// In id order, so that the order in which they were written makes no difference.
    pub terms: SmallVec<[TermId; 8]>,
    pub order: usize,
}

/// A select that says `local` was read with no submitting host.
#[derive(Debug, thiserror::Error)]
#[error("`local` stands for the submitting host's value: name that host with --from")]
pub struct NoSubmitter;

/// The requirements that a [`crate::Matcher`] will answer.
#[derive(Debug)]
pub struct Buckets {
    pub(crate) schema: Arc<Schema>,
    pub(crate) units: Units,
    pub(crate) terms: Interned<Term>,
    pub(crate) orders: Interned<SmallVec<[SortKey; 4]>>,
    pub(crate) buckets: Interned<Bucket>,
    has_exclusives: bool,
}

impl Buckets {
    /// No buckets yet, for requirements that were read with this schema and these units.
    pub fn new(schema: Arc<Schema>, units: Units) -> Self {
        let has_exclusives = schema.site_resources().iter().any(|resource| resource.exclusive);
        let (terms, orders, buckets) = Default::default();
        Buckets { schema, units, terms, orders, buckets, has_exclusives }
    }

    /// How many distinct buckets there are.
    pub fn count(&self) -> usize {
        self.buckets.len()
    }

    /// The bucket for a select and an order. An order with no keys lists hosts by name.
    pub fn add(&mut self, select: Option<Condition>, order: &Order) -> Result<BucketId, NoSubmitter> {
        let terms = self.terms_of(select)?;
        Ok(self.add_terms(terms, order))
    }

    /// The terms of a select, the implied ones first.
    pub fn terms_of(&self, select: Option<Condition>) -> Result<Vec<Term>, NoSubmitter> {
        let written = match select {
            Some(Condition::All(terms)) => terms,
            other => other.into_iter().collect(),
        };
        if written.iter().any(says_local) {
            return Err(NoSubmitter);
        }
        let mut terms = Vec::with_capacity(written.len() + 2);
        if !written.iter().any(|term| term.names(&self.schema[builtin::STATUS].name)) {
            terms.push(Term::Available);
        }
        if self.has_exclusives {
            let is_exclusive = |name: &&str| self.schema.find(name).is_some_and(|id| self.schema[id].exclusive);
            let named = written.iter().flat_map(Condition::resources).filter(is_exclusive);
            terms.push(Term::NoExclusiveBut(named.sorted().dedup().map(Text::from).collect()));
        }
        terms.extend(written.into_iter().map(Term::Written));
        Ok(terms)
    }

    /// The bucket for exactly these terms.
    pub fn add_terms(&mut self, terms: Vec<Term>, order: &Order) -> BucketId {
        let mut terms: SmallVec<_> =
            gather_exclusions(terms).into_iter().map(|term| TermId(self.terms.insert_full(term).0 as u32)).collect();
        terms.sort_unstable();
        terms.dedup();
        let keys = order
            .keys
            .iter()
            .filter_map(|key| Some(SortKey::new(&self.schema, self.schema.find(&key.resource)?, key.reversed)));
        let order = self.orders.insert_full(keys.collect()).0;
        BucketId(self.buckets.insert_full(Bucket { terms, order }).0 as u32)
    }
}

/// Makes one term of all the `name != value` terms, if there are many, so that they can be one list of hosts.
fn gather_exclusions(mut terms: Vec<Term>) -> Vec<Term> {
    const MANY: usize = 4;
    let is_exclusion =
        |term: &Term| matches!(term, Term::Written(Condition::Text { comparison: Comparison::Different, .. }));
    if terms.iter().filter(|term| is_exclusion(term)).count() >= MANY {
        let exclusions = terms.extract_if(.., |term| is_exclusion(term));
        let gathered =
            exclusions.filter_map(|term| if let Term::Written(condition) = term { Some(condition) } else { None });
        let gathered = Condition::All(gathered.collect());
        terms.push(Term::Written(gathered));
    }
    terms
}

fn says_local(condition: &Condition) -> bool {
    fn within(quantity: &Quantity) -> bool {
        match quantity {
            Quantity::Constant(_) | Quantity::Resource(_) => false,
            Quantity::Negated(inner) => within(inner),
            Quantity::Chain(first, rest) => within(first) || rest.iter().any(|(_, operand)| within(operand)),
            Quantity::Truth(condition) => says_local(condition),
        }
    }
    match condition {
        Condition::Text { value, .. } => *value == Literal::Local,
        Condition::Compare { left, right, .. } => within(left) || within(right),
        Condition::All(terms) | Condition::Any(terms) => terms.iter().any(says_local),
        _ => false,
    }
}
