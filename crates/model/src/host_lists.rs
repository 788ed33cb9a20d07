//! Which hosts a list names, and which row of lsb.hosts is a host's.

use ahash::AHashMap;

use crate::{
    HostIndex, HostName, HostSet, Roster, Text,
    policy::{Groups, HostRule, ListItem, NameList, Policy},
};

impl NameList {
    /// Those of a roster's hosts that it holds.
    pub fn hosts(&self, groups: &Groups, roster: &Roster) -> HostSet {
        let hosts_of = |is_excluded| {
            let mut hosts = HostSet::empty(roster.names.len());
            let items = self.0.iter().filter(|item| item.is_excluded == is_excluded);
            items.flat_map(|item| item.hosts(groups, roster)).for_each(|host| hosts.insert(host));
            hosts
        };
        if self.0.iter().all(|item| item.is_excluded) {
            hosts_of(true).complement(roster.names.len())
        } else {
            hosts_of(false).without(&hosts_of(true))
        }
    }

    /// The list as it bears on hosts that no list spells out, unless it can hold none of those. `groups` are those that
    /// can.
    fn for_strangers(&self, groups: &Groups) -> Option<NameList> {
        let kept = self.0.iter().filter_map(|item| match groups.contains_key(&item.name) {
            true => Some(item.clone()),
            false => item.is_open_ended().then(|| item.folded()),
        });
        let (kept, includes) =
            (NameList(kept.collect()), |list: &NameList| list.0.iter().any(|item| !item.is_excluded));
        (includes(&kept) == includes(self)).then_some(kept)
    }
}

impl ListItem {
    /// Those of a roster's hosts that it stands for.
    pub fn hosts(&self, groups: &Groups, roster: &Roster) -> Vec<HostIndex> {
        match groups.get(&self.name) {
            Some(group) => group.hosts(groups, roster).iter().collect(),
            None if self.is_open_ended() => {
                let (pattern, hosts) = (self.folded(), (0..).map(HostIndex).zip(&roster.names));
                let matching = hosts.filter(|(_, name)| self.is_catch_all() || pattern.matches(name.folded()));
                matching.map(|(host, _)| host).collect()
            }
            None => roster.find(&self.name).into_iter().collect(),
        }
    }

    fn is_open_ended(&self) -> bool {
        self.is_catch_all() || self.name.contains('*')
    }

    fn folded(&self) -> ListItem {
        ListItem { name: self.name.to_ascii_lowercase(), ..*self }
    }
}

/// The rows of lsb.hosts, indexed so that the agent can ask of each host as it joins, and the planner of all at once.
#[derive(Clone, Debug, Default)]
pub struct HostRows {
    rules: Vec<HostRule>,
    /// By each host, model, type and `default` that a row names itself, in lower case.
    own: AHashMap<Text, usize>,
    /// By each host that any row or group spells out: the first row that holds it through a group or a pattern.
    spelt_out: AHashMap<Text, Option<usize>>,
    /// The rows that may hold other hosts, and the groups that they need.
    open_rows: Vec<(usize, NameList)>,
    open_groups: Groups,
}

impl HostRows {
    /// Indexes a policy's rows.
    pub fn new(Policy { host_rules, host_groups: groups, .. }: &Policy) -> Self {
        let mut rows = HostRows { rules: host_rules.iter().map(|(_, rule)| rule.clone()).collect(), ..Self::default() };
        let is_plain = |item: &ListItem| !item.is_open_ended() && !groups.contains_key(&item.name);
        let mut indirect = Vec::new();
        for (row, (list, _)) in host_rules.iter().enumerate() {
            let own = list.0.iter().filter(|item| is_plain(item) && !item.is_excluded);
            own.clone().for_each(|item| _ = rows.own.entry(item.folded().name).or_insert(row));
            indirect.extend((own.count() < list.0.len()).then_some((row, list)));
        }
        if indirect.is_empty() {
            return rows;
        }

        let items = indirect.iter().map(|(_, list)| *list).chain(groups.values()).flat_map(|list| &list.0);
        let mut names =
            Vec::<HostName>::from_iter(items.filter(|item| is_plain(item)).flat_map(|item| item.name.parse()));
        names.sort_unstable();
        names.dedup();
        let (mut found, roster) = (vec![None; names.len()], Roster::blank(Default::default(), names));
        for (row, list) in &indirect {
            list.hosts(groups, &roster).iter().for_each(|host| _ = found[host.index()].get_or_insert(*row));
        }
        rows.spelt_out = roster.names.iter().map(|name| name.folded().into()).zip(found).collect();

        for (name, group) in groups {
            let open = group.for_strangers(&rows.open_groups);
            rows.open_groups.extend(open.map(|open| (name.clone(), open)));
        }
        rows.open_rows
            .extend(indirect.iter().filter_map(|(row, list)| Some((*row, list.for_strangers(&rows.open_groups)?))));
        rows
    }

    /// The first row that names the host wins, then the first that holds it, then one for its model, type or `default`.
    pub fn row_of(&self, host: &HostName, model_and_type: [Option<&str>; 2]) -> Option<usize> {
        let name = host.folded();
        let by_pattern =
            || self.open_rows.iter().find(|(_, list)| list.holds(name, &self.open_groups)).map(|(row, _)| *row);
        let held = || self.spelt_out.get(name).copied().unwrap_or_else(by_pattern);
        let mut kinds = model_and_type.into_iter().flatten().chain(["default"]).take_while(|_| !self.own.is_empty());
        let of_kind = || kinds.find_map(|kind| self.own.get(&Text::from(kind).to_ascii_lowercase()).copied());
        self.own.get(name).copied().or_else(held).or_else(of_kind)
    }

    /// A server's `maxslots`: its `MXJ`, or else one for each CPU.
    pub fn slots_of(&self, host: &HostName, model_and_type: [Option<&str>; 2], cpus: Option<f64>) -> Option<f64> {
        self.row_of(host, model_and_type).and_then(|row| self.rules[row].slots).map(f64::from).or(cpus)
    }
}
