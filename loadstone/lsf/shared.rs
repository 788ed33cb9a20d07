//! `-s`: the site's resources that are not a load index or a Boolean, and where each value holds.

use anyhow::{Result, bail};
use cli::Output;
use indexmap::IndexMap;
use itertools::Itertools;
use model::{HostIndex, Kind, Resource, ResourceId, Snapshot, Value, bookkeeping::Note};

use super::{
    cells::Sizes,
    listing::{Field, Printer},
};

/// One value of a resource, and the hosts that have it.
struct Instance {
    resource: ResourceId,
    value: Value,
    hosts: Vec<HostIndex>,
}

pub fn print(snapshot: &Snapshot, is_dynamic: bool, names: &[String], out: &mut Output) -> Result<()> {
    let is_listed = |resource: &Resource| {
        resource.dynamic == is_dynamic && !resource.is_load_index() && (resource.kind != Kind::Boolean || is_dynamic)
    };
    let instances = instances(snapshot, is_listed, names, if is_dynamic { "dynamic shared" } else { "static shared" })?;
    print_with(
        snapshot,
        vec![Field::text("VALUE", 19, |instance: &Instance| Some(instance.value.to_string()))],
        &instances,
        out,
    )
}

/// The pools, with what jobs have `reserved` of each as one of its hosts sees it.
pub fn print_reserved(
    snapshot: &Snapshot,
    names: &[String],
    reserved: impl Fn(HostIndex, ResourceId) -> f64,
    out: &mut Output,
) -> Result<()> {
    let reserved = |instance: &Instance| reserved(instance.hosts[0], instance.resource);
    let left = |instance: &Instance| Some(instance.value.number()? - reserved(instance));
    let fields = vec![Field::text("TOTAL", 10, left), Field::text("RESERVED", 14, |instance| Some(reserved(instance)))];
    print_with(
        snapshot,
        fields,
        &instances(snapshot, |resource| resource.shared && resource.kind == Kind::Number, names, "shared numeric")?,
        out,
    )
}

fn instances(
    snapshot: &Snapshot,
    is_listed: impl Fn(&Resource) -> bool,
    names: &[String],
    kind: &str,
) -> Result<Vec<Instance>> {
    let resources = snapshot.schema().public().filter(|(id, resource)| !id.is_builtin() && is_listed(resource));
    if let Some(name) = names.iter().find(|name| resources.clone().all(|(_, resource)| resource.name != name)) {
        bail!("{name}: not a {kind} resource");
    }
    let mut instances = IndexMap::new();
    for (resource, _) in
        resources.filter(|(_, resource)| names.is_empty() || names.iter().any(|name| resource.name == name))
    {
        let pool_of = Note::Pool(resource).reader(snapshot);
        for host in snapshot.hosts() {
            let (pool, value) = (pool_of(host).number(), snapshot.value(host, resource));
            if pool.is_some() || !matches!(value, Value::Unknown | Value::NotGiven) {
                let key = (resource, pool.map(f64::to_bits).ok_or(host));
                let instance =
                    instances.entry(key).or_insert(Instance { resource, value: Value::Unknown, hosts: Vec::new() });
                instance.hosts.push(host);
                instance.value = if value == Value::Unknown { instance.value.clone() } else { value };
            }
        }
    }
    Ok(instances.into_values().collect())
}

fn print_with<'a>(
    snapshot: &'a Snapshot,
    values: Vec<Field<'a, Instance>>,
    instances: &[Instance],
    out: &mut Output,
) -> Result<()> {
    let name = Field::text("RESOURCE", -25, |instance: &Instance| Some(&snapshot.schema()[instance.resource].name));
    let hosts = Field::text("LOCATION", 0, |instance: &Instance| {
        Some(instance.hosts.iter().map(|&host| snapshot.name(host)).join(" "))
    });
    let fields = [name].into_iter().chain(values).chain([Field::borrowed("", 5, |_| ""), hosts]);
    Ok(Printer::plain(fields.collect(), Sizes::Exact).print(instances, out)?)
}
