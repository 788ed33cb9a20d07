//! The hosts' places on the network.

use std::{collections::BTreeMap, ops::RangeInclusive};

use itertools::Itertools;
use model::{HostIndex, Snapshot, builtin::SERVER};
use resreq::{
    shape::{Geometry, IoNodes, Shape},
    span::{Spread, Tile},
};
use topology::{Cell, Machine, Measures, Topology, Wish};

use crate::{Planner, world::World};

const COORDINATES: [&str; 3] = ["coord_x", "coord_y", "coord_z"];

/// A host with no sound place is in no shape, and a place with no host is a hole.
#[derive(Debug)]
pub struct Layout {
    pub machine: Machine,
    /// By host.
    pub cells: Vec<Option<Cell>>,
    /// By place.
    pub hosts: Vec<Option<HostIndex>>,
}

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

impl Layout {
    /// Adds a line to `faults` for each way in which hosts' coordinates are wrong.
    pub fn new(topology: Topology, snapshot: &Snapshot, faults: &mut Vec<String>) -> Self {
        let (columns, mut wrong) =
            (COORDINATES.map(|name| snapshot.schema().find(name)), BTreeMap::<String, Vec<_>>::new());
        let place = |host: HostIndex| {
            let along = |axis: usize| match (
                columns[axis].map(|id| snapshot.value(host, id)).filter(|value| value.is_defined()),
                topology.sides[axis],
            ) {
                (None, 1) => Ok(0),
                (None, _) => Err(format!("no {}", COORDINATES[axis])),
                (Some(value), side) => {
                    let at = value.number().filter(|at| at.fract() == 0.0 && (0.0..side.into()).contains(at));
                    at.map(|at| at as u32).ok_or_else(|| {
                        format!("a {} that is not a whole number from 0 to {}", COORDINATES[axis], side - 1)
                    })
                }
            };
            Ok(topology.cell([along(0)?, along(1)?, along(2)?]))
        };
        let servers = snapshot.hosts().filter(|&host| snapshot.value(host, SERVER).is_defined());
        let placed = servers.filter_map(|host| {
            Some((place(host).map_err(|fault| wrong.entry(fault).or_default().push(host)).ok()?, host))
        });
        let (mut cells, mut hosts) = (vec![None; snapshot.host_count()], vec![None; topology.size() as usize]);
        for sharers in placed.sorted().collect_vec().chunk_by(|a, b| a.0 == b.0) {
            match *sharers {
                [(cell, host)] => (cells[host.index()], hosts[cell as usize]) = (Some(cell), Some(host)),
                _ => wrong
                    .entry("the same coordinates as another".into())
                    .or_default()
                    .extend(sharers.iter().map(|(_, host)| *host)),
            }
        }
        for (fault, hosts) in wrong {
            let (names, more) = (
                hosts.iter().take(8).map(|&host| snapshot.name(host)).join(" "),
                if hosts.len() > 8 { format!(" and {} more", hosts.len() - 8) } else { String::new() },
            );
            faults.push(format!("hosts with {fault} are in no shape on {topology}: {names}{more}"));
        }
        let is_io = |host: &HostIndex| {
            snapshot.schema().find("ionode").is_some_and(
                |id| matches!(snapshot.value(*host, id), value if value.is_defined() && value.number() != Some(0.0)),
            )
        };
        let io_nodes = snapshot.hosts().filter(is_io).filter_map(|host| cells[host.index()]).collect_vec();
        Layout { machine: Machine::new(topology, &io_nodes), cells, hosts }
    }
}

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
