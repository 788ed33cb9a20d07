//! `shape`: a part's tasks on whole hosts that lie in a shape.

use itertools::Itertools;
use model::HostIndex;
use resreq::shape::Shape;
use topology::Grid;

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
        // Each host takes as many tasks as the least of them can, so the largest hosts are tried alone first.
        let sizes = rooms.iter().map(|(_, room)| *room).dedup().sorted_unstable().rev().dedup().collect_vec();
        sizes.into_iter().any(|each| {
            let mut free = Grid::new(layout.machine.topology);
            rooms.iter().filter(|(_, room)| *room >= each).for_each(|&(cell, _)| free.insert(cell));
            let counts = (fewest.div_ceil(each)..=most.div_ceil(each).min(free.count())).rev();
            let wishes = counts.filter_map(|count| self.world.wish(shape, count).ok());
            let strict = wishes.clone().find_map(|wish| layout.machine.find(&free, &wish));
            let Some(cells) = strict
                .or_else(|| wishes.take_while(|_| is_relaxed).find_map(|wish| layout.machine.gather(&free, &wish)))
            else {
                return false;
            };
            self.or_undo(|placer| {
                let mut left = most;
                for host in cells.iter().filter_map(|&cell| layout.hosts[cell as usize]) {
                    let tasks = placer.room(host).min(each).min(left);
                    placer.shares.push(placer.share(host, tasks));
                    placer.world.post(placer.bucket, &placer.shares, 1);
                    left -= tasks;
                }
                most - left >= fewest
            })
        })
    }
}
