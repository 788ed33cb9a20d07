//! Against every subset of the places of small networks.

use std::collections::BTreeSet;

use fastrand::Rng;
use itertools::Itertools;
use topology::{Capacity, Cell, Geometry, Grid, Machine, Topology, Wish};

const NETWORKS: [&str; 9] =
    ["line:9", "ring:7", "ring:8", "mesh:4x3", "torus:4x3", "torus:6x2", "mesh:2x3x2", "torus:2x2x3", "torus:1x5x2"];

fn hops(topology: Topology, a: Cell, b: Cell) -> u32 {
    topology.hops([a, b].map(|cell| topology.coordinates(cell)))
}

/// By the definitions: no shortest route leaves it; or it is a run.
fn has_shape(topology: Topology, geometry: Geometry, cells: &[Cell]) -> bool {
    let size = topology.size();
    match geometry {
        Geometry::Convex => (0..size).filter(|cell| !cells.contains(cell)).all(|outside| {
            cells
                .iter()
                .tuple_combinations()
                .all(|(&a, &b)| hops(topology, a, outside) + hops(topology, outside, b) > hops(topology, a, b))
        }),
        Geometry::Contiguous => cells.iter().any(|&first| {
            (first..first + cells.len() as u32)
                .all(|place| cells.contains(&if topology.wraps { place % size } else { place }))
        }),
    }
}

/// One message at a time, one hop at a time.
fn routed(topology: Topology, cells: &[Cell]) -> BTreeSet<u32> {
    let mut links = BTreeSet::new();
    for (&from, &to) in cells.iter().cartesian_product(cells) {
        let (mut at, to) = (topology.coordinates(from), topology.coordinates(to));
        for (axis, side) in topology.sides.into_iter().enumerate() {
            let is_up =
                if topology.wraps { (to[axis] + side - at[axis]) % side <= side / 2 } else { to[axis] > at[axis] };
            while at[axis] != to[axis] {
                let before = at;
                at[axis] = (at[axis] + if is_up { 1 } else { side - 1 }) % side;
                links.insert(3 * topology.cell(if is_up { before } else { at }) + axis as u32);
            }
        }
    }
    links
}

fn grid_of(topology: Topology, cells: &[Cell]) -> Grid {
    let mut grid = Grid::new(topology);
    cells.iter().for_each(|&cell| grid.insert(cell));
    grid
}

#[test]
fn every_shape_that_is_found_is_valid_and_none_is_missed() {
    let mut outcomes = [0; 2];
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let topology: Topology = rng.choice(NETWORKS).unwrap().parse().unwrap();
        let busy = rng.u32(..4);
        let (large, small): (Vec<_>, Vec<_>) = (0..topology.size()).partition(|_| rng.bool());
        let [free, io] =
            [10 - busy, 2].map(|tenths| (0..topology.size()).filter(|_| rng.u32(..10) < tenths).collect_vec());
        let wish = Wish {
            geometry: rng.choice([Geometry::Convex, Geometry::Contiguous]).unwrap(),
            hosts: rng.u32(1..9),
            slack: rng.choice([0, 0, 25, 100]).unwrap(),
            io_count: rng.choice([0, 0, 1, 2]).unwrap(),
            io_named: io.iter().copied().filter(|_| rng.u32(..6) == 0).collect(),
            takes_the_first: rng.u32(..4) == 0,
            capacity: Capacity {
                tasks: rng.choice([0, 0, 6, 12]).unwrap(),
                rooms: vec![(4, grid_of(topology, &large)), (1, grid_of(topology, &small))],
            },
        };
        let has_io = |cells: &[Cell]| {
            cells.iter().filter(|cell| io.contains(cell)).count() >= wish.io_count as usize
                && wish.io_named.iter().all(|cell| cells.contains(cell))
        };
        let is_valid = |cells: &[Cell]| {
            (wish.hosts..=wish.most_hosts()).contains(&(cells.len() as u32))
                && has_io(cells)
                && cells.iter().map(|cell| if large.contains(cell) { 4 } else { 1 }).sum::<u32>() >= wish.capacity.tasks
                && has_shape(topology, wish.geometry, cells)
        };
        let (machine, grid) = (Machine::new(topology, &io), grid_of(topology, &free));
        let found = machine.find(&grid, &wish);
        assert_eq!(
            found.is_some(),
            free.iter().copied().powerset().any(|cells| is_valid(&cells)),
            "{topology} {free:?} {io:?} {wish:?}"
        );
        outcomes[usize::from(found.is_some())] += 1;
        let would_do = |cells: &Vec<Cell>| {
            cells.len() >= wish.hosts as usize && has_io(cells) && has_shape(topology, wish.geometry, cells)
        };
        let fewest = (0..topology.size()).powerset().find(would_do).map(|cells| cells.len() as u32);
        assert_eq!(machine.fewest_places(&wish), fewest, "{topology} {io:?} {wish:?}");
        let gathered = machine.gather(&grid, &wish);
        assert!(
            gathered.iter().all(|cells| has_io(cells) && cells.len() >= wish.hosts as usize)
                && (gathered.is_some() || found.is_none() || wish.capacity.tasks > 0)
        );
        for cells in found.iter().chain(&gathered) {
            assert!(cells.iter().all_unique() && cells.iter().all(|cell| free.contains(cell)), "seed {seed}");
            assert_eq!(
                topology.links(cells).into_iter().sorted().collect_vec(),
                Vec::from_iter(routed(topology, cells)),
                "{topology} {cells:?}"
            );
            let pairs = cells.iter().tuple_combinations().map(|(&a, &b)| f64::from(hops(topology, a, b))).collect_vec();
            assert!(
                (topology.mean_hops(cells) - pairs.iter().sum::<f64>() / pairs.len().max(1) as f64).abs() < 1e-9,
                "seed {seed}"
            );
        }
        assert!(found.iter().all(|cells| is_valid(cells)), "seed {seed}: {found:?}");
    }
    assert!(outcomes.iter().all(|&count| count > 700), "{outcomes:?}");
}

#[test]
fn convex_jobs_share_no_link() {
    for (seed, network) in (0..).zip(["torus:6x5x4", "torus:8x8", "mesh:5x4x3", "ring:70", "torus:70x3x2"].repeat(10)) {
        let (mut rng, topology) = (Rng::with_seed(seed), network.parse::<Topology>().unwrap());
        let (mut free, mut used) = (Vec::from_iter(0..topology.size()), BTreeSet::new());
        for _ in 0..30 {
            let wish = Wish {
                geometry: Geometry::Convex,
                hosts: rng.u32(2..25),
                slack: 50,
                io_count: 0,
                io_named: Vec::new(),
                takes_the_first: false,
                capacity: Capacity::default(),
            };
            let cells = Machine::new(topology, &[]).find(&grid_of(topology, &free), &wish).unwrap_or_default();
            assert!(routed(topology, &cells).into_iter().all(|link| used.insert(link)), "{network}, seed {seed}");
            free.retain(|cell| !cells.contains(cell));
        }
        assert!(free.len() * 2 < topology.size() as usize, "{network}: {} are left", free.len());
    }
}
