//! Which hosts a command is about.

use anyhow::Result;
use cli::Cluster;
use itertools::Itertools;
use model::{HostIndex, HostSet, Snapshot};
use resreq::{Context, Submitter, order::Order};

#[derive(clap::Args)]
pub struct Selection {
    /// Only the hosts that match this; may be repeated
    #[arg(short = 'R', value_name = "RESREQ", allow_hyphen_values = true)]
    requirements: Vec<String>,
    /// Only these hosts; after -s, only these resources
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
}

impl Selection {
    /// The hosts, in the requirement's order or else in `default_order`. Unless there is a select, `unavail` ones too.
    pub fn hosts(&self, cluster: &Cluster, snapshot: &Snapshot, default_order: &Order) -> Result<Vec<HostIndex>> {
        // `local` is this host, but these commands have no default type.
        let here = cli::this_host()
            .ok()
            .and_then(|name| [name.short(), name].iter().find_map(|name| snapshot.roster.find(name.as_str())));
        let context =
            Context { submitter: here.map(|host| Submitter::at(snapshot, host)), ..cluster.context(snapshot, None)? };
        let requirement = resreq::parse(&self.requirements, &context, &mut Vec::new())?;
        let mut hosts = matcher::list(snapshot, cluster.units, requirement, default_order)?;
        if !self.names.is_empty() && self.names.iter().all(|name| name != cluster.names.cluster()) {
            let mut named = HostSet::empty(snapshot.host_count());
            self.names
                .iter()
                .map(|name| cluster.find_host(snapshot, name))
                .process_results(|hosts| hosts.for_each(|host| named.insert(host)))?;
            hosts.retain(|&host| named.contains(host));
        }
        Ok(hosts)
    }
}
