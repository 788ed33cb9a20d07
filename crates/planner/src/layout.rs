//! The hosts' places on the network.

use std::collections::BTreeMap;

use itertools::Itertools;
use model::{
    HostIndex, Snapshot,
    builtin::{COORDINATES, SERVER},
};
use topology::{Cell, Machine, Topology};

/// A host with no sound place is in no shape, and a place with no host is a hole.
#[derive(Debug)]
pub struct Layout {
    pub machine: Machine,
    /// By host.
    pub cells: Vec<Option<Cell>>,
    /// By place.
    pub hosts: Vec<Option<HostIndex>>,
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
