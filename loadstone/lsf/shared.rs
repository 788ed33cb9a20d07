//! `-s`: the site's resources that are not a load index or a Boolean, and where each value holds.

use anyhow::{Result, bail};
use cli::Output;
use indexmap::IndexMap;
use itertools::Itertools;
use model::{Kind, Snapshot, Value, bookkeeping::Note};

use super::{
    cells::Sizes,
    listing::{Field, print_columns},
};

pub fn print(snapshot: &Snapshot, is_dynamic: bool, names: &[String], out: &mut Output) -> Result<()> {
    let which = if is_dynamic { "dynamic" } else { "static" };
    let resources = snapshot.schema().public().filter(|(id, resource)| {
        !id.is_builtin()
            && resource.dynamic == is_dynamic
            && !resource.is_load_index()
            && (resource.kind != Kind::Boolean || is_dynamic)
    });
    if let Some(name) = names.iter().find(|name| resources.clone().all(|(_, resource)| resource.name != name)) {
        bail!("{name}: not a {which} shared resource");
    }
    let mut rows = Vec::new();
    for (id, resource) in
        resources.filter(|(_, resource)| names.is_empty() || names.iter().any(|name| resource.name == name))
    {
        let (pool_of, mut instances) = (Note::Pool(id).reader(snapshot), IndexMap::<_, (Value, Vec<_>)>::new());
        for host in snapshot.hosts() {
            let (pool, value) = (pool_of(host).number(), snapshot.value(host, id));
            if pool.is_some() || !matches!(value, Value::Unknown | Value::NotGiven) {
                let (known, hosts) = instances.entry(pool.map(f64::to_bits).ok_or(host)).or_default();
                hosts.push(snapshot.name(host));
                *known = if value == Value::Unknown { known.clone() } else { value };
            }
        }
        rows.extend(instances.into_values().map(|(value, hosts)| {
            [resource.name.to_string(), cli::printable(&value.to_string()).into(), hosts.iter().join(" ")]
        }));
    }
    let column = |(index, (heading, width))| {
        Field::new(heading, width, move |text, row: &[String; 3], _| text.push_str(&row[index as usize]))
    };
    let mut fields = (0u8..).zip([("RESOURCE", -25), ("VALUE", 19), ("LOCATION", 0)]).map(column).collect_vec();
    fields.insert(2, Field::new("", 5, |_, _, _| {}));
    Ok(print_columns(&fields, " ", true, &rows.iter().collect_vec(), Sizes::Exact, out)?)
}
