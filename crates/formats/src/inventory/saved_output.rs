//! The saved output of `lsinfo`, `lshosts`, `lsload` and `bhosts`. One file may hold several, and a shell's prompts.

use csv::StringRecord;
use model::{Better, Kind, Resource, Schema};

use super::{Grid, Row, Source, bhosts};
use crate::{Error, TextFile, text_file::Place};

enum Table {
    Hosts(Source),
    Resources,
    /// The types and models at the end of `lsinfo`.
    Skipped,
}

/// The file's tables of hosts, with any `lsinfo` added to `schema`; nothing if it is not LSF's output.
pub fn read(file: &TextFile, schema: &mut Schema) -> Result<Option<Vec<Grid>>, Error> {
    let mut lines = file.content_lines().peekable();
    let Some(first) = file.content_lines().take(20).position(|(_, line)| heading(line).is_some()) else {
        let is_other_form =
            |line: &str| ["HOST_NAME:", "HOST  ", "RESOURCE   "].iter().any(|start| line.starts_with(start));
        return match file.content_lines().take(20).find(|(_, line)| is_other_form(line)) {
            Some((line, _)) => {
                Err(file.place(line).error("this is a -s form, or lshosts -l or bhosts -l: save the -w form"))
            }
            None => Ok(None),
        };
    };
    lines.by_ref().take(first).for_each(drop);
    let mut grids = Vec::new();
    while let Some((line, header)) = lines.next() {
        let body = std::iter::from_fn(|| lines.next_if(|(_, line)| heading(line).is_none()));
        let body = body.filter(|(_, line)| !is_prompt(line)).map(|(line, text)| (file.place(line), text));
        match heading(header) {
            Some(Table::Hosts(source)) => grids.extend(hosts(source, file.place(line), header, body)?),
            Some(Table::Resources) => resources(body, schema)?,
            _ => body.for_each(drop),
        }
    }
    Ok(Some(grids))
}

fn heading(line: &str) -> Option<Table> {
    let mut words = line.split_whitespace();
    let first = words.next().filter(|first| {
        first.len() >= 9 && first[first.floor_char_boundary(first.len() - 5)..].eq_ignore_ascii_case("_NAME")
    })?;
    let rest: Vec<_> = words.map(str::to_ascii_lowercase).collect();
    let rest: Vec<_> = rest.iter().map(String::as_str).collect();
    // With tabs between all its cells it is TSV, where a cell can be empty.
    let is_tsv = line.contains('\t') && !line.contains(' ') && !rest.contains(&"njobs");
    match (first.to_ascii_uppercase().as_str(), &rest[..]) {
        ("RESOURCE_NAME", ["type", "order", ..]) => Some(Table::Resources),
        ("TYPE_NAME", []) | ("MODEL_NAME", ["cpu_factor", ..]) => Some(Table::Skipped),
        _ if is_tsv => None,
        ("HOST_NAME", _) if bhosts::is_bhosts(&Vec::from_iter(line.split_whitespace())) => {
            Some(Table::Hosts(Source::Bhosts))
        }
        ("HOST_NAME", ["status", ..]) => Some(Table::Hosts(Source::Lsload)),
        ("HOST_NAME", ["type", "model", ..]) => Some(Table::Hosts(Source::Lshosts)),
        _ => None,
    }
}

fn is_prompt(line: &str) -> bool {
    line.split_whitespace().take(3).any(|word| word.ends_with(['$', '#', '>']) || ["%", "```"].contains(&word))
}

fn resources<'a>(rows: impl Iterator<Item = (Place, &'a str)>, schema: &mut Schema) -> Result<(), Error> {
    let mut seen = ahash::AHashSet::new();
    for (place, text) in rows {
        let mut words = text.split_whitespace();
        let (name, kind, order) = (words.next().unwrap_or_default(), words.next(), words.next());
        let kind = kind
            .and_then(super::cells::resource_kind)
            .ok_or_else(|| place.error("expected a name, then Numeric, Boolean or String"))?;
        if !seen.insert(name) {
            return Err(
                place.error(format!("`{name}` is listed twice: LSF cuts long names short, so save `lsinfo -w`"))
            );
        }
        if schema.find(name).is_none() {
            let mut resource =
                Resource { description: words.collect::<Vec<_>>().join(" ").into(), ..Resource::new(name, kind) };
            if kind == Kind::Number && order.is_some_and(|order| order.eq_ignore_ascii_case("inc")) {
                resource.better = Better::Less;
            }
            schema.add(resource).map_err(|error| place.error(error))?;
        }
    }
    Ok(())
}

fn hosts<'a>(
    source: Source,
    header_place: Place,
    header: &str,
    rows: impl Iterator<Item = (Place, &'a str)>,
) -> Result<Vec<Grid>, Error> {
    let mut header: Vec<_> = header.split_whitespace().map(String::from).collect();
    let list_at = header.iter().position(|name| name.eq_ignore_ascii_case("resources"));
    header.truncate(list_at.map_or(header.len(), |at| at + 1));
    let mut grid = Grid { header_place, header, rows: Vec::new(), source };
    for (place, text) in rows {
        let (plain, list) = text
            .split_once('(')
            .filter(|_| list_at.is_some())
            .map_or((text, None), |(plain, rest)| (plain, Some(rest)));
        // A star marks a value beyond its threshold, and can stand where the blank before it should be.
        let mut cells: StringRecord =
            plain.split(|c: char| c.is_whitespace() || c == '*').filter(|cell| !cell.is_empty()).collect();
        if let Some(list) = list {
            cells.push_field(list.split_once(')').ok_or_else(|| place.error("the list of resources is cut off"))?.0);
        }
        let has_no_load = source == Source::Lsload && cells.len() == 2;
        if cells.len() != grid.header.len() && !has_no_load {
            return Err(place.error(format!(
                "this row has {} values, and its header {}",
                cells.len(),
                grid.header.len()
            )));
        }
        grid.rows.push(Row { line: place.line, cells });
    }
    if source == Source::Bhosts { bhosts::as_slots(&grid) } else { Ok(vec![grid]) }
}
