//! How running jobs lie on the network.

use itertools::Itertools;
use topology::{Cell, Machine, Measures};

use crate::Planner;

/// How a running job lies on the network.
pub struct Footprint {
    /// Its places.
    pub cells: Vec<Cell>,
    /// Their form and measures.
    pub measures: Measures,
    /// The hosts that it holds only to complete its shape.
    pub extra_hosts: Vec<model::Text>,
}

impl std::fmt::Display for Footprint {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.measures)?;
        if self.extra_hosts.is_empty() { Ok(()) } else { write!(f, "; extra hosts: {}", self.extra_hosts.join(" ")) }
    }
}

impl Planner {
    /// The network and its I/O nodes, if there is one.
    pub fn machine(&self) -> Option<&Machine> {
        Some(&self.world.farm.layout.as_ref()?.machine)
    }

    /// Whether a running job was given a shape.
    pub fn has_shape(&self, job: model::JobId) -> bool {
        self.running.get(&job).is_some_and(|running| {
            running.shares.iter().any(|share| self.bucket(running.bucket).needs[share.need as usize].shape.is_some())
        })
    }

    /// How a running job lies on the network, if there is one.
    pub fn footprint_of(&self, job: model::JobId) -> Option<Footprint> {
        let (layout, shares) = (self.world.farm.layout.as_ref()?, &self.running.get(&job)?.shares);
        let cells = shares.iter().filter_map(|share| layout.cells[share.host?.index()]).unique().collect_vec();
        let extra = shares
            .iter()
            .filter(|share| share.tasks == 0)
            .filter_map(|share| Some(self.world.view.name(share.host?).as_str().into()));
        Some(Footprint { measures: layout.machine.measure(&cells), extra_hosts: extra.collect(), cells })
    }
}
