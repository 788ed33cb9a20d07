//! All that can be worked out from the buckets alone, before any snapshot.

pub mod formula;
pub mod ladder;
mod patterns;
pub mod tables;

use std::ops::Range;

use itertools::Itertools;
use model::ResourceId;
use smallvec::SmallVec;

use crate::{
    BucketId, Buckets, Options,
    buckets::{Interned, SortKey, TermId},
};
use formula::Formula;
use tables::{List, Sheet};

/// The buckets that one thread answers at a time.
const BATCH_BUCKETS: usize = 256;
/// The sheets that all groups together may lay out, which bounds memory at 2 KB a host.
const MOST_LAID_OUT_SHEETS: usize = 256;

#[derive(Debug)]
pub struct Plan {
    pub sheets: Vec<Sheet>,
    pub lists: Vec<List>,
    pub keys: Vec<SortKey>,
    /// Each order as places in `keys`.
    pub orders: Vec<SmallVec<[usize; 4]>>,
    pub groups: Vec<Group>,
    /// By bucket.
    pub places: Vec<Place>,
    pub load_resources: Vec<ResourceId>,
}

/// Buckets that share bitsets.
#[derive(Debug)]
pub struct Group {
    /// The order in which the bits stand, and that all its buckets have. With none they stand by host name.
    pub order: Option<usize>,
    pub patterns: Vec<Pattern>,
    pub batches: Vec<Batch>,
}

#[derive(Debug)]
pub struct Pattern {
    pub terms: Vec<TermId>,
    pub formulas: Vec<Formula>,
    pub uses: usize,
}

#[derive(Debug, Default)]
pub struct Batch {
    pub programs: Vec<Program>,
    /// Copied here, so that a batch reads them in a line.
    pub formulas: Vec<Formula>,
}

/// How to answer one bucket.
#[derive(Debug)]
pub struct Program {
    pub pattern: usize,
    /// The terms beyond the pattern.
    pub formulas: Range<usize>,
    pub order: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub group: u32,
    pub batch: u32,
    pub program: u32,
}

impl Plan {
    pub fn new(buckets: &Buckets, options: &Options) -> Self {
        let tables::Tables { sheets, lists, formulas } = tables::lay_out(&buckets.schema, &buckets.terms);
        let mut keys = Interned::default();
        let orders =
            buckets.orders.iter().map(|order| order.iter().map(|&key| keys.insert_full(key).0).collect()).collect();
        let sources = sheets
            .iter()
            .flat_map(|sheet| &sheet.ladders)
            .flat_map(|placed| placed.source.load_resources(&buckets.schema));
        let read = sources.chain(keys.iter().map(|key| key.resource)).chain(lists.iter().map(|list| list.resource));
        let load_resources = read.filter(|&id| buckets.schema[id].dynamic).sorted().dedup().collect();

        let mut places = vec![Place::default(); buckets.count()];
        let groups =
            group_by_order(buckets, sheets.len(), options).into_iter().zip(0..).map(|((order, ids), group)| {
                let (members, patterns) = patterns::find(buckets, &ids, options.share_patterns);
                let formulas_of =
                    |terms: &[TermId]| terms.iter().map(|term| formulas[term.0 as usize].clone()).collect_vec();
                let mut patterns = patterns
                    .into_iter()
                    .map(|terms| Pattern { formulas: formulas_of(&terms), terms, uses: 0 })
                    .collect_vec();
                let batches = members.chunks(BATCH_BUCKETS).zip(0..).map(|(members, batch_index)| {
                    let mut batch = Batch::default();
                    for (member, program) in members.iter().zip(0..) {
                        let (pattern, start) = (&mut patterns[member.pattern], batch.formulas.len());
                        pattern.uses += 1;
                        batch.formulas.extend(
                            member.terms[pattern.terms.len()..].iter().map(|term| formulas[term.0 as usize].clone()),
                        );
                        let order = buckets.buckets[member.bucket.index()].order;
                        batch.programs.push(Program {
                            pattern: member.pattern,
                            formulas: start..batch.formulas.len(),
                            order,
                        });
                        places[member.bucket.index()] = Place { group, batch: batch_index, program };
                    }
                    batch
                });
                Group { order, batches: batches.collect(), patterns }
            });
        Plan {
            groups: groups.collect(),
            sheets,
            lists,
            keys: keys.into_iter().collect(),
            orders,
            places,
            load_resources,
        }
    }
}

/// Gives an order its own group where enough buckets share the cost of ranking every host and laying out the sheets.
fn group_by_order(buckets: &Buckets, sheets: usize, options: &Options) -> Vec<(Option<usize>, Vec<BucketId>)> {
    let mut by_order = vec![Vec::new(); buckets.orders.len()];
    for (bucket, id) in buckets.buckets.iter().zip(0..) {
        by_order[bucket.order].push(BucketId(id));
    }
    let (mut groups, mut rest) = (Vec::new(), Vec::new());
    for (order, ids) in by_order.into_iter().enumerate().sorted_by_key(|(_, ids)| usize::MAX - ids.len()) {
        let pays = ids.len() >= 32 + 4 * sheets && groups.len() * sheets < MOST_LAID_OUT_SHEETS;
        if !buckets.orders[order].is_empty() && (pays || !options.short_circuit_sort) {
            groups.push((Some(order), ids));
        } else {
            rest.extend(ids);
        }
    }
    groups.extend((!rest.is_empty()).then_some((None, rest)));
    groups
}
