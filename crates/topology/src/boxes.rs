//! Convex shapes: boxes.

use itertools::{Itertools, iproduct};

use crate::{Cell, Grid, Machine, Topology, Wish, machine::Merits};

/// The most origins of one box that are weighed.
const MOST_ORIGINS: usize = 48;
/// The most boxes that are tried just to tell a job what size would do.
const MOST_TRIES_FOR_ADVICE: usize = 200_000;

impl Grid {
    /// The sides of each convex box of so many places that lies wholly in the grid, with all its origins.
    pub fn boxes(&self, sizes: std::ops::RangeInclusive<u32>) -> Vec<([u32; 3], Grid)> {
        let (topology, mut found) = (self.topology, Vec::new());
        for x in topology.convex_sides(0).take_while(|x| x <= sizes.end()) {
            let mut lines = None;
            for y in topology.convex_sides(1).take_while(|y| x * y <= *sizes.end()) {
                let mut planes = None;
                for z in topology
                    .convex_sides(2)
                    .take_while(|z| x * y * z <= *sizes.end())
                    .filter(|z| x * y * z >= *sizes.start())
                {
                    let planes =
                        planes.get_or_insert_with(|| lines.get_or_insert_with(|| self.eroded(0, x)).eroded(1, y));
                    let origins = (!planes.is_empty()).then(|| planes.eroded(2, z));
                    found.extend(origins.filter(|origins| !origins.is_empty()).map(|origins| ([x, y, z], origins)));
                }
                if planes.is_some_and(|planes| planes.is_empty()) {
                    break;
                }
            }
            if lines.is_some_and(|lines| lines.is_empty()) {
                break;
            }
        }
        found
    }

    /// Its places that touch a box's faces. The fewer, the less the box cuts into what is free.
    fn count_around(&self, origin: [u32; 3], lengths: [u32; 3]) -> u32 {
        let Topology { sides, wraps } = self.topology;
        let faces = (0..3).filter(|&axis| lengths[axis] < sides[axis]).flat_map(|axis| {
            [i64::from(origin[axis]) - 1, i64::from(origin[axis] + lengths[axis])].map(|at| (axis, at))
        });
        let count = |(axis, at): (usize, i64)| {
            let (mut origin, mut lengths) = (origin, lengths);
            (origin[axis], lengths[axis]) = (at.rem_euclid(sides[axis].into()) as u32, 1);
            self.count_in(origin, lengths)
        };
        faces.filter(|&(axis, at)| wraps || (0..sides[axis].into()).contains(&at)).map(count).sum()
    }
}

impl Topology {
    fn is_along(self, axis: usize, origin: u32, length: u32, at: u32) -> bool {
        (at + self.sides[axis] - origin) % self.sides[axis] < length
    }

    pub(crate) fn is_in_box(self, origin: [u32; 3], lengths: [u32; 3], at: [u32; 3]) -> bool {
        (0..3).all(|axis| self.is_along(axis, origin[axis], lengths[axis], at[axis]))
    }

    fn box_cells(self, origin: [u32; 3], lengths: [u32; 3]) -> impl Iterator<Item = Cell> {
        let along = move |axis: usize| (0..lengths[axis]).map(move |step| (origin[axis] + step) % self.sides[axis]);
        iproduct!(along(2), along(1), along(0)).map(move |(z, y, x)| self.cell([x, y, z]))
    }

    fn box_hops(self, lengths: [u32; 3]) -> f64 {
        let along = |axis: usize| match f64::from(lengths[axis]) {
            length if self.wraps && lengths[axis] == self.sides[axis] => (length * length / 4.0).floor() / length,
            length => (length * length - 1.0) / (3.0 * length),
        };
        (0..3).map(along).sum()
    }
}

impl Machine {
    pub(crate) fn smallest_box(&self, wish: &Wish) -> u32 {
        let (topology, named) =
            (self.topology, wish.io_named.iter().map(|&cell| self.topology.coordinates(cell)).collect_vec());
        // A box can slide until each of its lower faces meets an I/O node, or it meets the edge.
        let anchors = named.iter().copied().chain(self.io.places().filter(|_| wish.io_count > 0)).collect_vec();
        let anchors = [0, 1, 2].map(|axis| anchors.iter().map(|at| at[axis]).sorted().dedup().collect_vec());
        let origins = |axis: usize, length: u32| {
            let last = topology.sides[axis] - if topology.wraps && length < topology.sides[axis] { 1 } else { length };
            let holds = |&origin: &u32| named.iter().all(|at| topology.is_along(axis, origin, length, at[axis]));
            (length, anchors[axis].iter().map(|&at| at.min(last)).dedup().filter(holds).collect_vec())
        };
        let [xs, ys, zs] =
            [0, 1, 2].map(|axis| topology.convex_sides(axis).map(|length| origins(axis, length)).collect_vec());
        let size = |(x, y, z): &(&(u32, _), &(u32, _), &(u32, _))| x.0 * y.0 * z.0;
        let boxes = iproduct!(&xs, &ys, &zs).filter(|sides| size(sides) >= wish.hosts.max(wish.io_count));
        let mut tries = 0;
        let found = boxes
            .sorted_by_key(size)
            .flat_map(|(x, y, z)| iproduct!(&x.1, &y.1, &z.1).map(|(&a, &b, &c)| ([a, b, c], [x.0, y.0, z.0])))
            .take_while(|(_, lengths)| {
                tries += usize::from(lengths.iter().product::<u32>() > wish.most_hosts());
                tries < MOST_TRIES_FOR_ADVICE
            })
            .find(|&(origin, lengths)| self.io.count_in(origin, lengths) >= wish.io_count);
        found.map_or(topology.size(), |(_, lengths)| lengths.iter().product())
    }

    pub(crate) fn best_box(&self, free: &Grid, wish: &Wish) -> Option<Vec<Cell>> {
        let (topology, named) =
            (self.topology, wish.io_named.iter().map(|&cell| self.topology.coordinates(cell)).collect_vec());
        let mut boxes = free.boxes(wish.hosts..=wish.most_hosts());
        boxes.sort_by_key(|(lengths, _)| lengths.iter().product::<u32>());
        for (lengths, origins) in boxes.iter_mut().filter(|_| wish.needs_io() || wish.capacity.tasks > 0) {
            *origins = origins.filtered(|origin| {
                wish.capacity.is_met(|grid| grid.count_in(origin, *lengths) as usize)
                    && named.iter().all(|&at| topology.is_in_box(origin, *lengths, at))
                    && self.io.count_in(origin, *lengths) >= wish.io_count
            });
        }
        let weigh = |&(lengths, origin): &([u32; 3], [u32; 3])| {
            let size = lengths.iter().product::<u32>();
            // A cube's surface, or a square's edge.
            let least_surface =
                2.0 * topology.dimensions() as f64 * f64::from(size).powf(1.0 - 1.0 / topology.dimensions() as f64);
            let intrusion = f64::from(free.count_around(origin, lengths)) / least_surface;
            self.cost(
                wish,
                Merits { size, hops: topology.box_hops(lengths), intrusion },
                topology.box_cells(origin, lengths),
            )
        };
        let first = boxes.iter().find_map(|(lengths, origins)| Some((*lengths, origins.places().next()?)))?;
        let corners = boxes.iter().filter(|_| !wish.takes_the_first).flat_map(|(lengths, origins)| {
            let is_plain = |at: &[u32; 3]| (0..3).all(|axis| at[axis] == 0 || lengths[axis] < topology.sides[axis]);
            origins
                .corners()
                .places()
                .filter(is_plain)
                .take(MOST_ORIGINS)
                .map(|origin| (*lengths, origin))
                .collect_vec()
        });
        let (_, (lengths, origin)) = [first]
            .into_iter()
            .chain(corners)
            .map(|choice| (weigh(&choice), choice))
            .min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(topology.box_cells(origin, lengths).collect())
    }
}
