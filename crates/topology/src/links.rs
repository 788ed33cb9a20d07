//! The links that a job's traffic uses, when each message goes along x, then y, then z, by the shorter way round.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{Cell, Topology};

impl Topology {
    /// The links between all pairs of these places. Each is 3 times the place at its lower end, plus its axis.
    pub fn links(&self, cells: &[Cell]) -> Vec<u32> {
        let (places, mut links) = (cells.iter().map(|&cell| self.coordinates(cell)).collect_vec(), Vec::new());
        for axis in (0..3).filter(|&axis| self.sides[axis] > 1) {
            // On its way along an axis a message has its target's earlier coordinates and its source's later ones.
            let along_by = |is_kept: &dyn Fn(usize) -> bool| {
                let mut groups = BTreeMap::<[u32; 3], Vec<u32>>::new();
                places.iter().for_each(|at| {
                    groups
                        .entry(std::array::from_fn(|other| if is_kept(other) { at[other] } else { 0 }))
                        .or_default()
                        .push(at[axis])
                });
                groups
                    .into_iter()
                    .map(|(line, along)| (line, along.into_iter().sorted_unstable().dedup().collect_vec()))
                    .collect_vec()
            };
            for ((later, sources), (earlier, targets)) in
                along_by(&|other| other > axis).iter().cartesian_product(&along_by(&|other| other < axis))
            {
                let link = |step: u32| {
                    3 * self.cell(std::array::from_fn(
                        |other| if other == axis { step } else { later[other] + earlier[other] },
                    )) + axis as u32
                };
                links.extend(self.steps_between(axis, sources, targets).map(link));
            }
        }
        links
    }

    /// The links of one line that lie between any source and any target.
    fn steps_between(&self, axis: usize, sources: &[u32], targets: &[u32]) -> impl Iterator<Item = u32> {
        let side = i64::from(self.sides[axis]);
        let (turns, reach) = if self.wraps { (-1..=1, [(side - 1) / 2, side / 2]) } else { (0..=0, [side; 2]) };
        let targets =
            turns.flat_map(|turn| targets.iter().map(move |&target| i64::from(target) + turn * side)).collect_vec();
        let mut reached = i64::MIN;
        let steps = sources.iter().map(|&source| i64::from(source)).flat_map(|source| {
            let within = &targets[targets.partition_point(|&at| at < source - reach[0])
                ..targets.partition_point(|&at| at <= source + reach[1])];
            let (from, to) = (
                within.first().map_or(source, |&at| at.min(source)),
                within.last().map_or(source, |&at| at.max(source)),
            );
            from.max(std::mem::replace(&mut reached, to))..to
        });
        steps.map(|step| step.rem_euclid(side) as u32).sorted_unstable().dedup()
    }
}
