//! What each column means, and the kind of each resource that nothing declares.

use indexmap::IndexMap;
use itertools::Itertools;
use model::{Better, Kind, Resource, ResourceId, Schema, builtin};

use super::{
    Grid, Source,
    cells::{self, DecimalMark},
};
use crate::Error;

/// A grid whose header is understood.
pub struct Table {
    pub grid: Grid,
    pub host: usize,
    /// The column that lists Booleans.
    pub booleans: Option<usize>,
    pub resources: Vec<(usize, ResourceId)>,
    pub mark: DecimalMark,
}

/// A column whose resource is not in the schema yet.
struct Undeclared {
    table: usize,
    column: usize,
    traits: Traits,
}

/// What stands in such a column.
#[derive(Clone, Copy, Default)]
struct Contents {
    numbers: usize,
    words: usize,
    /// The row of the first.
    first_word: Option<usize>,
}

/// What a header such as `temp:increasing:dynamic` says of its resource.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Traits {
    pub kind: Option<Kind>,
    pub increasing: bool,
    pub dynamic: bool,
}

const KINDS: [(&str, Kind); 3] = [("number", Kind::Number), ("string", Kind::String), ("boolean", Kind::Boolean)];

impl Traits {
    fn split(header: &str) -> (&str, Traits) {
        let (mut name, mut traits) = (header, Traits::default());
        while let Some((before, word)) = name.rsplit_once(':') {
            match (word, KINDS.iter().find(|(spelling, _)| *spelling == word)) {
                (_, Some(&(_, kind))) => traits.kind = Some(kind),
                ("increasing", _) => traits.increasing = true,
                ("dynamic", _) => traits.dynamic = true,
                _ => break,
            }
            name = before;
        }
        (name, traits)
    }

    pub fn header(self, name: &str) -> String {
        let kind = KINDS.iter().find(|(_, kind)| Some(*kind) == self.kind).map(|(spelling, _)| *spelling);
        [Some(name), kind, self.increasing.then_some("increasing"), self.dynamic.then_some("dynamic")]
            .into_iter()
            .flatten()
            .join(":")
    }
}

/// A header as a resource name: `GPU count` is `GPU_count`.
fn as_name(header: &str) -> String {
    header.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).join("_")
}

pub fn is_host_header(header: &str) -> bool {
    header.len() < 16
        && ["host", "hostname", "host_name", "hname"].contains(&as_name(header).to_ascii_lowercase().as_str())
}

/// What to do where the column that was taken for the hosts' names is not theirs.
pub const NAME_THE_HOST_COLUMN: &str = "name the column of host names with --host-column";

pub fn settle(grids: Vec<Grid>, schema: &mut Schema, host_column: Option<&str>) -> Result<Vec<Table>, Error> {
    let named_in = |grid: &Grid| {
        let wanted = host_column?.trim();
        grid.header.iter().position(|header| header.eq_ignore_ascii_case(wanted))
    };
    if let Some((wanted, first)) = host_column.zip(grids.first())
        && grids.iter().all(|grid| named_in(grid).is_none())
    {
        return Err(first.header_place.error(format!("there is no column `{wanted}`, which --host-column names")));
    }
    let (mut tables, mut undeclared) = (Vec::new(), IndexMap::<String, Vec<Undeclared>>::new());
    for grid in grids {
        let host =
            named_in(&grid).or_else(|| grid.header.iter().position(|header| is_host_header(header))).unwrap_or(0);
        let is_a_number =
            |header: &String| schema.find(&header.to_lowercase()).is_some_and(|id| schema[id].kind == Kind::Number);
        if let Some(header) = grid.header.get(host).filter(|header| is_a_number(header)) {
            return Err(grid.header_place.error(format!(
                "`{header}` is a resource, so call the column of names `host`, or {NAME_THE_HOST_COLUMN}"
            )));
        }
        let booleans = grid.header.iter().position(|header| header.eq_ignore_ascii_case("resources"));
        let mut table = Table { mark: DecimalMark::of(&grid), host, booleans, resources: Vec::new(), grid };
        let mut seen = ahash::AHashSet::new();
        for (column, header) in
            table.grid.header.iter().enumerate().filter(|(column, _)| *column != host && Some(*column) != booleans)
        {
            let fault = |message: String| table.grid.header_place.error(format!("column {}: {message}", column + 1));
            let (name, traits) = Traits::split(header);
            let name = as_name(name);
            // An unnamed first column is a spreadsheet's or a data frame's row numbers.
            if name.is_empty() && (column == 0 || is_blank(&table.grid, column)) {
                continue;
            }
            if let Some(letter) = name.chars().find(|letter| !letter.is_ascii()) {
                return Err(fault(format!(
                    "`{header}` cannot name a resource, since `{letter}` is not one of the letters A to Z: rename it"
                )));
            }
            if !Schema::is_name(&name) {
                return Err(fault(format!(
                    "`{header}` cannot name a resource, which takes up to 128 letters, digits and `_`; does the file have a header?"
                )));
            }
            if name.eq_ignore_ascii_case("cpu") {
                return Err(fault(format!(
                    "`{header}` is LSF's other name for the run queue: call it `ncpus` or `r1m`"
                )));
            }
            let known = if traits == Traits::default() {
                find_in_any_case(schema, &name, &table.grid.header)
            } else {
                schema.find(&name)
            };
            if known == Some(builtin::HNAME)
                || !seen.insert(known.map_or(name.clone(), |id| schema[id].name.to_string()))
            {
                return Err(fault(format!("`{header}` repeats an earlier column")));
            }
            match known {
                Some(id) => table.resources.push((column, id)),
                None => undeclared.entry(name).or_default().push(Undeclared { table: tables.len(), column, traits }),
            }
        }
        tables.push(table);
    }
    let mut contents = tables.iter().map(|table| vec![None; table.grid.header.len()]).collect_vec();
    undeclared.values().flatten().for_each(|column| contents[column.table][column.column] = Some(Contents::default()));
    tables.iter().zip(&mut contents).for_each(|(table, contents)| survey(&table.grid, contents));
    for (name, columns) in undeclared {
        let id = schema
            .add(infer(&name, &columns, &tables, &contents)?)
            .map_err(|error| tables[columns[0].table].grid.header_place.error(error))?;
        columns.iter().for_each(|column| tables[column.table].resources.push((column.column, id)));
    }
    // `lsinfo` does not say which resources are load, but `lsload` shows them.
    for (_, id) in tables.iter().filter(|table| table.grid.source == Source::Lsload).flat_map(|table| &table.resources)
    {
        schema.site_resource_mut(*id).into_iter().for_each(|resource| resource.dynamic = true);
    }
    Ok(tables)
}

/// `MEM` is `mem`, unless `mem` has a column of its own.
fn find_in_any_case(schema: &Schema, name: &str, header: &[String]) -> Option<ResourceId> {
    let alike = || schema.iter().find(|(_, resource)| resource.name.eq_ignore_ascii_case(name)).map(|(id, _)| id);
    let is_free = |id: &ResourceId| !header.iter().any(|other| schema[*id].name == other);
    schema.find(name).or_else(|| schema.find(&name.to_ascii_lowercase()).or_else(alike).filter(is_free))
}

fn is_blank(grid: &Grid, column: usize) -> bool {
    grid.rows.iter().all(|row| row.cells.get(column).is_none_or(cells::is_unknown))
}

/// Counts what is in the columns that are asked about. It goes row by row, since that is how the cells lie in memory.
fn survey(grid: &Grid, columns: &mut [Option<Contents>]) {
    for (place, row) in grid.rows.iter().enumerate() {
        for (cell, contents) in row.cells.iter().zip(&mut *columns) {
            match contents {
                Some(_) if cells::is_unknown(cell) => {}
                Some(contents) if cells::is_number(cell) => contents.numbers += 1,
                Some(Contents { words, first_word, .. }) => {
                    (*words, *first_word) = (*words + 1, first_word.or(Some(place)))
                }
                None => {}
            }
        }
    }
}

fn infer(
    name: &str,
    columns: &[Undeclared],
    tables: &[Table],
    contents: &[Vec<Option<Contents>>],
) -> Result<Resource, Error> {
    let (mut numbers, mut words, mut first_word) = (0, 0, None);
    for &Undeclared { table, column, .. } in columns {
        let (grid, found) = (&tables[table].grid, contents[table][column].unwrap_or_default());
        (numbers, words) = (numbers + found.numbers, words + found.words);
        first_word = first_word.or(found.first_word.map(|row| (grid, &grid.rows[row], &grid.rows[row].cells[column])));
    }
    let kind = match (columns.iter().find_map(|column| column.traits.kind), first_word) {
        (Some(kind), _) => kind,
        (None, Some((grid, row, cell))) if numbers > words => {
            let way_out = format!("correct it, or head the column `{name}:string`");
            return Err(grid
                .place(row)
                .error(format!("`{name}` is `{cell:.80}` here but a number in {numbers} other rows: {way_out}")));
        }
        (None, Some(_)) => Kind::String,
        (None, None) => Kind::Number,
    };
    let mut resource =
        Resource { dynamic: columns.iter().any(|column| column.traits.dynamic), ..Resource::new(name, kind) };
    if columns.iter().any(|column| column.traits.increasing) {
        resource.better = Better::Less;
    }
    Ok(resource)
}
