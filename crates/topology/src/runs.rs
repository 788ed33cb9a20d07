//! Contiguous shapes: unbroken runs in the numbering. Where the network wraps, the last place is next to the first.

use itertools::Itertools;

use crate::{Cell, Grid, Machine, Wish, machine::Merits};

/// The most runs that are weighed, from the shortest free stretches.
const MOST_RUNS: usize = 12;

impl Machine {
    pub(crate) fn best_run(&self, free: &Grid, wish: &Wish) -> Option<Vec<Cell>> {
        let size = self.topology.size();
        let mut is_free = vec![false; size as usize];
        free.places().for_each(|at| is_free[self.topology.cell(at) as usize] = true);
        // Counted from a place that is not free, no stretch is cut in two. With none, a run may start anywhere.
        let hole = is_free.iter().position(|is_free| !is_free).map(|hole| hole as u32);
        let places = if self.topology.wraps { hole.map_or(0..2 * size, |hole| hole..hole + size) } else { 0..size };
        let mut runs = Vec::new();
        for (_, stretch) in
            places.chunk_by(|place| is_free[(place % size) as usize]).into_iter().filter(|(is_free, _)| *is_free)
        {
            let stretch = stretch.map(|place| place % size).collect_vec();
            let fits = self.runs_in(&stretch, wish);
            let is_aligned = |&&(start, _): &&(usize, usize)| stretch[start].is_multiple_of(self.topology.sides[0]);
            for &(start, length) in
                fits.first().into_iter().chain(fits.last()).chain(fits.iter().find(is_aligned)).dedup()
            {
                let open_ends = usize::from(start > 0) + usize::from(start + length < stretch.len());
                runs.push((stretch.len(), open_ends, stretch[start], length as u32));
            }
        }
        let cells = |&(.., first, length): &(usize, usize, Cell, u32)| {
            (first..first + length).map(|place| place % size).collect_vec()
        };
        let weigh = |run @ &(stretch, open_ends, _, length): &(usize, usize, Cell, u32)| {
            let (cells, left_over) = (cells(run), 1.0 - f64::from(length) / stretch as f64);
            let intrusion = (open_ends as f64 + left_over + stretch as f64 / f64::from(size)) / 2.0;
            (
                self.cost(
                    wish,
                    Merits { size: length, hops: self.topology.mean_hops(&cells), intrusion },
                    cells.iter().copied(),
                ),
                cells,
            )
        };
        match wish.takes_the_first {
            true => runs.iter().min_by_key(|(.., first, _)| *first).map(cells),
            false => {
                runs.iter().k_smallest(MOST_RUNS).map(weigh).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cells)| cells)
            }
        }
    }

    pub(crate) fn shortest_run(&self, wish: &Wish) -> u32 {
        let size = self.topology.size();
        let places = (0..size).cycle().take((size << u32::from(self.topology.wraps)) as usize).collect_vec();
        let runs = self.runs_in(&places, &Wish { slack: u32::MAX, capacity: Default::default(), ..wish.clone() });
        runs.into_iter().map(|(_, length)| length as u32).min().unwrap_or(size)
    }

    /// From each place of a free stretch, the shortest run that would do.
    fn runs_in(&self, stretch: &[Cell], wish: &Wish) -> Vec<(usize, usize)> {
        let longest = wish.most_hosts().min(self.topology.size()) as usize;
        let places =
            |test: &dyn Fn(Cell) -> bool| stretch.iter().positions(|&cell| wish.needs_io() && test(cell)).collect_vec();
        let needs = [
            (places(&|cell| self.io.contains(cell)), wish.io_count as usize),
            (places(&|cell| wish.io_named.contains(&cell)), wish.io_named.len()),
        ];
        let rooms = stretch.iter().take_while(|_| wish.capacity.tasks > 0).map(|&cell| wish.capacity.room_at(cell));
        let mut room_before = vec![0];
        rooms.for_each(|room| room_before.push(room_before[room_before.len() - 1] + u64::from(room)));
        let run = |start: usize| {
            let enough = room_before.get(start).map_or(0, |before| before + u64::from(wish.capacity.tasks));
            let mut end = (start + wish.hosts as usize).max(room_before.partition_point(|&room| room < enough));
            for (places, count) in needs.iter().filter(|(_, count)| *count > 0) {
                end = end.max(places.get(places.partition_point(|&place| place < start) + count - 1)? + 1);
            }
            (end <= stretch.len() && end - start <= longest).then_some((start, end - start))
        };
        (0..stretch.len()).filter_map(run).collect()
    }
}
