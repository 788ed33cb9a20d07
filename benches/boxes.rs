//! Finding every origin of every box of a size on a half-full 24×24×24 torus, beside checking each origin host by host.

mod support;

use std::hint::black_box;

use itertools::iproduct;
use support::race;
use topology::{Geometry, Grid, Machine, Topology, Wish};

const SIDE: usize = 24;

fn wish(hosts: u32) -> Wish {
    Wish {
        geometry: Geometry::Convex,
        hosts,
        slack: 0,
        io_count: 0,
        io_named: Vec::new(),
        takes_the_first: false,
        capacity: Default::default(),
    }
}

fn grid(topology: Topology, is_free: &[bool]) -> Grid {
    let mut grid = Grid::new(topology);
    (0..topology.size()).filter(|&cell| is_free[cell as usize]).for_each(|cell| grid.insert(cell));
    grid
}

/// Filled with jobs, of which random ones have then ended.
fn half_full(machine: &Machine) -> Vec<bool> {
    let (mut rng, mut is_free, mut jobs) = (fastrand::Rng::with_seed(1), vec![true; SIDE.pow(3)], Vec::new());
    for _ in 0..1000 {
        let cells = machine.find(&grid(machine.topology, &is_free), &wish(1 << rng.u32(..9))).unwrap_or_default();
        cells.iter().for_each(|&cell| is_free[cell as usize] = false);
        jobs.push(cells);
    }
    while 2 * is_free.iter().filter(|&&is_free| is_free).count() < is_free.len() {
        jobs.swap_remove(rng.usize(..jobs.len())).into_iter().for_each(|cell| is_free[cell as usize] = true);
    }
    is_free
}

/// Gives up on each origin at its first busy host.
fn host_by_host(is_free: &[bool], hosts: usize) -> u32 {
    let (sides, wrapped, mut found) =
        ((1..=SIDE / 2).chain([SIDE]), |at: usize| if at < SIDE { at } else { at - SIDE }, 0);
    for (a, b, c) in iproduct!(sides.clone(), sides.clone(), sides).filter(|(a, b, c)| a * b * c == hosts) {
        for z in 0..SIDE {
            for y in 0..SIDE {
                for x in 0..SIDE {
                    let is_free = |k, j, i| is_free[wrapped(i) + SIDE * (wrapped(j) + SIDE * wrapped(k))];
                    found += u32::from((z..z + c).all(|k| (y..y + b).all(|j| (x..x + a).all(|i| is_free(k, j, i)))));
                }
            }
        }
    }
    found
}

fn main() {
    let machine = Machine::new("torus:24x24x24".parse().unwrap(), &[]);
    let is_free = half_full(&machine);
    let free = grid(machine.topology, &is_free);
    for hosts in [8, 64, 512, 1728] {
        let origins = || free.boxes(hosts..=hosts).iter().map(|(_, origins)| origins.count()).sum::<u32>();
        assert_eq!(origins(), host_by_host(&is_free, hosts as usize));
        let [plain, all, best] = race([
            &mut || _ = black_box(host_by_host(black_box(&is_free), hosts as usize)),
            &mut || _ = black_box(origins()),
            &mut || _ = black_box(machine.find(&free, &wish(hosts))),
        ]);
        let [all_gain, best_gain] = [all, best].map(|time| plain.div_duration_f64(time));
        println!(
            "{hosts} hosts, {} origins: host by host {plain:.1?}; all {all:.1?} ({all_gain:.0} times); choosing too {best:.1?} ({best_gain:.0} times)",
            origins()
        );
    }
}
