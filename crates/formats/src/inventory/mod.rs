//! A farm from CSV, TSV or the saved output of LSF's commands, and back to CSV.

mod bhosts;
pub(crate) mod cells;
mod columns;
mod delimited;
mod export;
mod join;
mod saved_output;

use csv::StringRecord;
pub use export::write_csv;
use model::{Host, MAX_HOSTS, ResourceId, Schema};

use crate::{Error, TextFile, text_file::Place};

/// The hosts in some files, and the resources that they use.
#[derive(Debug)]
pub struct Inventory {
    /// The declared resources, and then those that the files brought.
    pub schema: Schema,
    /// The hosts.
    pub hosts: Vec<Host>,
    /// The resources that had a column of their own.
    pub columns: Vec<ResourceId>,
    /// How many hosts are in some of the tables of hosts but not in all.
    pub partial_hosts: usize,
}

/// One table of hosts, still as text.
struct Grid {
    header_place: Place,
    header: Vec<String>,
    rows: Vec<Row>,
    source: Source,
}

struct Row {
    line: usize,
    cells: StringRecord,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Delimited { separator: u8 },
    Lshosts,
    Lsload,
    Bhosts,
}

impl Grid {
    fn place(&self, row: &Row) -> Place {
        Place { line: row.line, ..self.header_place.clone() }
    }
}

/// Joins the files by host name. A resource has the kind that `declared` or an `lsinfo` file gives it, or else the
/// one that its values suggest. `host_column` is the header of the hosts' names, in a file that has that column.
pub fn read(files: &[TextFile], declared: Schema, host_column: Option<&str>) -> Result<Inventory, Error> {
    let (mut schema, mut grids) = (declared, Vec::new());
    for file in files {
        match saved_output::read(file, &mut schema)? {
            Some(tables) => grids.extend(tables),
            None => {
                let grid = delimited::read(file)?;
                if bhosts::is_bhosts(&grid.header) {
                    grids.extend(bhosts::as_slots(&grid)?);
                } else {
                    grids.push(grid);
                }
            }
        }
    }
    if let Some((grid, row)) = grids.iter().find_map(|grid| Some((grid, grid.rows.get(MAX_HOSTS)?))) {
        return Err(grid.place(row).error(format!("a cluster has at most {MAX_HOSTS} hosts")));
    }
    let tables = columns::settle(grids, &mut schema, host_column)?;
    let (hosts, partial_hosts) = join::hosts(&tables, &mut schema)?;
    if let (true, Some(file)) = (hosts.is_empty(), files.last()) {
        return Err(file.error("there are no hosts to import"));
    }
    let mut columns: Vec<_> = tables.iter().flat_map(|table| &table.resources).map(|&(_, id)| id).collect();
    columns.sort_unstable();
    columns.dedup();
    Ok(Inventory { schema, hosts, columns, partial_hosts })
}
