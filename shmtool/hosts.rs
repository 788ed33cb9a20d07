//! `shmtool hosts` and `host`

use anyhow::Result;
use cli::{Align::*, Cluster, JsonObject, JsonValue, Output, Table};
use itertools::Itertools;
use model::{
    HostIndex, Kind, ResourceId, Snapshot, Value,
    bookkeeping::{self, Note},
    builtin::*,
};
use resreq::order::Order;
use serde::{Serialize, Serializer, ser::SerializeMap};

/// The columns of the table, if any host has them, before those that the requirement names.
const USUAL_COLUMNS: [ResourceId; 8] = [TYPE, NCPUS, SLOTS, R15S, UT, PG, MEM, TMP];

#[derive(clap::Args)]
pub struct Arguments {
    /// Only the hosts that match this, in its order; may be repeated
    #[arg(short = 'R', value_name = "RESREQ", allow_hyphen_values = true)]
    requirements: Vec<String>,
    /// The submitting host: gives `local` its value, and adds LSF's default `type == local`
    #[arg(long, value_name = "HOST", requires = "requirements")]
    from: Option<String>,
}

pub fn list(cluster: &Cluster, snapshot: &Snapshot, arguments: &Arguments, out: &mut Output) -> Result<()> {
    let (mut hosts, mut named) = (snapshot.hosts().collect_vec(), Vec::new());
    if !arguments.requirements.is_empty() {
        let requirement =
            crate::normalize::read(&arguments.requirements, &cluster.context(snapshot, arguments.from.as_deref())?)?;
        hosts = matcher::filter(snapshot, cluster.units, &requirement, &Order::standard())?;
        named = requirement
            .parts()
            .flat_map(|part| part.resources())
            .filter_map(|name| snapshot.schema().find(name))
            .collect();
    }
    let view = View::new(snapshot);
    if out.is_json {
        return Ok(hosts.into_iter().try_for_each(|host| out.json(&Record { view: &view, host }))?);
    }
    let usual = USUAL_COLUMNS.into_iter().filter(|id| view.valued.contains(id));
    let site = view.valued.iter().copied().filter(|id| !id.is_builtin()).take(4);
    let columns =
        usual.chain(site).chain(named.into_iter().filter(|id| view.valued.contains(id))).unique().collect_vec();
    let heading = |&id: &ResourceId| {
        let resource = &snapshot.schema()[id];
        (resource.name.as_str(), if resource.kind == Kind::Number { Right } else { Left })
    };
    let headings = [("HOST", Left), ("STATUS", Left), ("AGE", Right)].into_iter().chain(columns.iter().map(heading));
    let mut table = Table::new(headings.chain([("RESOURCES", Left)]));
    for host in hosts {
        let start =
            [snapshot.name(host).as_str().into(), snapshot.value(host, STATUS), age(snapshot, host).as_str().into()];
        let values = columns.iter().map(|&id| snapshot.value(host, id));
        table.row(start.into_iter().chain(values).chain([view.booleans_in_words(host).as_str().into()]));
    }
    Ok(out.table(&table)?)
}

pub fn show(cluster: &Cluster, snapshot: &Snapshot, name: &str, out: &mut Output) -> Result<()> {
    let (host, view) = (cluster.find_host(snapshot, name)?, View::new(snapshot));
    if out.is_json {
        return Ok(out.json(&Record { view: &view, host })?);
    }
    let mut table = Table::new([("host", Left), (snapshot.name(host).as_str(), Left)]);
    table.row(["status", &snapshot.value(host, STATUS).to_string()]);
    table.row(["age", &age(snapshot, host)]);
    view.values(host).for_each(|(name, value)| table.row([name, &value.to_string()]));
    table.row(["resources", &view.booleans_in_words(host)]);
    for (elim, age) in bookkeeping::elims(snapshot, host) {
        table.row([elim, age.map_or("has not reported".into(), |seconds| format!("reported {seconds:.1}s ago"))]);
    }
    Ok(out.table(&table)?)
}

fn milliseconds(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}

fn age(snapshot: &Snapshot, host: HostIndex) -> String {
    snapshot.age(host).map_or("-".into(), |seconds| format!("{seconds:.1}s"))
}

/// A snapshot, with the resources that are worth showing.
struct View<'a> {
    snapshot: &'a Snapshot,
    /// The numbers and strings that some host has, but for its name and status.
    valued: Vec<ResourceId>,
    booleans: Vec<ResourceId>,
    has_elims: bool,
}

impl<'a> View<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let mut valued = snapshot.schema().ids(|resource| resource.kind != Kind::Boolean && !resource.internal);
        valued.retain(|&id| id != HNAME && id != STATUS && snapshot.count_defined(id) > 0);
        let mut booleans = snapshot.schema().ids(|resource| resource.kind == Kind::Boolean && !resource.internal);
        booleans.retain(|id| !id.is_builtin());
        View { snapshot, valued, booleans, has_elims: Note::Elims.find(snapshot.schema()).is_some() }
    }

    fn present(&self, host: HostIndex, ids: &[ResourceId]) -> impl Iterator<Item = (&'a str, Value)> {
        let values =
            ids.iter().map(move |&id| (id, self.snapshot.value(host, id))).filter(|(_, value)| value.is_defined());
        values.map(|(id, value)| (self.snapshot.schema()[id].name.as_str(), value))
    }

    fn values(&self, host: HostIndex) -> impl Iterator<Item = (&'a str, Value)> {
        self.present(host, &self.valued)
    }

    fn booleans_in_words(&self, host: HostIndex) -> String {
        let mark = |value| if value == Value::Exclusive { "!" } else { "" };
        self.present(host, &self.booleans)
            .format_with(" ", |(name, value), f| f(&format_args!("{}{name}", mark(value))))
            .to_string()
    }
}

struct Record<'a> {
    view: &'a View<'a>,
    host: HostIndex,
}

impl Serialize for Record<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Record { view, host }, snapshot) = (self, self.view.snapshot);
        let booleans = view.present(*host, &view.booleans).collect_vec();
        let exclusive =
            booleans.iter().filter(|(_, value)| *value == Value::Exclusive).map(|(name, _)| name).collect_vec();
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("host", snapshot.name(*host).as_str())?;
        map.serialize_entry("status", &JsonValue(snapshot.value(*host, STATUS)))?;
        map.serialize_entry("age_seconds", &snapshot.age(*host).map(milliseconds))?;
        map.serialize_entry("values", &JsonObject(view.values(*host).collect()))?;
        map.serialize_entry("resources", &booleans.iter().map(|(name, _)| name).collect_vec())?;
        if !exclusive.is_empty() {
            map.serialize_entry("exclusive", &exclusive)?;
        }
        let elims = if view.has_elims { bookkeeping::elims(snapshot, *host) } else { Vec::new() };
        if !elims.is_empty() {
            let ages = elims.iter().map(|(name, age)| (name.as_str(), age.map(milliseconds).into()));
            map.serialize_entry("elim_age_seconds", &JsonObject(ages.collect()))?;
        }
        map.end()
    }
}
