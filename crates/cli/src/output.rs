use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, BufWriter, Stdout, Write},
};

use model::Value;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// Whether a character would drive a terminal, hide, or turn the text around it about.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// Text that a terminal shows for what it is.
pub fn printable(text: &str) -> Cow<'_, str> {
    match !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.contains(is_unprintable) {
        true => {
            text.chars().map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.into() }).collect()
        }
        false => text.into(),
    }
}

/// `1 host` or `2 hosts`.
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A value as JSON: unknown is null, and a whole number has no fraction.
pub struct JsonValue(pub Value);

impl Serialize for JsonValue {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Value::Unknown | Value::NotGiven => serializer.serialize_none(),
            Value::Number(number) if number.fract() == 0.0 && number.abs() < 1e18 => {
                serializer.serialize_i64(*number as i64)
            }
            Value::Number(number) => serializer.serialize_f64(*number),
            Value::Text(text) => serializer.serialize_str(text),
            flag => serializer.serialize_bool(flag.is_defined()),
        }
    }
}

/// Named values as a JSON object.
pub struct JsonObject<'a>(pub Vec<(&'a str, Value)>);

impl Serialize for JsonObject<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, JsonValue(value.clone()))))
    }
}

/// Standard output, for people or as JSON Lines.
pub struct Output {
    /// Whether `--json` was given.
    pub is_json: bool,
    /// The stream, which must be flushed to learn of a failure.
    pub stream: BufWriter<Stdout>,
}

impl Output {
    /// Runs a command that prints, and flushes what it printed even if it fails.
    pub fn with(is_json: bool, command: impl FnOnce(&mut Output) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let mut output = Output { is_json, stream: BufWriter::with_capacity(1 << 16, io::stdout()) };
        let outcome = command(&mut output);
        output.stream.flush()?;
        outcome
    }

    /// One line of JSON.
    pub fn json(&mut self, record: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.stream, record)?;
        self.stream.write_all(b"\n")
    }

    /// One line of text.
    pub fn line(&mut self, text: impl Display) -> io::Result<()> {
        writeln!(self.stream, "{}", printable(&text.to_string()))
    }

    /// `record` under `--json`, and otherwise `text`.
    pub fn either(&mut self, record: &impl Serialize, text: impl Display) -> io::Result<()> {
        if self.is_json { self.json(record) } else { self.line(text) }
    }

    /// `record` at once under `--json`, and otherwise a row of `table`, which [`Output::table`] prints.
    pub fn record<const N: usize>(
        &mut self,
        table: &mut Table,
        record: &impl Serialize,
        row: [&dyn Display; N],
    ) -> io::Result<()> {
        if self.is_json {
            return self.json(record);
        }
        table.row(row);
        Ok(())
    }

    /// Prints a table, unless the output is JSON.
    pub fn table(&mut self, table: &Table) -> io::Result<()> {
        if self.is_json { Ok(()) } else { table.write(&mut self.stream) }
    }
}

/// The side of its column that a cell keeps to.
#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    /// For text.
    Left,
    /// For numbers.
    Right,
}

/// Rows that print in aligned columns.
pub struct Table {
    columns: Vec<(Align, usize)>,
    /// Every cell's text, one after another, and where each ends.
    text: String,
    ends: Vec<usize>,
}

impl Table {
    /// A cell wider than this does not widen its column.
    const WIDEST: usize = 80;

    /// A table with these headings.
    pub fn new(headings: impl IntoIterator<Item = (impl Display, Align)>) -> Self {
        let (headings, columns): (Vec<_>, Vec<_>) =
            headings.into_iter().map(|(heading, align)| (heading, (align, 0))).unzip();
        let mut table = Table { columns, text: String::new(), ends: Vec::new() };
        table.row(headings);
        table
    }

    /// Adds a row, which must have a cell for each column.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Display>) {
        use std::fmt::Write;
        for ((_, width), cell) in self.columns.iter_mut().zip(cells) {
            let start = self.text.len();
            write!(self.text, "{cell}").expect("a string takes any text");
            if let Cow::Owned(escaped) = printable(&self.text[start..]) {
                self.text.replace_range(start.., &escaped);
            }
            *width = Some(self.text[start..].width())
                .filter(|&wide| wide <= Self::WIDEST)
                .map_or(*width, |wide| wide.max(*width));
            self.ends.push(self.text.len());
        }
    }

    /// Prints the table.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (mut start, mut line) = (0, String::new());
        for ends in self.ends.chunks(self.columns.len().max(1)) {
            line.clear();
            for (&(align, width), &end) in self.columns.iter().zip(ends) {
                let cell = &self.text[std::mem::replace(&mut start, end)..end];
                let padding = width.saturating_sub(cell.width());
                let before = if align == Align::Right { padding } else { 0 };
                line.extend(std::iter::repeat_n(' ', before));
                line.push_str(cell);
                line.extend(std::iter::repeat_n(' ', padding - before + 2));
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
