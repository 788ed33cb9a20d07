//! Rows in LSF's three forms: fixed columns, the fields of `-o`, and `-json`.

mod field;
mod printer;

use anyhow::{Context, Result, bail};
use cli::Output;
use itertools::Itertools;

pub use self::{field::Field, printer::Printer};
use super::cells::Sizes;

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
    /// Whether the fields are those of a setting, and not of `-o`.
    #[arg(skip)]
    pub has_default_fields: bool,
}

impl Form {
    /// Takes these fields, unless `-o` or `-w` was given.
    pub fn default_to(&mut self, fields: String) {
        if self.fields.is_none() && !self.is_wide {
            self.fields = Some(fields);
            self.has_default_fields = true;
        }
    }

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
        Ok(Printer::plain(fields, sizes)
            .with_header(!self.has_no_header)
            .in_form(delimiter, self.is_json.then_some(names)))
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
