//! CSV and its relatives: finding the separator and the header.

use csv::{ReaderBuilder, StringRecord};

use super::{Grid, Row, Source, columns::is_host_header};
use crate::{Error, TextFile};

const SEPARATORS: [u8; 4] = [b',', b'\t', b';', b'|'];
/// The rows that are looked at to find the header.
const SAMPLE_ROWS: usize = 40;

pub fn read(file: &TextFile) -> Result<Grid, Error> {
    let readings = SEPARATORS.into_iter().rev().map(|separator| {
        let sample: Vec<_> = rows(file, separator).take(SAMPLE_ROWS).collect();
        let start = header_row(&sample);
        let names = sample.get(start).map(|header| &header.cells);
        let (has_host, width) = names.map_or((false, 0), |names| (names.iter().any(is_host_header), names.len()));
        let agreeing = sample.iter().filter(|row| width > 1 && row.cells.len() == width).count();
        ((has_host, agreeing, width), separator, start)
    });
    let (_, separator, start) = readings.max_by_key(|(fit, ..)| *fit).unwrap_or_default();

    let mut rows = rows(file, separator).skip(start);
    let header = rows.next().ok_or_else(|| file.error("the file is empty"))?;
    let (names, width) = (header.cells.iter().map(String::from).collect(), header.cells.len());
    let source = Source::Delimited { separator };
    let mut grid = Grid { header_place: file.place(header.line), header: names, rows: Vec::new(), source };
    // Files that were joined end to end repeat their header.
    for row in rows.filter(|row| row.cells != header.cells) {
        if row.cells.iter().skip(width).any(|cell| !cell.is_empty()) {
            let message =
                format!("this row has {} cells, and the header on line {} has {width}", row.cells.len(), header.line);
            return Err(grid.place(&row).error(message));
        }
        if row.cells.iter().any(|cell| cell.contains('\n')) && !file.text.matches('"').count().is_multiple_of(2) {
            return Err(grid.place(&row).error("a quote that opens in this row is never closed"));
        }
        grid.rows.push(row);
    }
    let is_total = |row: &&Row| {
        ["total", "totals", "sum", "grand total"].iter().any(|word| word.eq_ignore_ascii_case(&row.cells[0]))
    };
    if let Some(row) = grid
        .rows
        .last()
        .filter(|row| row.cells.len() < width && grid.rows[0].cells.len() == width && !file.text.ends_with('\n'))
    {
        return Err(grid.place(row).error("the file ends in the middle of this row: was it cut off?"));
    }
    match grid.rows.last().filter(is_total) {
        Some(row) => Err(grid.place(row).error("this looks like a row of totals, not a host: delete it")),
        None => Ok(grid),
    }
}

/// The rows that are neither empty nor comments, with their cells trimmed.
fn rows(file: &TextFile, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader =
        ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(file.text.as_bytes());
    let mut raw = StringRecord::new();
    let records = std::iter::from_fn(move || {
        // Text is valid UTF-8 and rows may be ragged, so reading cannot fail.
        reader.read_record(&mut raw).ok()?.then_some(())?;
        let position = raw.position()?;
        let blank_lines = file.text[position.byte() as usize..].bytes().take_while(|&byte| byte == b'\n').count();
        let mut cells = StringRecord::with_capacity(raw.as_slice().len(), raw.len());
        cells.extend(raw.iter().map(trimmed));
        Some(Row { line: position.line() as usize + blank_lines, cells })
    });
    let is_comment = |first: &str| {
        first.starts_with("sep=")
            || first.starts_with("```")
            || first.strip_prefix('#').is_some_and(|rest| !rest.is_empty() && !is_host_header(rest))
    };
    records.filter(move |row| filled(row) > 0 && !is_comment(&row.cells[0]))
}

/// A blank after the separator hides a cell's quotes from the CSV reader.
fn trimmed(cell: &str) -> &str {
    let inner = cell.strip_prefix(' ').and_then(|rest| rest.trim().strip_prefix('"')?.strip_suffix('"'));
    inner.unwrap_or(cell).trim()
}

fn filled(row: &Row) -> usize {
    row.cells.iter().filter(|cell| !cell.is_empty()).count()
}

/// The header is the row that names the host column, if only narrower rows such as a title stand above it.
/// Otherwise it is the first row that is as wide as most.
fn header_row(sample: &[Row]) -> usize {
    let mut widths: Vec<_> = sample.iter().map(filled).collect();
    let names_hosts = |index: usize| {
        sample[index].cells.iter().any(is_host_header)
            && widths[..index].iter().all(|&above| above < widths[index].max(2))
    };
    let named = (0..sample.len()).filter(|&index| names_hosts(index)).min_by_key(|&index| widths[index] == 1);
    widths.sort_unstable();
    named.or_else(|| sample.iter().position(|row| filled(row) >= widths[widths.len() / 2])).unwrap_or(0)
}
