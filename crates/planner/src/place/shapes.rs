//! `shape`: a part's tasks on whole hosts that lie in a shape.

use itertools::Itertools;
use model::HostIndex;
use resreq::shape::Shape;
use topology::{Capacity, Cell, Grid, Machine, Wish};

use super::Placer;

/// A host that could be in the shape.
#[derive(Clone, Copy)]
struct Spot {
    cell: Cell,
    room: u32,
}

type Search = fn(&Machine, &Grid, &Wish) -> Option<Vec<Cell>>;

/// Places for `fewest` to `most` tasks. The largest hosts are tried alone, for the most tasks; and then ever more hosts of
/// any size, for the fewest.
fn choose(
    machine: &Machine,
    search: Search,
    spots: &[Spot],
    wish: &Wish,
    [fewest, most]: [u32; 2],
) -> Option<Vec<Cell>> {
    let grid_of = |room: Option<u32>| {
        let mut grid = Grid::new(machine.topology);
        spots.iter().filter(|spot| room.is_none_or(|room| spot.room == room)).for_each(|spot| grid.insert(spot.cell));
        grid
    };
    let (smallest, largest) = spots.iter().map(|spot| spot.room).minmax().into_option()?;
    let (roomiest, least) = (grid_of(Some(largest)), fewest.div_ceil(largest));
    let mut counts = (least..=most.div_ceil(largest).min(roomiest.count())).rev();
    let alone = counts.find_map(|hosts| search(machine, &roomiest, &Wish { hosts, ..wish.clone() }));
    if alone.is_some() || smallest == largest {
        return alone;
    }
    let rooms =
        spots.iter().map(|spot| spot.room).sorted_unstable().rev().dedup().map(|room| (room, grid_of(Some(room))));
    let (all, mut wish) =
        (grid_of(None), Wish { capacity: Capacity { tasks: fewest, rooms: rooms.collect() }, ..wish.clone() });
    (least..=most.div_ceil(smallest).min(all.count())).find_map(|hosts| {
        wish.hosts = hosts;
        search(machine, &all, &wish)
    })
}

impl Placer<'_> {
    pub(super) fn shaped(&mut self, shape: &Shape, hosts: &[HostIndex]) -> bool {
        let (need, Some(layout)) = (&self.bucket.needs[self.need], self.world.farm.layout.clone()) else {
            return false;
        };
        let (fewest, most) = need.slots.clone().into_inner();
        if hosts.iter().map(|host| u64::from(self.world.hosts[host.index()].free())).sum::<u64>() < fewest.into() {
            return false;
        }
        let spot = |&host: &HostIndex| {
            let (cell, room) = (layout.cells[host.index()]?, self.whole_room(host).min(most));
            (room >= self.world.tile(&need.spread, host).min(most)).then_some(Spot { cell, room })
        };
        let (spots, Ok(wish)) = (hosts.iter().filter_map(spot).collect_vec(), self.world.wish(shape, 0)) else {
            return false;
        };
        let by = |search| choose(&layout.machine, search, &spots, &wish, [fewest, most]);
        let is_relaxed = shape.relax.is_some_and(|minutes| self.waited_seconds >= 60 * u64::from(minutes));
        let Some(cells) = by(Machine::find).or_else(|| is_relaxed.then(|| by(Machine::gather))?) else { return false };
        self.or_undo(|placer| {
            let mut left = most;
            for host in cells.iter().filter_map(|&cell| layout.hosts[cell as usize]) {
                let tasks = placer.whole_room(host).min(left);
                placer.shares.push(placer.share(host, tasks));
                placer.world.post(placer.bucket, &placer.shares, 1);
                left -= tasks;
            }
            most - left >= fewest
        })
    }

    fn whole_room(&mut self, host: HostIndex) -> u32 {
        self.room(host).min(self.world.widest(&self.bucket.needs[self.need], host))
    }
}
