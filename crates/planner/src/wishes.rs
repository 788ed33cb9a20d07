//! What `shape[...]` asks of the network, and whether that can ever be had.

use std::ops::RangeInclusive;

use itertools::Itertools;
use resreq::{
    shape::{Geometry, IoNodes, Shape},
    span::{Spread, Tile},
};
use topology::Wish;

use crate::world::World;

impl World {
    /// What a shape asks of so many hosts, unless it names one that has no place.
    pub fn wish(&self, shape: &Shape, hosts: u32) -> Result<Wish, String> {
        let layout = self
            .farm
            .layout
            .as_ref()
            .ok_or("shape[...] needs a topology: give --topology, or a Topology section in lsb.hosts")?;
        let place = |name: &model::HostName| {
            self.view
                .roster
                .find(name.as_str())
                .and_then(|host| layout.cells[host.index()])
                .ok_or_else(|| format!("shape[io=...]: `{name}` is no host with a place on the topology"))
        };
        let (io_count, io_named) = match &shape.io {
            Some(IoNodes::Named(names)) => (0, names.iter().unique().map(place).try_collect()?),
            Some(IoNodes::Count(count)) => (*count, Vec::new()),
            None => (0, Vec::new()),
        };
        let geometry = if shape.geometry == Geometry::Convex {
            topology::Geometry::Convex
        } else {
            topology::Geometry::Contiguous
        };
        Ok(Wish {
            geometry,
            hosts,
            slack: shape.slack.unwrap_or(0),
            io_count,
            io_named,
            takes_the_first: self.farm.takes_first_shapes,
            capacity: Default::default(),
        })
    }

    /// Refuses a shape that could never be had, whatever hosts were free. Hosts that have yet to join may be I/O
    /// nodes, and have any size.
    pub fn check_shape(&self, shape: &Shape, spread: &Spread, slots: &RangeInclusive<u32>) -> Result<(), String> {
        let is_complete = self.farm.layout.iter().flat_map(|layout| &layout.hosts).all(Option::is_some);
        self.check_size(shape, spread, slots, is_complete || matches!(shape.io, Some(IoNodes::Named(_))))
    }

    /// Says why no shape has the job's size, and if `with_io`, also its I/O nodes among those that there are.
    pub fn check_size(
        &self,
        shape: &Shape,
        spread: &Spread,
        slots: &RangeInclusive<u32>,
        with_io: bool,
    ) -> Result<(), String> {
        let (wish, Some(layout)) = (self.wish(shape, 0)?, &self.farm.layout) else { return Ok(()) };
        let (topology, placed) = (layout.machine.topology, layout.hosts.iter().flatten());
        let per_host = match spread {
            Spread::PerHost { tile: Some(Tile::Exactly(tile)), by_kind } if by_kind.is_empty() => Some((*tile, *tile)),
            Spread::AnyHosts => {
                placed.map(|host| self.hosts[host.index()].slots).filter(|&slots| slots > 0).minmax().into_option()
            }
            _ => return Err("shape[...] takes whole hosts, so the only span that goes with it is ptile=N".into()),
        };
        let Some((smallest, largest)) = per_host else { return Ok(()) };
        let (hosts, io) = (slots.start().div_ceil(largest), wish.io_count.max(wish.io_named.len() as u32));
        // Slack counts from the most hosts that the job might need.
        let widest = slots.end().div_ceil(smallest);
        let most = Wish { hosts: widest, ..wish.clone() }.most_hosts();
        let is_exact = smallest == largest && layout.hosts.iter().all(Option::is_some);
        let advice = |size: u32| match (100 * u64::from(size - widest)).div_ceil(widest.into()) {
            slack if is_exact => format!("slack={slack} would do"),
            slack => format!("it takes slack={slack} or more"),
        };
        if hosts.max(io) > topology.size() {
            return Err(format!("it needs {} hosts, and {topology} has {}", hosts.max(io), topology.size()));
        }
        let wish = Wish { hosts, slack: (most - hosts).saturating_mul(100).div_ceil(hosts), ..wish };
        match (with_io && io > 0).then(|| layout.machine.fewest_places(&wish)) {
            Some(None) => {
                Err(format!("it needs {io} I/O node(s), and {topology} has {}", layout.machine.io_nodes().len()))
            }
            Some(Some(size)) if size > most && shape.relax.is_none() => Err(format!(
                "no shape of {hosts} host(s) on {topology} holds its {io} I/O node(s): one of {size} does, and {}",
                advice(size)
            )),
            _ if shape.geometry != Geometry::Convex || shape.relax.is_some() => Ok(()),
            _ => match topology.convex_sizes_around(hosts) {
                [Some(below), Some(above)] if above > most => Err(format!(
                    "no convex shape on {topology} has {hosts} hosts: the nearest have {below} and {above}, and {}",
                    advice(above)
                )),
                _ => Ok(()),
            },
        }
    }
}
