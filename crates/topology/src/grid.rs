//! A set of places, with one word for each row.

use crate::{Cell, Topology};

/// A set of places.
#[derive(Clone, Debug)]
pub struct Grid {
    pub(crate) topology: Topology,
    /// The axis along the bits of a word, the one from word to word, and the one from plane to plane.
    axes: [usize; 3],
    rows: Vec<u64>,
}

impl Grid {
    /// One with no place in it.
    pub fn new(topology: Topology) -> Self {
        let bits = (0..3)
            .rev()
            .filter(|&axis| topology.sides[axis] <= u64::BITS)
            .max_by_key(|&axis| topology.sides[axis])
            .unwrap_or(0);
        let axes = [bits, (bits + 1) % 3, (bits + 2) % 3];
        Grid { topology, axes, rows: vec![0; (topology.size() / topology.sides[bits]) as usize] }
    }

    #[inline]
    fn place(&self, at: [u32; 3]) -> (usize, u32) {
        let [bits, words, planes] = self.axes;
        ((at[words] + self.topology.sides[words] * at[planes]) as usize, at[bits])
    }

    /// Adds a place.
    #[inline]
    pub fn insert(&mut self, cell: Cell) {
        let (row, bit) = self.place(self.topology.coordinates(cell));
        self.rows[row] |= 1 << bit;
    }

    /// Whether it has a place.
    #[inline]
    pub fn contains(&self, cell: Cell) -> bool {
        let (row, bit) = self.place(self.topology.coordinates(cell));
        self.rows[row] >> bit & 1 == 1
    }

    /// How many places it has.
    pub fn count(&self) -> u32 {
        self.rows.iter().map(|row| row.count_ones()).sum()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.iter().fold(0, |any, row| any | row) == 0
    }

    /// The coordinates of its places.
    pub(crate) fn places(&self) -> impl Iterator<Item = [u32; 3]> {
        let ([bits, words, planes], sides) = (self.axes, self.topology.sides);
        self.rows.iter().zip(0u32..).filter(|(row, _)| **row != 0).flat_map(move |(&row, index)| {
            std::iter::successors(Some(row), |left| Some(left & (left - 1)).filter(|&left| left != 0)).map(
                move |left| {
                    let mut at = [0; 3];
                    (at[bits], at[words], at[planes]) =
                        (left.trailing_zeros(), index % sides[words], index / sides[words]);
                    at
                },
            )
        })
    }

    /// The places whose neighbour so many `steps` further along an axis is in it. Steps may be negative.
    fn shifted(&self, axis: usize, steps: i64) -> Grid {
        let (Topology { sides, wraps }, [bits, words, _]) = (self.topology, self.axes);
        let ahead = steps.rem_euclid(sides[axis].into()) as u32;
        let keeps = [steps > 0, steps < 0].map(|is_natural| wraps || is_natural);
        let mut rows = vec![0; self.rows.len()];
        if axis == bits && ahead > 0 {
            let [low, high] = keeps.map(|keeps| if keeps { u64::MAX >> (u64::BITS - sides[axis]) } else { 0 });
            rows.iter_mut()
                .zip(&self.rows)
                .for_each(|(to, row)| *to = (row >> ahead) & low | (row << (sides[axis] - ahead)) & high);
        } else if ahead > 0 {
            let stride = if axis == words { 1 } else { sides[words] as usize };
            let (length, split) = (stride * sides[axis] as usize, stride * ahead as usize);
            for (to, from) in rows.chunks_exact_mut(length).zip(self.rows.chunks_exact(length)) {
                keeps[0].then(|| to[..length - split].copy_from_slice(&from[split..]));
                keeps[1].then(|| to[length - split..].copy_from_slice(&from[..split]));
            }
        }
        Grid { rows, ..*self }
    }

    fn combined(mut self, other: &Grid, combine: impl Fn(u64, u64) -> u64) -> Grid {
        self.rows.iter_mut().zip(&other.rows).for_each(|(own, other)| *own = combine(*own, *other));
        self
    }

    /// The places at which `length` of its places in a line begin.
    pub(crate) fn eroded(&self, axis: usize, length: u32) -> Grid {
        let (mut origins, mut covered) = (self.clone(), 1);
        while covered < length {
            let step = covered.min(length - covered);
            (origins, covered) = (origins.shifted(axis, step.into()).combined(&origins, |a, b| a & b), covered + step);
        }
        origins
    }

    /// Its corners: the places that lack a neighbour along every axis. A ring has no ends, so 0 stands for one.
    pub(crate) fn corners(&self) -> Grid {
        (0..3).fold(self.clone(), |corners, axis| {
            let mut inner = self.shifted(axis, 1).combined(&self.shifted(axis, -1), |a, b| a & b);
            let ([bits, words, _], per_plane) = (self.axes, self.topology.sides[self.axes[1]] as usize);
            match axis {
                _ if axis == bits => inner.rows.iter_mut().for_each(|row| *row &= !1),
                _ if axis == words => inner.rows.iter_mut().step_by(per_plane).for_each(|row| *row = 0),
                _ => inner.rows[..per_plane].fill(0),
            }
            corners.combined(&inner, |corner, inner| corner & !inner)
        })
    }

    /// How many of its places are in a box, which may wrap around.
    pub(crate) fn count_in(&self, origin: [u32; 3], lengths: [u32; 3]) -> u32 {
        let ([bits, words, planes], sides) = (self.axes, self.topology.sides);
        let run = (u128::MAX >> (u128::BITS - lengths[bits])) << origin[bits];
        let mask = (run | run >> sides[bits]) as u64;
        let along = |axis: usize| {
            (origin[axis]..origin[axis] + lengths[axis])
                .map(move |at| if at < sides[axis] { at } else { at - sides[axis] })
        };
        along(planes)
            .map(|plane| {
                along(words)
                    .map(|word| (self.rows[(word + sides[words] * plane) as usize] & mask).count_ones())
                    .sum::<u32>()
            })
            .sum()
    }

    /// The same less the places that fail a test.
    pub(crate) fn filtered(&self, keep: impl Fn([u32; 3]) -> bool) -> Grid {
        let mut kept = Grid::new(self.topology);
        self.places().filter(|&at| keep(at)).for_each(|at| kept.insert(self.topology.cell(at)));
        kept
    }
}
