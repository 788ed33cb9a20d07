//! The output of `bhosts`, in its usual layout or with the fields and the delimiter of `-o`.

use csv::StringRecord;

use super::{Grid, Row};
use crate::Error;

fn column_of(header: &[impl AsRef<str>], name: &str) -> Option<usize> {
    header.iter().position(|heading| heading.as_ref().eq_ignore_ascii_case(name))
}

/// Whether a header has the host's name, its slots, and one more of the fields that only `bhosts` has.
pub fn is_bhosts(header: &[impl AsRef<str>]) -> bool {
    let has = |name| column_of(header, name).is_some();
    has("HOST_NAME") && has("MAX") && ["NJOBS", "RUN", "JL/U", "JL_U", "STATUS"].into_iter().any(has)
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
    for row in &bhosts.rows {
        let cell = |name| row.cells.get(column_of(&bhosts.header, name)?).filter(|cell| !["", "-"].contains(cell));
        let count = |name| {
            let not_a_count = |text| bhosts.place(row).error(format!("{name} is `{text}`, which is not a count"));
            cell(name).map(|text| text.parse::<u64>().map_err(|_| not_a_count(text))).transpose()
        };
        let slots = count("MAX")?;
        let used = count("NJOBS")?.or(count("RUN")?).unwrap_or(0);
        let status = match cell("STATUS").unwrap_or("ok") {
            // A full host is healthy, and its free slots say the rest.
            "closed_Full" => "ok",
            "closed" if slots.is_some_and(|slots| used >= slots) => "ok",
            "unreach" => "unavail",
            other => other,
        };
        let mut cells = StringRecord::from(vec![cell("HOST_NAME").unwrap_or_default(), status]);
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
