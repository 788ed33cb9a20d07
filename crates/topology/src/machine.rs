//! A network with its I/O nodes: choosing a shape, and measuring one.

use std::{collections::VecDeque, fmt};

use itertools::Itertools;

use crate::{Cell, Grid, Topology};

/// The centres around which scattered hosts are gathered.
const MOST_CENTRES: usize = 24;

/// A kind of shape.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Geometry {
    /// An unbroken run in the numbering.
    Contiguous,
    /// A box that holds every shortest route between its places.
    Convex,
}

/// What a job asks of its places.
#[derive(Clone, Debug)]
pub struct Wish {
    /// Their shape.
    pub geometry: Geometry,
    /// How many it needs.
    pub hosts: u32,
    /// The percentage more that it may hold.
    pub slack: u32,
    /// The fewest I/O nodes among them.
    pub io_count: u32,
    /// Places that must be among them, each once.
    pub io_named: Vec<Cell>,
    /// Whether to take the first shape that fits and not the best, for comparing.
    pub takes_the_first: bool,
    /// What they must hold between them.
    pub capacity: Capacity,
}

/// A demand for room, where places differ in how much they have. By default there is none.
#[derive(Clone, Debug, Default)]
pub struct Capacity {
    /// The room that is needed.
    pub tasks: u32,
    /// Each amount of room, and the places that have it.
    pub rooms: Vec<(u32, Grid)>,
}

impl Capacity {
    /// Whether some places have enough. `count` says how many of them are in a grid.
    pub(crate) fn is_met(&self, count: impl Fn(&Grid) -> usize) -> bool {
        self.rooms.iter().map(|(room, grid)| u64::from(*room) * count(grid) as u64).sum::<u64>() >= self.tasks.into()
    }

    pub(crate) fn room_at(&self, cell: Cell) -> u32 {
        self.rooms.iter().find(|(_, grid)| grid.contains(cell)).map_or(0, |(room, _)| *room)
    }
}

impl Wish {
    /// The most places that it may hold.
    pub fn most_hosts(&self) -> u32 {
        (u64::from(self.hosts) * (100 + u64::from(self.slack)) / 100).min(u32::MAX.into()) as u32
    }

    pub(crate) fn needs_io(&self) -> bool {
        self.io_count > 0 || !self.io_named.is_empty()
    }
}

pub(crate) struct Merits {
    pub size: u32,
    pub hops: f64,
    /// How far it cuts into what is free: 0 if it fills a hole, and about 1 in the open.
    pub intrusion: f64,
}

/// A network with its I/O nodes.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The network.
    pub topology: Topology,
    pub(crate) io: Grid,
    /// By place, the hops to the nearest I/O node, if there is any.
    io_hops: Option<Vec<u32>>,
}

/// How some places lie.
#[derive(Clone, Debug, PartialEq)]
pub struct Measures {
    /// `box 4x2x2 at 0,4,2`, `run of 6 from 3,0,0`, or `scattered`.
    pub form: String,
    /// Between two of them.
    pub mean_hops: f64,
    /// The most from one of them to the nearest I/O node among them, or failing that on the machine.
    pub io_hops: Option<u32>,
}

impl fmt::Display for Measures {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {:.2} mean hops", self.form, self.mean_hops)?;
        self.io_hops.iter().try_for_each(|hops| write!(f, ", at most {hops} to I/O"))
    }
}

impl Machine {
    /// A network with I/O nodes at these places.
    pub fn new(topology: Topology, io_nodes: &[Cell]) -> Self {
        let (mut io, mut hops) = (Grid::new(topology), vec![u32::MAX; topology.size() as usize]);
        io_nodes.iter().for_each(|&cell| io.insert(cell));
        let mut front: VecDeque<_> = io_nodes.iter().map(|&cell| (cell, 0)).collect();
        while let Some((cell, distance)) = front.pop_front() {
            if distance < hops[cell as usize] {
                hops[cell as usize] = distance;
                for (axis, side) in topology.sides.into_iter().enumerate() {
                    let at = topology.coordinates(cell);
                    for next in [at[axis] + side + 1, at[axis] + side - 1]
                        .into_iter()
                        .filter(|next| topology.wraps || next / side == 1)
                    {
                        front.push_back((
                            topology
                                .cell(std::array::from_fn(|other| if other == axis { next % side } else { at[other] })),
                            distance + 1,
                        ));
                    }
                }
            }
        }
        Machine { topology, io, io_hops: (!io_nodes.is_empty()).then_some(hops) }
    }

    /// The places of its I/O nodes.
    pub fn io_nodes(&self) -> Vec<Cell> {
        self.io.places().map(|at| self.topology.cell(at)).collect()
    }

    /// The best places in the shape wished for, if `free` has any.
    pub fn find(&self, free: &Grid, wish: &Wish) -> Option<Vec<Cell>> {
        match wish.geometry {
            _ if free.count() < wish.hosts => None,
            Geometry::Contiguous => self.best_run(free, wish),
            Geometry::Convex => self.best_box(free, wish),
        }
    }

    /// The fewest places of a shape that has the hosts and I/O nodes wished for, if the machine has enough of both.
    /// Beyond the wish's slack, a long search may settle for the whole machine.
    pub fn fewest_places(&self, wish: &Wish) -> Option<u32> {
        let is_possible = wish.hosts <= self.topology.size() && wish.io_count <= self.io.count();
        is_possible.then(|| match wish.geometry {
            Geometry::Contiguous => self.shortest_run(wish),
            Geometry::Convex if wish.needs_io() => self.smallest_box(wish),
            Geometry::Convex => self.topology.convex_sizes_around(wish.hosts)[1].unwrap_or(self.topology.size()),
        })
    }

    /// The lower, the better. Each term is about 0 at its best and 1 at its worst.
    pub(crate) fn cost(
        &self,
        wish: &Wish,
        Merits { size, hops, intrusion }: Merits,
        cells: impl Iterator<Item = Cell>,
    ) -> f64 {
        const WEIGHTS: [f64; 4] = [2.0, 0.25, 0.25, 1.0];
        let breadth = f64::from(wish.hosts).powf(1.0 / self.topology.dimensions() as f64);
        let io_hops =
            self.io_hops.as_ref().and_then(|hops| cells.map(|cell| hops[cell as usize]).max()).map_or(0.0, f64::from);
        let terms = [
            f64::from(size) / f64::from(wish.hosts) - 1.0,
            hops / breadth,
            io_hops / (1.0 + io_hops + breadth),
            intrusion,
        ];
        terms.into_iter().zip(WEIGHTS).map(|(term, weight)| term * weight).sum()
    }

    /// Just enough places in any shape, gathered around the best of some centres, with the I/O nodes wished for.
    pub fn gather(&self, free: &Grid, wish: &Wish) -> Option<Vec<Cell>> {
        let (topology, places) = (self.topology, free.places().map(|at| (self.topology.cell(at), at)).collect_vec());
        let io = places.iter().filter(|(cell, _)| wish.needs_io() && self.io.contains(*cell)).collect_vec();
        let is_possible = places.len() >= wish.hosts as usize
            && io.len() >= wish.io_count as usize
            && wish.io_named.iter().all(|&cell| free.contains(cell));
        let around = |&(_, centre): &(Cell, [u32; 3])| {
            let distance = |(cell, at): &&(Cell, [u32; 3])| (topology.hops([centre, *at]), *cell);
            let named_first = |place: &&(Cell, [u32; 3])| (!wish.io_named.contains(&place.0), distance(place));
            let nearest_io =
                io.iter().copied().k_smallest_by_key(wish.io_count as usize, named_first).map(|(cell, _)| *cell);
            let needed = wish.io_named.iter().copied().chain(nearest_io).unique().collect_vec();
            let others = places.iter().filter(|(cell, _)| !needed.contains(cell));
            let others = others.k_smallest_relaxed_by_key((wish.hosts as usize).saturating_sub(needed.len()), distance);
            let cells = others.map(|(cell, _)| *cell).chain(needed.iter().copied()).sorted().collect_vec();
            (topology.mean_hops(&cells), cells)
        };
        let centres = places.iter().step_by(places.len().div_ceil(MOST_CENTRES).max(1)).filter(|_| is_possible);
        let has_room = |(_, cells): &(f64, Vec<Cell>)| {
            wish.capacity.is_met(|grid| cells.iter().filter(|&&cell| grid.contains(cell)).count())
        };
        centres.map(around).filter(has_room).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cells)| cells)
    }

    /// How these places lie, in the order in which they were found.
    pub fn measure(&self, cells: &[Cell]) -> Measures {
        let (topology, places) =
            (self.topology, cells.iter().map(|&cell| self.topology.coordinates(cell)).collect_vec());
        let spelt = |numbers: [u32; 3], between| numbers[..topology.dimensions()].iter().join(between);
        let lengths = [0, 1, 2].map(|axis| places.iter().map(|at| at[axis]).unique().count() as u32);
        let is_box = |origin: &&[u32; 3]| {
            lengths.iter().product::<u32>() as usize == cells.len()
                && places.iter().all(|&at| topology.is_in_box(**origin, lengths, at))
        };
        let form = match places.first() {
            Some(origin) if is_box(&origin) => format!("box {} at {}", spelt(lengths, "x"), spelt(*origin, ",")),
            Some(first) if cells.iter().tuple_windows().all(|(a, b)| (a + 1) % topology.size() == *b) => {
                format!("run of {} from {}", cells.len(), spelt(*first, ","))
            }
            _ => "scattered".into(),
        };
        let own =
            cells.iter().zip(&places).filter(|(cell, _)| self.io.contains(**cell)).map(|(_, at)| *at).collect_vec();
        let to_io = |(&cell, &at): (&Cell, &[u32; 3])| {
            own.iter().map(|&io| topology.hops([at, io])).min().or(Some(self.io_hops.as_ref()?[cell as usize]))
        };
        Measures {
            form,
            mean_hops: topology.mean_hops(cells),
            io_hops: cells.iter().zip(&places).filter_map(to_io).max(),
        }
    }
}
