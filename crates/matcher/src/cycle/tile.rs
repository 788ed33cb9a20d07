//! A group's tables for a run of consecutive ranks, and formulas evaluated on them.
//!
//! A tile is small enough for its tables to stay in the processor's cache while a batch of buckets reads them.

use fearless_simd::{Level, Simd, dispatch};

use super::{
    Inputs, Options, Phase,
    bits::{self, BLOCK_HOSTS, Block},
    keys::Keys,
    lists::Lists,
    ranking::{Ranking, Rankings},
    sheets::Sheets,
};
use crate::plan::{
    Group, Program,
    formula::{Chain, Formula, ListId, TableId},
};

pub const TILE_BLOCKS: usize = 24;
/// Terms beyond this many are applied as they come.
const MOST_SORTED_TERMS: usize = 16;
const PATTERNS_PER_TASK: usize = 64;

/// Room for one bitset of a tile.
pub type Bitset = [Block; TILE_BLOCKS];
pub const EMPTY: Bitset = [Block::EMPTY; TILE_BLOCKS];

/// What the buckets of a group read besides its tiles.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub group: &'a Group,
    pub ranking: &'a Ranking,
    pub rankings: &'a Rankings,
    lists: &'a Lists,
    pub options: &'a Options,
}

impl<'a> View<'a> {
    pub fn new(group: &'a Group, rankings: &'a Rankings, lists: &'a Lists, options: &'a Options) -> Self {
        View { group, ranking: rankings.ranking(group.order), rankings, lists, options }
    }

    /// The keys by which a bucket must still sort its hosts, if the group's bits do not stand in its order.
    #[inline(always)]
    pub fn unranked_keys(self, program: &Program) -> Option<Keys<'a>> {
        self.group
            .order
            .is_none()
            .then(|| self.rankings.keys(program.order))
            .filter(|keys| keys.split_first().is_some())
    }
}

#[derive(Debug, Default)]
pub struct Tile {
    /// The rank of its first host.
    pub first: usize,
    pub blocks: usize,
    /// One bitset after another.
    tables: Vec<Block>,
    patterns: Vec<Block>,
    /// How many hosts each table holds.
    counts: Vec<u32>,
}

pub(super) fn lay_out(tiles: &mut Vec<Tile>, view: View, sheets: &Sheets, inputs: Inputs) {
    let all_blocks = view.ranking.hosts.len() / BLOCK_HOSTS;
    tiles.resize_with(all_blocks.div_ceil(TILE_BLOCKS), Tile::default);
    let (tile_count, level) = (tiles.len(), view.options.vector_width);
    inputs.workers.for_each(tiles, |index, tile| {
        let (start, end) = (index * all_blocks / tile_count, (index + 1) * all_blocks / tile_count);
        let blocks = end - start;
        (tile.first, tile.blocks) = (start * BLOCK_HOSTS, blocks);
        tile.tables.resize(sheets.0.len() * 64 * blocks, Block::EMPTY);
        let hosts = &view.ranking.hosts[tile.first..end * BLOCK_HOSTS];
        inputs.workers.for_each_chunk(&mut tile.tables, 64 * blocks, |sheet, tables| {
            inputs.clocks.time(
                Phase::Layout,
                || dispatch!(level, simd => transpose_sheet(simd, &sheets.0[sheet], hosts, tables)),
            );
        });
        inputs.clocks.time(Phase::Layout, || {
            tile.counts.resize(sheets.0.len() * 64, 0);
            dispatch!(level, simd => {
                for (count, table) in tile.counts.iter_mut().zip(tile.tables.chunks_exact(blocks)) {
                    *count = bits::count(simd, table);
                }
            });
        });

        let mut patterns = std::mem::take(&mut tile.patterns);
        patterns.resize(view.group.patterns.len() * blocks, Block::EMPTY);
        inputs.workers.for_each_chunk(&mut patterns, PATTERNS_PER_TASK * blocks, |task, tables| {
            inputs.clocks.time(Phase::Patterns, || {
                for (table, pattern) in
                    tables.chunks_exact_mut(blocks).zip(&view.group.patterns[task * PATTERNS_PER_TASK..])
                {
                    table.copy_from_slice(tile.table(TableId::EVERY_HOST));
                    dispatch!(level, simd => tile.narrow_by_all(simd, view, &pattern.formulas, table));
                }
            });
        });
        tile.patterns = patterns;
    });
}

/// Turns one word per host into 64 bitsets of `hosts`, in their order.
#[inline(always)]
fn transpose_sheet<S: Simd>(simd: S, rows: &[u64], hosts: &[model::HostIndex], tables: &mut [Block]) {
    let (blocks, mut square) = (hosts.len() / BLOCK_HOSTS, [Block::EMPTY; 64]);
    for (block, hosts) in hosts.as_chunks::<BLOCK_HOSTS>().0.iter().enumerate() {
        for (row, words) in square.iter_mut().enumerate() {
            for (word, value) in words.0.iter_mut().enumerate() {
                *value = rows[hosts[64 * word + row].index()];
            }
        }
        bits::transpose(simd, &mut square);
        for (table, bits) in tables.chunks_exact_mut(blocks).zip(&square) {
            table[block] = *bits;
        }
    }
}

impl Tile {
    pub fn pattern_hosts(&self, pattern: usize) -> usize {
        dispatch!(Level::new(), simd => bits::count(simd, self.pattern(pattern))) as usize
    }

    /// Sets `selected` to the hosts of a pattern that pass `formulas`, unless there are none.
    #[inline(always)]
    pub fn select<S: Simd>(
        &self,
        simd: S,
        view: View,
        pattern: usize,
        formulas: &[Formula],
        selected: &mut [Block],
    ) -> bool {
        for (block, shared) in selected.iter_mut().zip(self.pattern(pattern)) {
            block.store(shared.load(simd));
        }
        self.narrow_by_all(simd, view, formulas, selected)
    }

    #[inline(always)]
    fn table(&self, table: TableId) -> &[Block] {
        &self.tables[table.index() * self.blocks..][..self.blocks]
    }

    #[inline(always)]
    fn pattern(&self, pattern: usize) -> &[Block] {
        &self.patterns[pattern * self.blocks..][..self.blocks]
    }

    /// Applies terms fewest hosts first. If it returns false, `selected` is empty.
    #[inline(always)]
    fn narrow_by_all<S: Simd>(&self, simd: S, view: View, formulas: &[Formula], selected: &mut [Block]) -> bool {
        let sorted = if view.options.fewest_hosts_first { formulas.len().min(MOST_SORTED_TERMS) } else { 0 };
        let mut queue = [u32::MAX; MOST_SORTED_TERMS];
        for (index, formula) in formulas[..sorted].iter().enumerate() {
            // An insertion sort with no branch to mispredict.
            let mut entry = self.estimate(view, formula) * MOST_SORTED_TERMS as u32 + index as u32;
            for queued in &mut queue[..=index] {
                (*queued, entry) = (entry.min(*queued), entry.max(*queued));
            }
        }
        for step in 0..formulas.len() {
            let index = queue[..sorted].get(step).map_or(step, |&entry| entry as usize % MOST_SORTED_TERMS);
            let is_any_left = match &formulas[index] {
                Formula::Chain(chain) => self.narrow_by_chain(simd, chain, selected),
                other => self.narrow_by_nested(view, other, selected),
            };
            if !is_any_left && view.options.fewest_hosts_first {
                return false;
            }
        }
        true
    }

    /// About how many of the tile's hosts pass.
    #[inline(always)]
    fn estimate(&self, view: View, formula: &Formula) -> u32 {
        let hosts = |table: &TableId| self.counts[table.index()];
        let estimate = match formula {
            Formula::Chain(Chain(tables)) => {
                let steps = tables[1..].as_chunks().0.iter();
                steps.fold(hosts(&tables[0]), |so_far, [and, or]| so_far.min(hosts(and)) + hosts(or))
            }
            Formula::Among(list) => view.lists.hosts[list.0].len() as u32,
            _ => u32::MAX,
        };
        estimate.min(hosts(&TableId::EVERY_HOST))
    }

    #[inline(always)]
    fn narrow_by_chain<S: Simd>(&self, simd: S, chain: &Chain, selected: &mut [Block]) -> bool {
        // The common lengths are unrolled, with their tables' addresses in registers.
        match chain.0[..] {
            [a] => self.narrow_by_steps(simd, a, [], selected),
            [a, b, c] => self.narrow_by_steps(simd, a, [[b, c]], selected),
            [a, b, c, d, e] => self.narrow_by_steps(simd, a, [[b, c], [d, e]], selected),
            [a, b, c, d, e, f, g] => self.narrow_by_steps(simd, a, [[b, c], [d, e], [f, g]], selected),
            ref tables => bits::narrow(
                simd,
                selected,
                #[inline(always)]
                |block| {
                    let mut hosts = self.table(tables[0])[block].load(simd);
                    for &[and, or] in tables[1..].as_chunks().0 {
                        hosts = hosts & self.table(and)[block].load(simd) | self.table(or)[block].load(simd);
                    }
                    hosts
                },
            ),
        }
    }

    #[inline(always)]
    fn narrow_by_steps<S: Simd, const N: usize>(
        &self,
        simd: S,
        first: TableId,
        steps: [[TableId; 2]; N],
        selected: &mut [Block],
    ) -> bool {
        let (first, selected) = (self.table(first), &mut selected[..self.blocks]);
        let mut tables = [[first; 2]; N];
        for (tables, [and, or]) in tables.iter_mut().zip(steps) {
            *tables = [self.table(and), self.table(or)];
        }
        bits::narrow(
            simd,
            selected,
            #[inline(always)]
            |block| {
                let mut hosts = first[block].load(simd);
                for [and, or] in tables {
                    hosts = hosts & and[block].load(simd) | or[block].load(simd);
                }
                hosts
            },
        )
    }

    fn narrow_by_nested(&self, view: View, formula: &Formula, selected: &mut [Block]) -> bool {
        let level = view.options.vector_width;
        let mut passing = EMPTY;
        match formula {
            Formula::Chain(chain) => return dispatch!(level, simd => self.narrow_by_chain(simd, chain, selected)),
            Formula::All(members) => return members.iter().all(|member| self.narrow_by_nested(view, member, selected)),
            Formula::Among(list) => self.toggle_listed(view, *list, &mut passing, true),
            Formula::Except(list) => {
                passing.fill(Block([u64::MAX; 8]));
                self.toggle_listed(view, *list, &mut passing, false);
            }
            Formula::Any(members) => {
                let trial = &mut { EMPTY }[..self.blocks];
                for member in members {
                    trial.copy_from_slice(selected);
                    self.narrow_by_nested(view, member, trial);
                    dispatch!(level, simd => {
                        for (passing, trial) in passing.iter_mut().zip(trial.iter()) {
                            passing.store(passing.load(simd) | trial.load(simd));
                        }
                    });
                }
            }
        }
        dispatch!(level, simd => bits::narrow(simd, selected, #[inline(always)] |block| passing[block].load(simd)))
    }

    fn toggle_listed(&self, view: View, list: ListId, bitset: &mut Bitset, to: bool) {
        let places = view.lists.hosts[list.0]
            .iter()
            .map(|host| (view.ranking.places[host.index()] as usize).wrapping_sub(self.first));
        for place in places.filter(|&place| place < self.blocks * BLOCK_HOSTS) {
            let word = bits::word_of(bitset, place / 64);
            *word = *word & !(1 << (place % 64)) | u64::from(to) << (place % 64);
        }
    }
}
