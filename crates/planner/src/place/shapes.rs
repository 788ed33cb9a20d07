//! `shape`: a part's tasks on whole hosts that lie in a shape.

use itertools::Itertools;
use model::HostIndex;
use resreq::shape::Shape;
use topology::{Capacity, Cell, Grid, Machine, Wish};

use super::Placer;

impl Placer<'_> {
    pub(super) fn shaped(&mut self, shape: &Shape, hosts: &[HostIndex]) -> bool {
        let (need, Some(layout)) = (&self.bucket.needs[self.need], self.world.farm.layout.clone()) else {
            return false;
        };
        let (fewest, most) = need.slots.clone().into_inner();
        if hosts.iter().map(|host| u64::from(self.world.hosts[host.index()].free())).sum::<u64>() < fewest.into() {
            return false;
        }
        let mut room = |host: HostIndex| {
            let (cell, widest, least) =
                (layout.cells[host.index()]?, self.world.widest(need, host), self.world.tile(&need.spread, host));
            Some((cell, self.room(host).min(widest).min(most))).filter(|(_, room)| *room >= least.min(most))
        };
        let rooms = hosts.iter().filter_map(|&host| room(host)).collect_vec();
        let is_relaxed = shape.relax.is_some_and(|minutes| self.waited_seconds >= 60 * u64::from(minutes));
        let by_room = rooms.iter().map(|(_, room)| *room).dedup().sorted_unstable().rev().dedup().map(|each| {
            let mut grid = Grid::new(layout.machine.topology);
            rooms.iter().filter(|(_, room)| *room == each).for_each(|&(cell, _)| grid.insert(cell));
            (each, grid)
        });
        let by_room = by_room.collect_vec();
        let ([(largest, roomiest), ..], [.., (smallest, _)], Ok(wish)) =
            (&by_room[..], &by_room[..], self.world.wish(shape, 0))
        else {
            return false;
        };
        // The largest hosts are tried alone, for the most tasks; and then ever more hosts of any size, for the fewest.
        let (mut tries, mut all) = (Vec::new(), Grid::new(layout.machine.topology));
        let alone = (fewest.div_ceil(*largest)..=most.div_ceil(*largest).min(roomiest.count())).rev();
        tries.push((roomiest, wish.clone(), alone.collect_vec()));
        if largest > smallest {
            rooms.iter().for_each(|&(cell, _)| all.insert(cell));
            let counts = fewest.div_ceil(*largest)..=most.div_ceil(*smallest).min(all.count());
            let capacity = Capacity { tasks: fewest, rooms: by_room.clone() };
            tries.push((&all, Wish { capacity, ..wish }, counts.collect()));
        }
        let mut first_by = |search: fn(&Machine, &Grid, &Wish) -> Option<Vec<Cell>>| {
            tries.iter_mut().find_map(|(free, wish, counts)| {
                counts.iter().find_map(|&count| {
                    wish.hosts = count;
                    search(&layout.machine, free, wish)
                })
            })
        };
        let Some(cells) = first_by(Machine::find).or_else(|| is_relaxed.then(|| first_by(Machine::gather))?) else {
            return false;
        };
        self.or_undo(|placer| {
            let mut left = most;
            for host in cells.iter().filter_map(|&cell| layout.hosts[cell as usize]) {
                let widest = placer.world.widest(need, host);
                let tasks = placer.room(host).min(widest).min(left);
                placer.shares.push(placer.share(host, tasks));
                placer.world.post(placer.bucket, &placer.shares, 1);
                left -= tasks;
            }
            most - left >= fewest
        })
    }
}
