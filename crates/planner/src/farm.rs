//! A policy's names as hosts. It holds for as long as the roster does.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use matcher::Term;
use model::{
    HostSet, Snapshot, Text,
    policy::{ListItem, NameList, Policy},
};
use resreq::{Comparison, Condition, Context, Literal};

use crate::{Rules, layout::Layout, run_limit::cpu_factor_of};

/// Or on a large farm, one host in 32.
const MOST_HOSTS_IN_A_TERM: usize = 256;

/// The hosts of a [`NameList`].
#[derive(Clone, Debug)]
pub struct HostList {
    pub hosts: HostSet,
    /// By host, if any has one.
    pub preferences: Option<Vec<u16>>,
    /// The same hosts for the matcher, if they are so few that a cursor would seldom meet one.
    pub term: Option<Term>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ListId(usize);

#[derive(Clone, Debug, Default)]
pub struct Farm {
    roster: Option<Arc<model::Roster>>,
    lists: IndexMap<NameList, Arc<HostList>>,
    /// By host: its row of lsb.hosts.
    pub rules: Vec<Option<usize>>,
    /// By host: its `JL/U`.
    pub user_limits: Vec<Option<u32>>,
    /// The distinct `ACCEPT` expressions, of which the first is "always".
    pub policies: Vec<Condition>,
    /// The job attributes that any of them reads.
    pub attributes_read: Vec<&'static str>,
    /// By host: its place among them.
    pub policy_of: Vec<u32>,
    /// By type of compute unit, then by host: its unit's place in the file.
    pub units: Vec<Vec<Option<u32>>>,
    pub layout: Option<Arc<Layout>>,
    pub takes_first_shapes: bool,
    pub faults: Vec<String>,
}

impl Rules {
    /// What [`crate::Planner::host_faults`] would be for these hosts.
    pub fn host_faults(&self, snapshot: &Snapshot) -> Vec<String> {
        Farm::new(self, snapshot, &Farm::default()).faults
    }

    /// Those of them that are about a name in a queue which stands for no host. Such a host may yet join.
    pub fn unknown_names(&self, snapshot: &Snapshot) -> Vec<String> {
        let mut faults = Vec::new();
        for (name, queue) in &self.policy.queues {
            let Ok(queue) = queue else { continue };
            for item in queue.hosts.iter().flat_map(|hosts| &hosts.0) {
                if item.name != "none" && !names_hosts(item, &self.policy, snapshot) {
                    faults.push(format!("queue `{name}`: `{}` in HOSTS is no host or group", item.name));
                }
            }
            if !self.policy.has_absolute_run_limits
                && let Some(host) = &queue.run_limit_host
                && cpu_factor_of(host, snapshot).is_err()
            {
                faults.push(format!("queue `{name}`: `{host}` in RUNLIMIT is no host or model"));
            }
        }
        faults
    }
}

impl Farm {
    /// Lists keep the ids that they had in `earlier`.
    pub fn new(rules: &Rules, snapshot: &Snapshot, earlier: &Farm) -> Self {
        let row_of = |host| rules.host_rows.row_of(snapshot.name(host), snapshot.model_and_type(host));
        let (policy, mut farm) =
            (&rules.policy, Farm { rules: snapshot.hosts().map(row_of).collect(), ..Farm::default() });
        farm.user_limits = farm.rules.iter().map(|&rule| policy.host_rules[rule?].1.slots_per_user).collect();
        earlier.lists.keys().for_each(|names| _ = farm.list_id(names, policy, snapshot));
        let is_same = earlier.roster.as_ref().is_some_and(|roster| Arc::ptr_eq(roster, &snapshot.roster));
        farm.layout = if is_same {
            earlier.layout.clone()
        } else {
            rules.topology.map(|topology| Arc::new(Layout::new(topology, snapshot, &mut farm.faults)))
        };
        (farm.roster, farm.takes_first_shapes) = (Some(snapshot.roster.clone()), rules.takes_first_shapes);
        for units in policy.compute_units.values() {
            let mut unit_of = vec![None; snapshot.host_count()];
            for (unit, place) in units.iter().zip(0..) {
                NameList::of(unit)
                    .hosts(&policy.host_groups, &snapshot.roster)
                    .iter()
                    .for_each(|host| _ = unit_of[host.index()].get_or_insert(place));
            }
            farm.units.push(unit_of);
        }

        let (column, mut texts) = (snapshot.schema().find("accept"), IndexSet::from([Text::from("1")]));
        for host in snapshot.hosts() {
            let configured = farm.rules[host.index()].and_then(|rule| policy.host_rules[rule].1.accept.clone());
            let own = column.and_then(|id| {
                snapshot.value(host, id).is_defined().then(|| snapshot.value(host, id).to_string().into())
            });
            farm.policy_of.push(configured.or(own).map_or(0, |text| texts.insert_full(text).0 as u32));
        }
        let context = Context { schema: Some(&rules.two_sided_schema), units: rules.units, submitter: None };
        for (text, place) in texts.iter().zip(0..) {
            farm.policies.push(resreq::read_condition(text, &context).unwrap_or_else(|fault| {
                let host = farm.policy_of.iter().position(|&policy| policy == place).unwrap_or_default();
                farm.faults.push(format!(
                    "host `{}`, and any other with its ACCEPT, takes no job: {fault}",
                    snapshot.roster.names[host]
                ));
                Condition::Constant(false)
            }));
        }
        farm.faults.extend(rules.unknown_names(snapshot));
        let attributes = model::JOB_ATTRIBUTES.into_iter().map(|(name, _)| name);
        farm.attributes_read =
            attributes.filter(|name| farm.policies.iter().any(|policy| policy.names(name))).collect();
        farm
    }

    pub fn list_id(&mut self, names: &NameList, policy: &Policy, snapshot: &Snapshot) -> ListId {
        if let Some(place) = self.lists.get_index_of(names) {
            return ListId(place);
        }
        let preferences = names.0.iter().any(|item| item.preference > 0).then(|| {
            let mut preferences = vec![0; snapshot.host_count()];
            // A host's own word comes last, so that it wins over `others`.
            for item in names.0.iter().sorted_by_key(|item| !item.is_catch_all()) {
                item.hosts(&policy.host_groups, &snapshot.roster)
                    .into_iter()
                    .for_each(|host| preferences[host.index()] = item.preference);
            }
            preferences
        });
        let hosts = names.hosts(&policy.host_groups, &snapshot.roster);
        let is_named =
            |host| Condition::text("hname", Comparison::Equal, Literal::Text(snapshot.name(host).as_str().into()));
        let term = (1..=MOST_HOSTS_IN_A_TERM.max(snapshot.host_count() / 32))
            .contains(&hosts.count())
            .then(|| Term::Written(Condition::Any(hosts.iter().map(is_named).collect())));
        ListId(self.lists.insert_full(names.clone(), Arc::new(HostList { hosts, preferences, term })).0)
    }

    /// Adds the lists that a farm of the same roster has gained.
    pub fn catch_up(&mut self, other: &Farm) {
        self.lists.extend(other.lists.iter().skip(self.lists.len()).map(|(names, list)| (names.clone(), list.clone())));
    }

    pub fn is_level_with(&self, other: &Farm) -> bool {
        self.lists.len() == other.lists.len()
    }

    #[inline]
    pub fn list(&self, id: ListId) -> &HostList {
        &self.lists[id.0]
    }
}

pub fn check_names(names: &NameList, policy: &Policy, snapshot: &Snapshot) -> Result<(), String> {
    let unknown = names.0.iter().find(|item| !names_hosts(item, policy, snapshot));
    unknown.map_or(Ok(()), |item| Err(format!("{}: Bad host name, host group name or cluster name", item.name)))
}

/// Whether it stands for a group, or for at least one host.
fn names_hosts(item: &ListItem, policy: &Policy, snapshot: &Snapshot) -> bool {
    policy.host_groups.contains_key(&item.name) || !item.hosts(&policy.host_groups, &snapshot.roster).is_empty()
}
