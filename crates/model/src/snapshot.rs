use std::{convert::Infallible, sync::Arc};

use crate::{Dictionary, Host, HostIndex, HostName, HostSet, Kind, ResourceId, Schema, Value, builtin, cell};

/// The values of one static resource.
#[derive(Clone, Debug)]
pub enum Column {
    /// A [`cell`] for each host.
    Cells(Vec<f64>),
    /// A static Boolean.
    Feature {
        /// The hosts that have it.
        hosts: HostSet,
        /// Those of them that are kept for requirements that name it.
        exclusive: HostSet,
    },
}

/// The part of a cluster that changes only when a host joins or leaves, or the configuration changes. Whatever is
/// derived from a roster holds for as long as snapshots share that roster.
#[derive(Clone, Debug)]
pub struct Roster {
    /// The resources.
    pub schema: Arc<Schema>,
    /// The hosts, in name order.
    pub names: Vec<HostName>,
    /// A column for each resource; those of dynamic resources are empty.
    pub columns: Vec<Column>,
}

impl Roster {
    /// These hosts, with every static value unknown or false.
    pub fn blank(schema: Arc<Schema>, names: Vec<HostName>) -> Self {
        let nobody = || HostSet::empty(names.len());
        let columns = schema.iter().map(|(_, resource)| match resource {
            _ if resource.is_feature() => Column::Feature { hosts: nobody(), exclusive: nobody() },
            _ if resource.dynamic => Column::Cells(Vec::new()),
            _ => Column::Cells(vec![cell::UNKNOWN; names.len()]),
        });
        Roster { columns: columns.collect(), schema, names }
    }

    /// The host with this name, in any letter case.
    pub fn find(&self, name: &str) -> Option<HostIndex> {
        let folded = name.bytes().map(|byte| byte.to_ascii_lowercase());
        let place = self.names.binary_search_by(|host| host.folded().bytes().cmp(folded.clone())).ok()?;
        Some(HostIndex(place as u32))
    }
}

/// One frozen, private view of a cluster.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The hosts and their static values.
    pub roster: Arc<Roster>,
    /// The strings that cells refer to.
    pub strings: Dictionary,
    /// For each resource, a [`cell`] per host. Empty for static resources, and for any that were not asked for.
    pub load: Vec<Vec<f64>>,
    /// Seconds since each host's last report; NaN if it has never reported.
    pub ages: Vec<f64>,
}

impl Snapshot {
    /// A snapshot of hosts that are in no table. Their names must differ.
    pub fn of(schema: Arc<Schema>, mut hosts: Vec<Host>) -> Self {
        hosts.sort_by(|a, b| a.name.cmp(&b.name));
        let unknown = |is_held: bool| vec![cell::UNKNOWN; if is_held { hosts.len() } else { 0 }];
        let mut load: Vec<_> = schema.iter().map(|(_, resource)| unknown(resource.dynamic)).collect();
        let mut roster = Roster::blank(schema, hosts.iter().map(|host| host.name.clone()).collect());
        let mut strings = Dictionary::default();
        for (host, index) in hosts.iter().zip((0..).map(HostIndex)) {
            for (id, value) in host.values.iter().chain([&(builtin::HNAME, host.name.as_str().into())]) {
                let Ok(cell) = cell::encode::<Infallible>(value, |text| Ok(strings.intern(text)));
                match &mut roster.columns[id.index()] {
                    Column::Cells(_) if roster.schema[*id].dynamic => load[id.index()][index.index()] = cell,
                    Column::Cells(cells) => cells[index.index()] = cell,
                    Column::Feature { hosts: having, exclusive } => {
                        host.get(*id).is_defined().then(|| having.insert(index));
                        (*host.get(*id) == Value::Exclusive).then(|| exclusive.insert(index));
                    }
                }
            }
        }
        Snapshot { roster: Arc::new(roster), strings, load, ages: unknown(true) }
    }

    /// The resources.
    pub fn schema(&self) -> &Schema {
        &self.roster.schema
    }

    /// How many hosts there are.
    pub fn host_count(&self) -> usize {
        self.roster.names.len()
    }

    /// Every host, in name order.
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = HostIndex> + Clone + use<> {
        (0..self.host_count() as u32).map(HostIndex)
    }

    /// A host's name.
    pub fn name(&self, host: HostIndex) -> &HostName {
        &self.roster.names[host.index()]
    }

    /// Seconds since a host's last report, if it has made one.
    pub fn age(&self, host: HostIndex) -> Option<f64> {
        Some(self.ages[host.index()]).filter(|age| !age.is_nan())
    }

    /// The cells of any resource but a static Boolean.
    pub fn cells(&self, resource: ResourceId) -> &[f64] {
        match &self.roster.columns[resource.index()] {
            Column::Cells(cells) if !self.schema()[resource].dynamic => cells,
            _ => &self.load[resource.index()],
        }
    }

    /// The two kinds by which configuration and requirements can single a host out.
    pub fn model_and_type(&self, host: HostIndex) -> [Option<&str>; 2] {
        [builtin::MODEL, builtin::TYPE].map(|id| self.strings.text(self.cells(id)[host.index()]))
    }

    /// The hosts that have a static Boolean.
    pub fn feature(&self, resource: ResourceId) -> &HostSet {
        let Column::Feature { hosts, .. } = &self.roster.columns[resource.index()] else {
            panic!("not a static Boolean")
        };
        hosts
    }

    /// What one host has for one resource.
    pub fn value(&self, host: HostIndex, resource: ResourceId) -> Value {
        match &self.roster.columns[resource.index()] {
            Column::Feature { exclusive, .. } if exclusive.contains(host) => Value::Exclusive,
            Column::Feature { hosts, .. } => Value::Flag(hosts.contains(host)),
            Column::Cells(_) => {
                cell::decode(self.cells(resource)[host.index()], self.schema()[resource].kind, &self.strings)
            }
        }
    }

    /// How many hosts have a resource, as [`Value::is_defined`] means it.
    pub fn count_defined(&self, resource: ResourceId) -> usize {
        let cells = || self.cells(resource).iter();
        match (&self.roster.columns[resource.index()], self.schema()[resource].kind) {
            (Column::Feature { hosts, .. }, _) => hosts.count(),
            (_, Kind::Boolean) => cells().filter(|&&flag| flag > 0.0).count(),
            _ => cells().filter(|&&cell| cell::is_given(cell)).count(),
        }
    }

    /// Everything that is known of one host, less the static Booleans that it lacks.
    pub fn host(&self, host: HostIndex) -> Host {
        let values = self.schema().iter().filter_map(|(id, resource)| match self.value(host, id) {
            Value::Unknown => None,
            Value::Flag(false) if resource.is_feature() => None,
            value => Some((id, value)),
        });
        Host { name: self.name(host).clone(), values: values.collect() }
    }
}
