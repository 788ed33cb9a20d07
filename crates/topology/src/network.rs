//! The bare network: its places, and the hops between them.

use std::{fmt, str::FromStr};

use itertools::Itertools;

const MOST_CELLS: u64 = 1_000_000;

/// A place on the network, numbered x first, then y, then z.
pub type Cell = u32;

/// A line, ring, mesh or torus.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Topology {
    /// Its length along x, y and z; 1 where it has no such axis.
    pub sides: [u32; 3],
    /// Whether each axis is a ring.
    pub wraps: bool,
}

impl FromStr for Topology {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase().replace(char::is_whitespace, "");
        let (kind, sides) = lower.split_once(':').unwrap_or_default();
        let sides: Option<Vec<u32>> =
            sides.split(['x', '×']).map(|side| side.parse().ok().filter(|&side| side > 0)).collect();
        let sides = match (kind, sides.as_deref()) {
            ("line" | "ring", Some(&[x])) => [x, 1, 1],
            ("mesh" | "torus", Some(&[x, y])) => [x, y, 1],
            ("mesh" | "torus", Some(&[x, y, z])) => [x, y, z],
            _ => return Err(format!("`{text:.40}` is not line:N, ring:N, mesh:XxY[xZ] or torus:XxY[xZ]")),
        };
        if sides.iter().fold(1u64, |cells, &side| cells.saturating_mul(side.into())) > MOST_CELLS
            || sides.iter().all(|&side| side > u64::BITS)
        {
            return Err(format!(
                "a topology has at most {MOST_CELLS} places, and in three dimensions some side of at most {}",
                u64::BITS
            ));
        }
        Ok(Topology { sides, wraps: matches!(kind, "ring" | "torus") })
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = [["line", "ring"], ["mesh", "torus"]][usize::from(self.dimensions() > 1)][usize::from(self.wraps)];
        write!(f, "{kind}:{}", self.sides[..self.dimensions()].iter().join("x"))
    }
}

impl Topology {
    /// How many axes it has.
    pub fn dimensions(&self) -> usize {
        1 + self.sides.iter().rposition(|&side| side > 1).unwrap_or(0)
    }

    /// How many places it has.
    pub fn size(&self) -> u32 {
        self.sides.iter().product()
    }

    /// The place with these coordinates.
    #[inline]
    pub fn cell(&self, [x, y, z]: [u32; 3]) -> Cell {
        x + self.sides[0] * (y + self.sides[1] * z)
    }

    /// A place's coordinates.
    #[inline]
    pub fn coordinates(&self, cell: Cell) -> [u32; 3] {
        [cell % self.sides[0], cell / self.sides[0] % self.sides[1], cell / self.sides[0] / self.sides[1]]
    }

    /// The hops of a shortest route.
    #[inline]
    pub fn hops(&self, [from, to]: [[u32; 3]; 2]) -> u32 {
        let along = |axis: usize| {
            let gap = from[axis].abs_diff(to[axis]);
            if self.wraps { gap.min(self.sides[axis] - gap) } else { gap }
        };
        (0..3).map(along).sum()
    }

    /// The mean hops between two different ones of these places.
    pub fn mean_hops(&self, cells: &[Cell]) -> f64 {
        let along = |axis: usize| {
            let places =
                cells.iter().map(|&cell| u64::from(self.coordinates(cell)[axis])).sorted_unstable().collect_vec();
            let sums = [0]
                .into_iter()
                .chain(places.iter().scan(0, |sum, place| Some(std::mem::replace(sum, *sum + place) + place)))
                .collect_vec();
            let (side, all) = (u64::from(self.sides[axis]), places.len());
            let to_later_ones = |(index, &place): (usize, &u64)| {
                // Those from `far` on are nearer the other way round.
                let far = if self.wraps { places.partition_point(|&other| other <= place + side / 2) } else { all };
                (sums[far] - sums[index] - (far - index) as u64 * place)
                    + ((all - far) as u64 * (side + place) - (sums[all] - sums[far]))
            };
            places.iter().enumerate().map(to_later_ones).sum::<u64>()
        };
        2.0 * (0..3).map(along).sum::<u64>() as f64 / (cells.len() * cells.len().saturating_sub(1)).max(1) as f64
    }

    /// The lengths that a convex box can have along an axis. On a ring, a longer one would route around the outside.
    pub(crate) fn convex_sides(&self, axis: usize) -> impl Iterator<Item = u32> + Clone + use<> {
        let (whole, wraps) = (self.sides[axis], self.wraps);
        (1..=whole).filter(move |&side| !wraps || side == whole || side <= whole.div_ceil(2))
    }

    /// The nearest numbers of places that a convex box can have: up to `hosts`, and from `hosts` on.
    pub fn convex_sizes_around(&self, hosts: u32) -> [Option<u32>; 2] {
        let sizes = itertools::iproduct!(self.convex_sides(0), self.convex_sides(1), self.convex_sides(2))
            .map(|(x, y, z)| x * y * z);
        [sizes.clone().filter(|&size| size <= hosts).max(), sizes.filter(|&size| size >= hosts).min()]
    }
}
