//! The rows of all tables, joined by host name.

use std::collections::BTreeSet;

use ahash::AHashMap;
use indexmap::IndexMap;
use itertools::Itertools;
use model::{Host, HostName, Kind, Resource, ResourceId, Schema, Value, builtin};

use super::{
    Row, Source, cells,
    columns::{NAME_THE_HOST_COLUMN, Table, is_host_header},
};
use crate::Error;

/// The hosts, and how many of them some file lacks.
pub fn hosts(tables: &[Table], schema: &mut Schema) -> Result<(Vec<Host>, usize), Error> {
    let mut names = tables.iter().map(host_names).collect::<Result<Vec<_>, _>>()?;
    restore_cut_names(tables, &mut names)?;
    let mut hosts = IndexMap::<HostName, Host, ahash::RandomState>::default();
    let files = tables.iter().map(|table| &table.grid.header_place).dedup().count();
    let sightings = names.iter().flatten().filter(|_| files > 1).counts();
    let partial = sightings.into_values().filter(|&count| count < files).count();
    for (table, names) in tables.iter().zip(names) {
        for (row, name) in table.grid.rows.iter().zip(names) {
            let host = hosts.entry(name.clone()).or_insert_with(|| Host::new(name));
            add_row(host, table, row, schema).map_err(|message| table.grid.place(row).error(message))?;
        }
    }
    Ok((hosts.into_values().map(with_defaults).collect(), partial))
}

fn host_names(table: &Table) -> Result<Vec<HostName>, Error> {
    let mut lines = AHashMap::new();
    let mut name_of = |row: &Row| {
        let cell = row.cells.get(table.host).unwrap_or_default();
        let name: HostName = match cell.strip_prefix('\'').unwrap_or(cell) {
            "" => return Err("this row names no host".to_string()),
            name if name.contains(char::REPLACEMENT_CHARACTER) => {
                return Err("this is not valid UTF-8: save the file as UTF-8".into());
            }
            name if name.contains('[') && name.contains(']') => {
                return Err(format!("`{name:.80}` looks like a range: give each host a row"));
            }
            name => name.parse().map_err(|error| format!("`{name:.80}`: {error}"))?,
        };
        match (lines.insert(name.clone(), row.line), table.grid.source) {
            (None, _) => Ok(name),
            (Some(first), Source::Delimited { .. }) => Err(format!("host `{name}` is on line {first} too")),
            (Some(first), _) => Err(format!("host `{name}` is on line {first} too: {CUT_SHORT}")),
        }
    };
    let advice = match table.grid.header.get(table.host).filter(|header| !is_host_header(header)) {
        Some(header) => format!("; if `{header:.80}` is the wrong column, {NAME_THE_HOST_COLUMN}"),
        None => String::new(),
    };
    let rows = table.grid.rows.iter();
    rows.map(|row| name_of(row).map_err(|message| table.grid.place(row).error(message + &advice))).collect()
}

const CUT_SHORT: &str = "LSF cuts long names short, so save its output with -w";

/// Gives a name that LSF cut short the one longer name in another file that starts with it.
fn restore_cut_names(tables: &[Table], names: &mut [Vec<HostName>]) -> Result<(), Error> {
    for (index, table) in tables.iter().enumerate() {
        let widths = match table.grid.source {
            Source::Delimited { .. } => continue,
            Source::Lshosts => 11..=11,
            Source::Lsload => 15..=15,
            Source::Bhosts => 15..=18,
        };
        let Some(width) =
            names[index].iter().map(|name| name.folded().len()).max().filter(|width| widths.contains(width))
        else {
            continue;
        };
        let wider = names.iter().filter(|names| names.iter().any(|name| name.folded().len() > width));
        let others: BTreeSet<HostName> = wider.flatten().cloned().collect();
        for (row, name) in
            table.grid.rows.iter().zip(&mut names[index]).filter(|(_, name)| name.folded().len() == width)
        {
            let longer: Vec<_> =
                others.range(&*name..).take_while(|other| other.folded().starts_with(name.folded())).collect();
            if longer.first().is_none_or(|first| *first == name) {
                continue;
            }
            // One host can be cut at several widths, and then each spelling starts the next.
            if let Some([a, b]) = longer.array_windows().find(|[a, b]| !b.folded().starts_with(a.folded())) {
                return Err(table.grid.place(row).error(format!("`{name}` could be `{a}` or `{b}`: {CUT_SHORT}")));
            }
            *name = longer[longer.len() - 1].clone();
        }
    }
    Ok(())
}

fn add_row(host: &mut Host, table: &Table, row: &Row, schema: &mut Schema) -> Result<(), String> {
    let from_earlier_files = host.values.len();
    for &(column, id) in &table.resources {
        let (cell, resource) = (row.cells.get(column).unwrap_or_default(), &schema[id]);
        let value = cells::value_of(id, cell, resource.kind, table.mark)
            .map_err(|fault| format!("`{}` is `{cell:.80}`, which {fault}", resource.name))?;
        match host.values[..from_earlier_files].iter_mut().find(|(earlier, _)| *earlier == id) {
            None => host.set(id, value),
            Some((_, earlier)) if value == Value::Unknown || value == *earlier => {}
            Some((_, earlier)) if *earlier == Value::Unknown => *earlier = value,
            // `lsload` and `bhosts` each know their own reasons why a host is not ok.
            Some((_, earlier)) if id == builtin::STATUS => {
                if earlier.text() == Some("ok") || value.text() == Some("unavail") {
                    *earlier = value;
                }
            }
            Some((_, earlier)) => {
                return Err(format!(
                    "host `{}` has `{}` {value} here, but {earlier} in an earlier file",
                    host.name, resource.name
                ));
            }
        }
    }
    let listed = table.booleans.and_then(|column| row.cells.get(column)).filter(|cell| !cells::is_unknown(cell));
    for word in listed
        .unwrap_or_default()
        .split(|c: char| c.is_whitespace() || ",;()".contains(c))
        .filter(|word| !word.is_empty())
    {
        let (id, value) = boolean(word, schema)?;
        host.set(id, value);
    }
    Ok(())
}

/// One word of a list of Booleans, where `!` makes it exclusive.
fn boolean(word: &str, schema: &mut Schema) -> Result<(ResourceId, Value), String> {
    let (name, is_exclusive) = word.strip_prefix('!').map_or((word, false), |name| (name, true));
    let id = schema
        .find(name)
        .map_or_else(|| schema.add(Resource::new(name, Kind::Boolean)), Ok)
        .map_err(|error| error.to_string())?;
    if schema[id].kind != Kind::Boolean {
        return Err(format!("`{name}` is a {}, so it cannot be listed among the Booleans", schema[id].kind));
    }
    if is_exclusive {
        let resource = schema.site_resource_mut(id).filter(|resource| resource.is_feature());
        resource.ok_or_else(|| format!("`{name}` cannot be exclusive: only a site's static Boolean can"))?.exclusive =
            true;
    }
    Ok((id, if is_exclusive { Value::Exclusive } else { Value::Flag(true) }))
}

/// The resources that have a value where no file has a column for them.
pub const DEFAULTED: [ResourceId; 6] =
    [builtin::STATUS, builtin::SERVER, builtin::NCPUS, builtin::CPUF, builtin::MAXSLOTS, builtin::SLOTS];

fn with_defaults(mut host: Host) -> Host {
    for id in DEFAULTED {
        let is_missing = host.values.iter().all(|(given, _)| *given != id);
        let default = match id {
            // A client host runs no jobs and reports no load.
            builtin::STATUS if *host.get(id) == Value::Unknown && *host.get(builtin::SERVER) == Value::Flag(false) => {
                "unavail".into()
            }
            builtin::STATUS if *host.get(id) == Value::Unknown => "ok".into(),
            _ if !is_missing => continue,
            builtin::SERVER => Value::Flag(true),
            builtin::MAXSLOTS => [builtin::NCPUS, builtin::SLOTS]
                .into_iter()
                .filter_map(|id| host.get(id).number())
                .reduce(f64::max)
                .into(),
            builtin::SLOTS => host.get(builtin::MAXSLOTS).clone(),
            _ => 1.0.into(),
        };
        host.set(id, default);
    }
    host
}
