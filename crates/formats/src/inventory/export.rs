//! A snapshot as CSV that reads back to the same values.

use std::io;

use itertools::Itertools;
use model::{Better, Kind, ResourceId, Snapshot, Value, builtin};

use super::{
    cells,
    columns::{Traits, is_host_header},
    join::DEFAULTED,
};

/// Writes one row per host.
pub fn write_csv(snapshot: &Snapshot, out: impl io::Write) -> io::Result<()> {
    write_rows(snapshot, out).map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    })
}

fn write_rows(snapshot: &Snapshot, out: impl io::Write) -> csv::Result<()> {
    let schema = snapshot.schema();
    let is_held = |id| snapshot.count_defined(id) > 0;
    // A site resource that no host has still gets a column, so that requirements can go on naming it.
    let (listed, columns): (Vec<_>, Vec<_>) = (schema.public().map(|(id, _)| id))
        .filter(|&id| id != builtin::HNAME && (!id.is_builtin() || DEFAULTED.contains(&id) || is_held(id)))
        .partition(|&id| schema[id].is_feature() && !id.is_builtin() && is_held(id));

    let mut writer = csv::Writer::from_writer(out);
    let headers = columns.iter().map(|&id| header(snapshot, id));
    writer.write_record(["host".into()].into_iter().chain(headers).chain(["resources".into()]))?;
    for host in snapshot.hosts() {
        writer.write_field(as_text(snapshot.name(host).as_str()))?;
        for &id in &columns {
            writer.write_field(match snapshot.value(host, id) {
                Value::Unknown => String::new(),
                Value::NotGiven => cells::NOT_GIVEN.into(),
                Value::Text(text) => as_text(&text),
                value => value.to_string(),
            })?;
        }
        let mut booleans = listed.iter().filter_map(|&id| match snapshot.value(host, id) {
            Value::Exclusive => Some(format!("!{}", schema[id].name)),
            value => value.is_defined().then(|| schema[id].name.to_string()),
        });
        writer.write_record([booleans.join(" ")])?;
    }
    Ok(writer.flush()?)
}

/// The resource's name, with whatever its values would not say of it.
fn header(snapshot: &Snapshot, id: ResourceId) -> String {
    let resource = &snapshot.schema()[id];
    let texts = || snapshot.cells(id).iter().filter_map(|&cell| snapshot.strings.text(cell));
    let is_evident = match resource.kind {
        Kind::Number => true,
        Kind::String => texts().next().is_some() && !texts().any(cells::is_number),
        Kind::Boolean => false,
    };
    let folded = resource.name.to_ascii_lowercase();
    let is_mistakable = is_host_header(&folded)
        || folded == "resources"
        || snapshot.schema().find(&folded).is_some_and(|other| other != id);
    let kind = (!is_evident || is_mistakable).then_some(resource.kind);
    let traits = Traits { kind, increasing: resource.better == Better::Less, dynamic: resource.dynamic };
    if id.is_builtin() { resource.name.to_string() } else { traits.header(&resource.name) }
}

/// A leading apostrophe keeps a spreadsheet from running text as a formula, and `import` from reading it as unknown.
fn as_text(text: &str) -> String {
    let needs_mark = cells::is_unknown(text) || text.starts_with(|c: char| "=+-@'#".contains(c) || c.is_whitespace());
    if needs_mark { format!("'{text}") } else { text.into() }
}
