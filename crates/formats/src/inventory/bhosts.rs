//! The output of `bhosts`, in its usual layout or with the fields and the delimiter of `-o`.

use csv::StringRecord;

use super::{Grid, Row};
use crate::Error;

#[derive(Clone, Copy)]
struct Column {
    name: &'static str,
    /// Nothing if the file lacks it.
    place: Option<usize>,
}

/// Letter case and punctuation do not count, so `JL/U` is `JL_U`, and `Host Name` is `HOST_NAME`.
fn column_of(header: &[impl AsRef<str>], name: &str) -> Option<usize> {
    let letters = |text: &str| text.to_uppercase().replace(|c: char| !c.is_alphanumeric(), "");
    header.iter().position(|heading| letters(heading.as_ref()) == letters(name))
}

/// A spreadsheet may have saved 64 as `64.0`.
fn whole_number(text: &str) -> Option<u64> {
    let number: f64 = text.parse().ok()?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

/// Whether a header has the host's name, its slots, and one more of the fields that only `bhosts` has.
pub fn is_bhosts(header: &[impl AsRef<str>]) -> bool {
    let has = |name| column_of(header, name).is_some();
    has("HOST_NAME") && has("MAX") && ["NJOBS", "RUN", "JL/U", "STATUS"].into_iter().any(has)
}

/// The hosts' slots and status. Hosts with no slot limit go in a table that has no columns for slots.
pub fn as_slots(bhosts: &Grid) -> Result<Vec<Grid>, Error> {
    let table = |header: &[&str]| Grid {
        header: header.iter().copied().map(String::from).collect(),
        header_place: bhosts.header_place.clone(),
        rows: Vec::new(),
        source: bhosts.source,
    };
    let mut limited = table(&["host", "status", "maxslots", "slots"]);
    let mut unlimited = table(&["host", "status"]);
    let [host, status, max, njobs, run] = ["HOST_NAME", "STATUS", "MAX", "NJOBS", "RUN"]
        .map(|name| Column { name, place: column_of(&bhosts.header, name) });
    for row in &bhosts.rows {
        let cell = |column: Column| row.cells.get(column.place?).filter(|cell| !["", "-"].contains(cell));
        let count = |column: Column| {
            let name = column.name;
            let not_a_count = |text| bhosts.place(row).error(format!("{name} is `{text}`, which is not a count"));
            cell(column).map(|text| whole_number(text).ok_or_else(|| not_a_count(text))).transpose()
        };
        let slots = count(max)?;
        let used = count(njobs)?.or(count(run)?).unwrap_or(0);
        let status = match cell(status).unwrap_or("ok") {
            // A full host is healthy, and its free slots say the rest.
            "closed_Full" => "ok",
            "closed" if slots.is_some_and(|slots| used >= slots) => "ok",
            "unreach" => "unavail",
            other => other,
        };
        let mut cells = StringRecord::from(vec![cell(host).unwrap_or_default(), status]);
        match slots {
            Some(slots) => {
                cells.extend([slots.to_string(), slots.saturating_sub(used).to_string()]);
                limited.rows.push(Row { line: row.line, cells });
            }
            None => unlimited.rows.push(Row { line: row.line, cells }),
        }
    }
    Ok(vec![limited, unlimited])
}
