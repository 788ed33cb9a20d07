//! Prints rows as they come. The header goes before the first.

use std::io::{self, Write};

use cli::Output;

use super::Field;
use crate::lsf::cells::Sizes;

pub struct Printer<'a, Row> {
    fields: Vec<Field<'a, Row>>,
    delimiter: String,
    has_header: bool,
    json: Option<[&'static str; 2]>,
    sizes: Sizes,
    count: usize,
    line: Vec<u8>,
    cell: String,
}

impl<'a, Row> Printer<'a, Row> {
    pub fn plain(fields: Vec<Field<'a, Row>>, sizes: Sizes) -> Self {
        Printer {
            fields,
            delimiter: " ".into(),
            has_header: true,
            json: None,
            sizes,
            count: 0,
            line: Vec::new(),
            cell: String::new(),
        }
    }

    pub(super) fn in_form(self, delimiter: String, json: Option<[&'static str; 2]>) -> Self {
        Printer { delimiter, json, ..self }
    }

    pub fn with_header(self, has_header: bool) -> Self {
        Printer { has_header, ..self }
    }

    pub fn shows(&self, heading: &str) -> bool {
        self.fields.iter().any(|field| field.heading == heading)
    }

    pub fn print(mut self, rows: &[Row], out: &mut Output) -> io::Result<()> {
        rows.iter().try_for_each(|row| self.row(row, out))?;
        self.finish(out)
    }

    pub fn row(&mut self, row: &Row, out: &mut Output) -> io::Result<()> {
        if self.json.is_none() {
            return self.header(out).and_then(|()| self.columns(Some(row), out));
        }
        let pair = |field: &Field<Row>| {
            let mut text = String::new();
            (field.cell)(&mut text, row, self.sizes);
            (field.heading.clone(), if text == "-" { String::new() } else { text }.into())
        };
        self.record(&self.fields.iter().map(pair).collect::<serde_json::Map<_, _>>().into(), out)
    }

    /// Adds to the `RECORDS` of `-json`.
    pub fn record(&mut self, record: &serde_json::Value, out: &mut Output) -> io::Result<()> {
        self.header(out)?;
        self.count += 1;
        write!(out.stream, "{}\n    {record}", if self.count > 1 { "," } else { "" })
    }

    pub fn finish(mut self, out: &mut Output) -> io::Result<()> {
        self.header(out)?;
        self.json
            .iter()
            .try_for_each(|[_, counted]| writeln!(out.stream, "\n  ],\n  \"{counted}\": {}\n}}", self.count))
    }

    fn header(&mut self, out: &mut Output) -> io::Result<()> {
        match self.json {
            Some([command, _]) if self.count == 0 => {
                write!(out.stream, "{{\n  \"COMMAND\": \"{command}\",\n  \"RECORDS\": [")
            }
            None if std::mem::take(&mut self.has_header) => self.columns(None, out),
            _ => Ok(()),
        }
    }

    fn columns(&mut self, row: Option<&Row>, out: &mut Output) -> io::Result<()> {
        let Printer { line, cell, .. } = self;
        line.clear();
        for (index, field) in self.fields.iter().enumerate() {
            cell.clear();
            match row {
                None => cell.push_str(&field.heading),
                Some(row) => (field.cell)(cell, row, self.sizes),
            }
            let (width, shown) = (field.width.unsigned_abs(), cli::printable(cell));
            let shown = if shown.is_empty() && !field.heading.is_empty() { "-" } else { &shown };
            let shown = if field.is_cut { &shown[..shown.floor_char_boundary(width)] } else { shown };
            line.extend_from_slice(if index > 0 { self.delimiter.as_bytes() } else { b"" });
            let end = line.len() + width.max(shown.len());
            if field.width > 0 {
                line.resize(end - shown.len(), b' ');
            }
            line.extend_from_slice(shown.as_bytes());
            line.resize(end, b' ');
        }
        out.stream.write_all(line.trim_ascii_end())?;
        out.stream.write_all(b"\n")
    }
}
