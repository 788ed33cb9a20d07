//! The hosts that a log is replayed on.

use std::sync::Arc;

use formats::config::Batch;
use model::{Host, Schema, Snapshot, Units, Value, builtin::*};
use planner::Rules;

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
    fn plain(schema: Schema, hosts: Vec<Host>) -> Self {
        let (policy, schema) =
            (Batch::read(&Default::default(), &schema).expect("there is no file to fail").policy, Arc::new(schema));
        let rules = Rules::new(policy, Some(schema.clone()), Units::default()).expect("the defaults are sound");
        Machine { snapshot: Snapshot::of(schema, hosts), rules, is_a_sites: false }
    }

    /// So many processors that are all alike.
    pub fn of_processors(count: u32) -> Self {
        Machine::plain(Schema::default(), vec![server("machine", count)])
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
