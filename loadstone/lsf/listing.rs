//! Rows in LSF's three forms: fixed columns, the fields of `-o`, and `-json`.

use std::io::Write;

use anyhow::{Context, Result, bail};
use cli::Output;
use itertools::Itertools;
use model::{HostIndex, ResourceId, Snapshot};
use serde_json::json;

use super::cells::{self, Sizes};

/// The options that choose a form.
#[derive(clap::Args)]
pub struct Form {
    /// Do not cut names short
    #[arg(short = 'w')]
    pub is_wide: bool,
    /// Only these fields: "name[:[-]width] ... [delimiter='c']", or "*" for all
    #[arg(short = 'o', value_name = "FIELDS", conflicts_with_all = ["is_wide", "is_long"])]
    fields: Option<String>,
    /// Print one JSON document; also spelt -json
    #[arg(long = "json", conflicts_with_all = ["is_wide", "is_long"])]
    is_json: bool,
    /// Leave the header out; also spelt -noheader
    #[arg(long = "noheader")]
    has_no_header: bool,
}

type Cell<'a, Row> = Box<dyn Fn(&mut String, Row, Sizes) + 'a>;

/// One column.
pub struct Field<'a, Row = HostIndex> {
    heading: String,
    /// As in printf: a negative width keeps to the left.
    width: isize,
    is_cut: bool,
    cell: Cell<'a, Row>,
}

impl<'a, Row> Field<'a, Row> {
    pub fn new(heading: &str, width: isize, cell: impl Fn(&mut String, Row, Sizes) + 'a) -> Self {
        Field { heading: heading.into(), width, is_cut: false, cell: Box::new(cell) }
    }

    /// Cuts what is wider than the column, if `is_cut`.
    pub fn cut(self, is_cut: bool) -> Self {
        Field { is_cut, ..self }
    }
}

impl<'a> Field<'a> {
    pub fn resource(snapshot: &'a Snapshot, id: ResourceId, width: isize) -> Self {
        Field::new(&snapshot.schema()[id].name, width, move |text, host, sizes| {
            cells::write(text, id, &snapshot.value(host, id), sizes)
        })
    }

    pub fn host_name(snapshot: &'a Snapshot, width: isize) -> Self {
        Field::new("HOST_NAME", -width, |text, host, _| text.push_str(snapshot.name(host).as_str()))
    }
}

impl Form {
    /// Whether fields are chosen by name, or for a program, so that any may be asked for.
    pub fn is_custom(&self) -> bool {
        self.fields.is_some() || self.is_json
    }

    pub fn print<Row: Copy>(
        &self,
        command: &str,
        mut fields: Vec<Field<Row>>,
        rows: &[Row],
        out: &mut Output,
    ) -> Result<()> {
        let (mut delimiter, sizes) = (" ".to_string(), if self.is_custom() { Sizes::Exact } else { Sizes::Rounded });
        if let Some(wanted) = &self.fields {
            (fields, delimiter) = choose(fields, wanted)?;
        }
        if !self.is_json {
            return Ok(print_columns(&fields, &delimiter, !self.has_no_header, rows, sizes, out)?);
        }
        let record = |&row: &Row| {
            let pair = |field: &Field<Row>| {
                let mut text = String::new();
                (field.cell)(&mut text, row, sizes);
                (field.heading.clone(), if text == "-" { String::new() } else { text }.into())
            };
            fields.iter().map(pair).collect::<serde_json::Map<_, _>>()
        };
        let document =
            json!({"COMMAND": command, "HOSTS": rows.len(), "RECORDS": rows.iter().map(record).collect_vec()});
        Ok(writeln!(out.stream, "{document:#}")?)
    }
}

/// The fields that `-o` names, and its delimiter.
fn choose<'a, Row>(all: Vec<Field<'a, Row>>, wanted: &str) -> Result<(Vec<Field<'a, Row>>, String)> {
    let (names, delimiter) = wanted
        .split_once("delimiter=")
        .map_or((wanted, " "), |(names, rest)| (names, rest.trim().trim_matches(['\'', '"'])));
    let known = all.iter().map(|field| field.heading.clone()).collect_vec();
    let (mut unused, mut fields) =
        (all.into_iter().map(|field| Some(Field { width: 0, is_cut: false, ..field })).collect_vec(), Vec::new());
    for word in names.split_whitespace() {
        if ["*", "all"].contains(&word) {
            fields.extend(unused.iter_mut().filter_map(Option::take));
            continue;
        }
        let (name, width) = word.split_once(':').unwrap_or((word, ""));
        let Some(place) = known
            .iter()
            .position(|known| known == name)
            .or_else(|| known.iter().position(|known| known.eq_ignore_ascii_case(name)))
        else {
            bail!("<{name}> in the format string is not a valid field name; the fields are {}", known.join(" "));
        };
        // Unlike printf's, a dash here means "keep to the right".
        let width = if ["", "-"].contains(&width) {
            0
        } else {
            -isize::from(width.parse::<i16>().with_context(|| format!("the width of <{name}>"))?)
        };
        fields.push(Field {
            width,
            // A number that is cut is another number.
            is_cut: width != 0 && known[place] == "HOST_NAME",
            ..unused[place].take().with_context(|| format!("<{name}> is in the format string twice"))?
        });
    }
    if fields.is_empty() {
        bail!("the format string names no field");
    }
    Ok((fields, delimiter.into()))
}

pub fn print_columns<Row: Copy>(
    fields: &[Field<Row>],
    delimiter: &str,
    has_header: bool,
    rows: &[Row],
    sizes: Sizes,
    out: &mut Output,
) -> std::io::Result<()> {
    let (mut line, mut cell) = (Vec::new(), String::new());
    for row in has_header.then_some(None).into_iter().chain(rows.iter().map(Some)) {
        line.clear();
        for (index, field) in fields.iter().enumerate() {
            cell.clear();
            match row {
                None => cell.push_str(&field.heading),
                Some(&row) => (field.cell)(&mut cell, row, sizes),
            }
            let width = field.width.unsigned_abs();
            if field.is_cut {
                cell.truncate(cell.floor_char_boundary(width));
            }
            line.extend_from_slice(if index > 0 { delimiter.as_bytes() } else { b"" });
            let end = line.len() + width.max(cell.len());
            if field.width > 0 {
                line.resize(end - cell.len(), b' ');
            }
            line.extend_from_slice(cell.as_bytes());
            line.resize(end, b' ');
        }
        out.stream.write_all(line.trim_ascii_end())?;
        out.stream.write_all(b"\n")?;
    }
    Ok(())
}
