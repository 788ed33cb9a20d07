//! One bucket's hosts, best first, found only as they are asked for.

use fearless_simd::dispatch;
use model::{HostIndex, HostSet};

use super::{
    Matcher,
    bits::{self, Block},
    tile::{self, Tile, View},
};
use crate::plan::{Place, Program};

/// The fewest hosts to find at once beyond the head. Each later helping is as large as all before it.
const FIRST_HELPING: usize = 32;

/// A bucket's matching hosts, best first. It can be put aside and resumed for as long as the cycle's answers last.
///
/// It keeps no bitset, so it is small: beyond the head that the cycle found, it evaluates the bucket again.
#[derive(Clone)]
pub struct Cursor<'a> {
    head: &'a [HostIndex],
    count: usize,
    given: usize,
    least_helping: usize,
    /// Found and not yet given, worst first.
    ready: Vec<HostIndex>,
    matcher: &'a Matcher,
    place: Place,
}

/// The hosts that some cursors of one cycle have found to be of no more use to any of them: a bitset for each order.
#[derive(Default)]
pub struct Spent(Vec<Vec<u64>>);

impl<'a> Cursor<'a> {
    pub(super) fn new(matcher: &'a Matcher, place: Place, count: usize, head: &'a [HostIndex]) -> Self {
        Cursor { head, count, given: 0, least_helping: FIRST_HELPING, ready: Vec::new(), matcher, place }
    }

    /// The same hosts, found in one go: cheaper when all of them will be read.
    pub fn all_at_once(self) -> Self {
        Cursor { least_helping: self.count, ..self }
    }

    /// The next host that is not spent and will do. A spent host must stay so, and is noted in `spent`, so that the
    /// other cursors pass over it 64 at a time.
    #[inline]
    pub fn next_unspent(
        &mut self,
        spent: &mut Spent,
        is_spent: impl Fn(HostIndex) -> bool,
        will_do: impl Fn(HostIndex) -> bool,
    ) -> Option<HostIndex> {
        let (view, program) = self.program();
        let is_ranked = view.unranked_keys(program).is_none();
        while !is_ranked || self.given < self.head.len() || !self.ready.is_empty() || self.given == self.count {
            let host = self.next()?;
            if !is_spent(host) && will_do(host) {
                return Some(host);
            }
        }
        let group = self.place.group as usize;
        spent.0.resize(spent.0.len().max(group + 1), Vec::new());
        let (spent, mut before, mut found) = (&mut spent.0[group], 0, None);
        spent.resize(view.ranking.hosts.len().div_ceil(64), 0);
        self.for_each_tile(|tile, selected| {
            dispatch!(view.options.vector_width, _simd => {
                let words = selected.iter().flat_map(|block| block.0);
                for (word, (index, spent)) in words.zip(spent.iter_mut().enumerate().skip(tile.first / 64)) {
                    let mut live = word & !*spent;
                    while live != 0 {
                        let bit = live.trailing_zeros() as usize;
                        let (host, place) =
                            (view.ranking.hosts[index * 64 + bit], before + (word << (63 - bit)).count_ones() as usize);
                        if is_spent(host) {
                            *spent |= 1 << bit;
                        } else if place > self.given && will_do(host) {
                            found = Some((host, place));
                            return false;
                        }
                        live &= live - 1;
                    }
                    before += word.count_ones() as usize;
                }
                true
            })
        });
        self.given = found.map_or(self.count, |(_, place)| place);
        found.map(|(host, _)| host)
    }

    fn refill(&mut self) {
        let (view, program) = self.program();
        let keys = view.unranked_keys(program);
        let end = (self.given + self.given.max(self.least_helping)).min(self.count);

        // Hosts in rank order can be read off as far as they are needed; others must all be seen.
        let (mut skip, wanted) = if keys.is_some() { (0, self.count) } else { (self.given, end - self.given) };
        let mut found = std::mem::take(&mut self.ready);
        self.for_each_tile(|tile, selected| {
            dispatch!(view.options.vector_width, simd => {
                let skipped = (bits::count(simd, selected) as usize).min(skip);
                skip -= skipped;
                bits::drop_first(selected, skipped);
                bits::take_first(simd, selected, wanted - found.len(), |rank| found.push(view.ranking.hosts[tile.first + rank]));
            });
            found.len() < wanted
        });
        self.ready = found;
        if let Some(keys) = keys {
            let compare = |a: &HostIndex, b: &HostIndex| keys.compare(*a, *b);
            self.ready.select_nth_unstable_by(end - 1, compare);
            self.ready.truncate(end);
            self.ready.sort_unstable_by(compare);
            self.ready = self.ready.split_off(self.given);
        }
        self.ready.reverse();
    }

    /// All the bucket's hosts, given or not, as a set of a snapshot's `hosts`.
    pub fn to_set(&self, hosts: usize) -> HostSet {
        let (view, _) = self.program();
        let mut words = Vec::new();
        self.for_each_tile(|_, selected| {
            words.extend(selected.iter().flat_map(|block| block.0));
            true
        });
        if view.group.order.is_none() {
            return HostSet::from_words(words, hosts);
        }
        let mut set = HostSet::empty(hosts);
        model::ones(words).for_each(|rank| set.insert(view.ranking.hosts[rank]));
        set
    }

    fn program(&self) -> (View<'a>, &'a Program) {
        let Matcher { plan, rankings, lists, options, .. } = self.matcher;
        let group = &plan.groups[self.place.group as usize];
        let program = &group.batches[self.place.batch as usize].programs[self.place.program as usize];
        (View::new(group, rankings, lists, options), program)
    }

    /// Calls `visit` with each tile and the bucket's hosts in it, for as long as it returns true.
    fn for_each_tile(&self, mut visit: impl FnMut(&Tile, &mut [Block]) -> bool) {
        let (view, program) = self.program();
        let formulas = &view.group.batches[self.place.batch as usize].formulas[program.formulas.clone()];
        self.matcher.groups[self.place.group as usize].tiles.iter().all(|tile| {
            let selected = &mut { tile::EMPTY }[..tile.blocks];
            dispatch!(view.options.vector_width, simd => tile.select(simd, view, program.pattern, formulas, selected));
            visit(tile, selected)
        });
    }
}

impl Iterator for Cursor<'_> {
    type Item = HostIndex;

    #[inline]
    fn next(&mut self) -> Option<HostIndex> {
        if self.given >= self.head.len() && self.ready.is_empty() && self.given < self.count {
            self.refill();
        }
        let host = self.head.get(self.given).copied().or_else(|| self.ready.pop())?;
        self.given += 1;
        Some(host)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count - self.given, Some(self.count - self.given))
    }
}

impl ExactSizeIterator for Cursor<'_> {}
