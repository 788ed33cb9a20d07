//! The count and best hosts of each bucket in a batch.

use fearless_simd::{Simd, dispatch};
use model::HostIndex;

use super::{
    bits::{self, Block},
    keys::Keys,
    tile::{self, Tile, View},
};
use crate::plan::Batch;

#[derive(Debug)]
pub struct Answers {
    counts: Vec<u32>,
    /// `head` places for each bucket.
    heads: Vec<HostIndex>,
    head: usize,
}

impl Answers {
    pub fn new(batch: &Batch, head: usize) -> Self {
        let buckets = batch.programs.len();
        Answers { counts: vec![0; buckets], heads: vec![HostIndex::default(); buckets * head], head }
    }

    pub fn get(&self, program: usize) -> (usize, &[HostIndex]) {
        let count = self.counts[program] as usize;
        (count, &self.heads[program * self.head..][..count.min(self.head)])
    }

    pub fn find(&mut self, batch: &Batch, tiles: &[Tile], view: View) {
        self.counts.fill(0);
        for tile in tiles {
            dispatch!(view.options.vector_width, simd => self.add_tile(simd, batch, tile, view));
        }
    }

    #[inline(always)]
    fn add_tile<S: Simd>(&mut self, simd: S, batch: &Batch, tile: &Tile, view: View) {
        let selected = &mut { tile::EMPTY }[..tile.blocks];
        let hosts = &view.ranking.hosts[tile.first..];
        for (index, (program, count)) in batch.programs.iter().zip(&mut self.counts).enumerate() {
            if !tile.select(simd, view, program.pattern, &batch.formulas[program.formulas.clone()], selected) {
                continue;
            }
            let head = &mut self.heads[index * self.head..][..self.head];
            let mut filled = (*count as usize).min(head.len());
            *count += bits::count(simd, selected);
            match view.unranked_keys(program) {
                Some(keys) => {
                    let worst = head.last().copied().filter(|_| filled == head.len());
                    view.rankings.leaders(program.order).narrow(simd, selected, tile.first, head.len(), worst);
                    keep_best(head, filled, selected, tile.first, keys);
                }
                None if filled == head.len() => {}
                None => bits::take_first(simd, selected, head.len() - filled, |rank| {
                    head[filled] = hosts[rank];
                    filled += 1;
                }),
            }
        }
    }
}

/// Merges hosts that stand in name order, from `first`, into `head`, whose first `filled` are sorted by `keys`.
fn keep_best(head: &mut [HostIndex], mut filled: usize, selected: &[Block], first: usize, keys: Keys) {
    let (Some((values, later_keys)), Some(last)) = (keys.split_first(), head.len().checked_sub(1)) else { return };
    let mut worst = if filled > last { values[head[last].index()] } else { u64::MAX };
    model::ones(selected.iter().flat_map(|block| block.0)).for_each(|place| {
        let (host, value) = (HostIndex((first + place) as u32), values[first + place]);
        if value > worst {
            return;
        }
        let beats =
            |other: HostIndex| value.cmp(&values[other.index()]).then_with(|| later_keys.compare(host, other)).is_lt();
        let mut at = filled;
        while at > 0 && beats(head[at - 1]) {
            if at <= last {
                head[at] = head[at - 1];
            }
            at -= 1;
        }
        if at <= last {
            head[at] = host;
            filled = (filled + 1).min(head.len());
            worst = if filled > last { values[head[last].index()] } else { u64::MAX };
        }
    });
}
