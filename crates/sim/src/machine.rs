//! The hosts that a log is replayed on.

use std::sync::Arc;

use formats::config::Batch;
use model::{Host, Kind, Resource, Schema, Snapshot, Units, Value, builtin::*, policy::Policy};
use planner::Rules;
use topology::Topology;

/// Idle hosts, and their rules.
pub struct Machine {
    /// The hosts.
    pub snapshot: Snapshot,
    /// The queues and limits.
    pub rules: Rules,
    /// Whether it is a real site's, so that jobs' users, queues and requirements mean something on it.
    pub is_a_sites: bool,
}

fn server(name: &str, slots: u32) -> Host {
    let mut host = Host::new(name.parse().expect("it is a plain name"));
    [SLOTS, MAXSLOTS, NCPUS].into_iter().for_each(|id| host.set(id, f64::from(slots)));
    host.values.extend([(STATUS, "ok".into()), (SERVER, Value::Flag(true))]);
    host
}

impl Machine {
    /// It has one queue and no limits, and takes from `site` only how jobs are ordered and backfilled.
    fn plain(schema: Schema, hosts: Vec<Host>, site: &Policy) -> Self {
        let open = Batch::read(&Default::default(), &schema).expect("there is no file to fail").policy;
        let Policy { discipline, job_order, age_bound, .. } = *site;
        let (policy, schema) = (Policy { discipline, job_order, age_bound, ..open }, Arc::new(schema));
        let rules = Rules::new(policy, Some(schema.clone()), Units::default()).expect("the defaults are sound");
        Machine { snapshot: Snapshot::of(schema, hosts), rules, is_a_sites: false }
    }

    /// So many processors that are all alike.
    pub fn of_processors(count: u32, site: &Policy) -> Self {
        Machine::plain(Schema::default(), vec![server("machine", count)], site)
    }

    /// A host of so many `slots` at each place of a network, with an I/O node at the origin of each block of `io_every`.
    pub fn of_topology(topology: Topology, slots: u32, io_every: Option<[u32; 3]>, site: &Policy) -> Self {
        let mut schema = Schema::default();
        let mut add = |name, kind| schema.add(Resource::new(name, kind)).expect("the names are free");
        let ([x, y, z], io) = (COORDINATES.map(|name| add(name, Kind::Number)), add("ionode", Kind::Boolean));
        let host = |cell| {
            let (mut host, at) = (server(&format!("n{cell:06}"), slots), topology.coordinates(cell));
            [x, y, z].into_iter().zip(at).for_each(|(id, at)| host.set(id, f64::from(at)));
            host.set(io, Value::Flag(io_every.is_some_and(|block| (0..3).all(|axis| at[axis] % block[axis] == 0))));
            host
        };
        Machine::plain(schema, (0..topology.size()).map(host).collect(), site)
    }

    /// A site's hosts as they would be with no work, and all of them up.
    pub fn of_site(tables: &Snapshot, rules: Rules) -> Self {
        let idle = |index| {
            let mut host = tables.host(index);
            for (free, total) in [(SLOTS, MAXSLOTS), (MEM, MAXMEM), (SWP, MAXSWP), (TMP, MAXTMP)] {
                host.values.extend(host.get(total).number().map(|total| (free, total.into())));
            }
            [R15S, R1M, R15M, UT, PG, IO].into_iter().for_each(|id| host.set(id, 0.0));
            host.set(STATUS, "ok");
            host
        };
        Machine {
            snapshot: Snapshot::of(tables.roster.schema.clone(), tables.hosts().map(idle).collect()),
            rules,
            is_a_sites: true,
        }
    }
}
