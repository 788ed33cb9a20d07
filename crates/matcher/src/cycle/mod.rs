//! The work of one cycle. Its buffers are kept from one cycle to the next.

mod answers;
mod bits;
mod cursor;
mod keys;
mod leaders;
mod lists;
mod ranking;
mod sheets;
mod stats;
mod tile;

use std::sync::Arc;

use model::{HostIndex, ResourceId, Roster, Snapshot};
use workers::Workers;

pub use cursor::{Cursor, Spent};
pub(crate) use keys::sortable;
pub use stats::{PatternUse, Phase};

use crate::{BucketId, Buckets, Options, plan::Plan, source::Strip};
use answers::Answers;
use lists::Lists;
use ranking::Rankings;
use sheets::Sheets;
use stats::Clocks;
use tile::{Tile, View};

/// Answers a fixed set of buckets against one snapshot after another.
#[derive(Debug)]
pub struct Matcher {
    buckets: Buckets,
    plan: Plan,
    options: Options,
    /// The roster for which the static sheets and lists were filled.
    roster: Option<Arc<Roster>>,
    sheets: Sheets,
    lists: Lists,
    rankings: Rankings,
    groups: Vec<GroupState>,
    clocks: Clocks,
}

#[derive(Debug)]
struct GroupState {
    tiles: Vec<Tile>,
    /// By batch.
    answers: Vec<Answers>,
}

/// What every part of a cycle reads.
#[derive(Clone, Copy)]
struct Inputs<'a> {
    plan: &'a Plan,
    options: &'a Options,
    workers: &'a Workers,
    clocks: &'a Clocks,
    first_strip: Strip<'a>,
    is_new_roster: bool,
}

impl Matcher {
    /// Plans the work for `buckets`.
    pub fn new(buckets: Buckets, options: Options) -> Self {
        let plan = Plan::new(&buckets, &options);
        let answers =
            |group: &crate::plan::Group| group.batches.iter().map(|batch| Answers::new(batch, options.head)).collect();
        let groups =
            plan.groups.iter().map(|group| GroupState { tiles: Vec::new(), answers: answers(group) }).collect();
        let (sheets, lists, clocks) = Default::default();
        Matcher { rankings: Rankings::new(&plan), buckets, plan, options, roster: None, sheets, lists, groups, clocks }
    }

    /// The dynamic resources that a snapshot must hold.
    pub fn load_resources(&self) -> &[ResourceId] {
        &self.plan.load_resources
    }

    /// Whether `snapshot` has the schema with which the buckets were read. No other can be matched.
    pub fn fits(&self, snapshot: &Snapshot) -> bool {
        Arc::ptr_eq(&self.buckets.schema, &snapshot.roster.schema) || self.buckets.schema == snapshot.roster.schema
    }

    /// Answers every bucket against one frozen view of the cluster.
    pub fn cycle(&mut self, snapshot: &Snapshot, workers: &Workers) -> Matches<'_> {
        self.clocks = Clocks::default();
        let inputs = Inputs {
            plan: &self.plan,
            options: &self.options,
            workers,
            clocks: &self.clocks,
            first_strip: Strip { snapshot, units: self.buckets.units, level: self.options.vector_width, start: 0 },
            is_new_roster: self
                .roster
                .replace(snapshot.roster.clone())
                .is_none_or(|old| !Arc::ptr_eq(&old, &snapshot.roster)),
        };
        workers.join(
            || self.rankings.rank(inputs),
            || {
                self.sheets.fill(inputs);
                self.lists.fill(inputs);
            },
        );
        workers.for_each(&mut self.groups, |index, state| {
            let group = &self.plan.groups[index];
            let view = View::new(group, &self.rankings, &self.lists, &self.options);
            tile::lay_out(&mut state.tiles, view, &self.sheets, inputs);
            workers.for_each(&mut state.answers, |batch, answers| {
                self.clocks.time(Phase::Buckets, || answers.find(&group.batches[batch], &state.tiles, view));
            });
        });
        self.matches()
    }

    /// The answers of the last cycle.
    pub fn matches(&self) -> Matches<'_> {
        Matches(self)
    }
}

/// The answers of one cycle.
#[derive(Clone, Copy, Debug)]
pub struct Matches<'a>(&'a Matcher);

impl<'a> Matches<'a> {
    /// How many hosts match.
    pub fn count(self, bucket: BucketId) -> usize {
        self.answer(bucket).0
    }

    /// The hosts that match, best first.
    pub fn hosts(self, bucket: BucketId) -> Cursor<'a> {
        let (count, head) = self.answer(bucket);
        Cursor::new(self.0, self.0.plan.places[bucket.index()], count, head)
    }

    fn answer(self, bucket: BucketId) -> (usize, &'a [HostIndex]) {
        let place = self.0.plan.places[bucket.index()];
        self.0.groups[place.group as usize].answers[place.batch as usize].get(place.program as usize)
    }
}
