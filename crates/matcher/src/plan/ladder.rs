//! All the thresholds on one source, in at most 64 tables.
//!
//! A host's *rung* is the number of thresholds that its value is above, so passing the k-th means a rung of at least
//! k. The rung is written in digits, and each digit d gets the tables "d ≥ 1", "d ≥ 2" and so on. Comparing with k
//! digit by digit then takes two tables a digit: a range-encoded bitmap index. An unknown value is above nothing.

use super::formula::{Chain, TableId};

/// Up to this many thresholds are cheaper to compare one by one, in vectors, than to search.
const FEW: usize = 4;

#[derive(Debug)]
pub struct Ladder {
    /// Rising, and followed by infinities so that a search needs no end test.
    thresholds: Vec<f64>,
    count: usize,
    base: usize,
    digits: u32,
    /// For each rung, its bits in the ladder's tables.
    bits: Vec<u64>,
    /// An even grid over the thresholds, with the lowest rung in each cell: where a search starts.
    grid: Vec<u32>,
    cells_per_unit: f64,
    /// The first step of a search that can cross the fullest cell.
    first_step: usize,
}

impl Ladder {
    pub fn new(mut thresholds: Vec<f64>) -> Self {
        thresholds.sort_unstable_by(f64::total_cmp);
        thresholds.dedup();
        let count = thresholds.len();
        let base_for = |digits| (2usize..).find(|base| base.pow(digits) > count).unwrap_or(2);
        // More digits mean fewer tables to lay out but more to read. Bases up to 33 measured best.
        let fits = |&digits: &u32| base_for(digits) <= 33 && (base_for(digits) - 1) * digits as usize <= 64;
        let digits = (1..=32).find(fits).unwrap_or(32);
        let base = base_for(digits);
        let bits_of = |rung: usize| {
            (0..digits)
                .map(|digit| ((1u64 << (rung / base.pow(digit) % base)) - 1) << (digit as usize * (base - 1)))
                .sum()
        };
        let cells_per_unit =
            Some(2.0 * count as f64 / (thresholds[count - 1] - thresholds[0])).filter(|scale| scale.is_finite());
        let (bits, grid) = ((0..=count).map(bits_of).collect(), vec![0; 2 * count + 1]);
        let mut ladder = Ladder {
            thresholds,
            count,
            base,
            digits,
            bits,
            grid,
            cells_per_unit: cells_per_unit.unwrap_or(0.0),
            first_step: 0,
        };

        let mut occupancy = vec![0; ladder.grid.len()];
        ladder.thresholds.iter().for_each(|&threshold| occupancy[ladder.cell(threshold)] += 1);
        for cell in 1..occupancy.len() {
            ladder.grid[cell] = ladder.grid[cell - 1] + occupancy[cell - 1];
        }
        ladder.first_step = 1 << occupancy.into_iter().max().unwrap_or(1).ilog2();
        ladder.thresholds.resize(count + 2 * ladder.first_step, f64::INFINITY);
        ladder
    }

    /// How many tables it takes.
    pub fn width(&self) -> usize {
        (self.base - 1) * self.digits as usize
    }

    /// The hosts above one of the thresholds, given the ladder's first table.
    pub fn above(&self, threshold: f64, first: TableId) -> Chain {
        let rung = 1 + self.thresholds[..self.count].partition_point(|&lower| lower < threshold);
        let at_least = |digit: u32, value: usize| match value {
            0 => TableId::EVERY_HOST,
            _ if value == self.base => TableId::NO_HOST,
            _ => TableId(first.0 + (digit as usize * (self.base - 1) + value - 1) as u32),
        };
        let value = |digit| rung / self.base.pow(digit) % self.base;
        let mut chain = Chain::of(at_least(0, value(0)));
        for digit in 1..self.digits {
            chain.push(at_least(digit, value(digit)), at_least(digit, value(digit) + 1));
        }
        chain
    }

    /// Sets the ladder's bits, from `first_bit` up, in the rows of hosts whose values are `values` times `sign`.
    #[inline(always)]
    pub fn climb(&self, values: &[f64], sign: f64, first_bit: u32, rows: &mut [u64]) {
        if self.count <= FEW {
            for (&threshold, bit) in self.thresholds[..self.count].iter().zip(first_bit..) {
                for (row, &value) in rows.iter_mut().zip(values) {
                    *row |= u64::from(value * sign > threshold) << bit;
                }
            }
            return;
        }
        // Each step is taken for all hosts before the next, so that no load waits for the one before it.
        let rungs = &mut [0; crate::source::STRIP][..values.len()];
        for (rung, &value) in rungs.iter_mut().zip(values) {
            *rung = self.grid[self.cell(value * sign)] as usize;
        }
        for step in std::iter::successors(Some(self.first_step), |step| (*step > 1).then_some(step / 2)) {
            for (rung, &value) in rungs.iter_mut().zip(values) {
                *rung += usize::from(value * sign > self.thresholds[*rung + step - 1]) * step;
            }
        }
        for (row, &rung) in rows.iter_mut().zip(rungs.iter()) {
            *row |= self.bits[rung] << first_bit;
        }
    }

    /// It never falls as the value rises, and is 0 for NaN.
    #[inline(always)]
    fn cell(&self, value: f64) -> usize {
        (((value - self.thresholds[0]) * self.cells_per_unit) as u32 as usize).min(self.grid.len() - 1)
    }
}
