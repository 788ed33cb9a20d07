//! Rows in LSF's three forms: fixed columns, the fields of `-o`, and `-json`.

use std::{
    fmt::{Display, Write as _},
    io::{self, Write},
    rc::Rc,
};

use anyhow::{Context, Result, bail};
use cli::Output;
use itertools::Itertools;
use model::{HostIndex, ResourceId, Snapshot};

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
    pub is_json: bool,
    /// Leave the header out; also spelt -noheader
    #[arg(long = "noheader")]
    has_no_header: bool,
}

type Cell<'a, Row> = Rc<dyn Fn(&mut String, &Row, Sizes) + 'a>;

/// One column.
#[derive(Clone)]
pub struct Field<'a, Row = HostIndex> {
    heading: String,
    /// As in printf: a negative width keeps to the left.
    width: isize,
    is_cut: bool,
    cell: Cell<'a, Row>,
}

impl<'a, Row> Field<'a, Row> {
    pub fn new(heading: &str, width: isize, cell: impl Fn(&mut String, Row, Sizes) + 'a) -> Self
    where
        Row: Copy,
    {
        Field {
            heading: heading.into(),
            width,
            is_cut: false,
            cell: Rc::new(move |text, row, sizes| cell(text, *row, sizes)),
        }
    }

    /// A column of values that may be missing.
    pub fn text<T: Display>(heading: &str, width: isize, of: impl Fn(&Row) -> Option<T> + 'a) -> Self {
        let cell =
            move |text: &mut String, row: &Row, _| of(row).into_iter().for_each(|value| _ = write!(text, "{value}"));
        Field { heading: heading.into(), width, is_cut: false, cell: Rc::new(cell) }
    }

    /// A column of text that is in the row.
    pub fn borrowed(heading: &str, width: isize, of: impl Fn(&Row) -> &str + 'a) -> Self {
        Field {
            heading: heading.into(),
            width,
            is_cut: false,
            cell: Rc::new(move |text, row, _| text.push_str(of(row))),
        }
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

    /// Whether fields are chosen by name.
    pub fn has_fields(&self) -> bool {
        self.fields.is_some()
    }

    /// Whether it is `-json` with just this `-o`.
    pub fn is_json_of(&self, fields: &str) -> bool {
        self.is_json && self.fields.as_deref() == Some(fields)
    }

    /// `names` are the command's and that of what it counts, for `-json`.
    pub fn printer<'a, Row>(&self, names: [&'static str; 2], fields: Vec<Field<'a, Row>>) -> Result<Printer<'a, Row>> {
        let (fields, delimiter) = match &self.fields {
            Some(wanted) => choose(fields, wanted)?,
            None => (fields, " ".into()),
        };
        let sizes = if self.is_custom() { Sizes::Exact } else { Sizes::Rounded };
        Ok(Printer {
            delimiter,
            has_header: !self.has_no_header,
            json: self.is_json.then_some(names),
            ..Printer::plain(fields, sizes)
        })
    }

    pub fn print<Row>(
        &self,
        names: [&'static str; 2],
        fields: Vec<Field<Row>>,
        rows: &[Row],
        out: &mut Output,
    ) -> Result<()> {
        Ok(self.printer(names, fields)?.print(rows, out)?)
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
        let Some(place) = known.iter().position(|known| known == name).or_else(|| {
            known.iter().position(|known| known.replace('/', "_").eq_ignore_ascii_case(&name.replace('/', "_")))
        }) else {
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
            is_cut: width != 0 && known[place].ends_with("_NAME"),
            ..unused[place].take().with_context(|| format!("<{name}> is in the format string twice"))?
        });
    }
    if fields.is_empty() {
        bail!("the format string names no field");
    }
    Ok((fields, delimiter.into()))
}

/// Prints rows as they come. The header goes before the first.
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
