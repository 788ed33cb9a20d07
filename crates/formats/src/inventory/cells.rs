//! One cell's text as a value.

use model::{Kind, MAX_TEXT_BYTES, ResourceId, Units, Value, builtin};

use super::{Grid, Source};

/// How `export` writes a number that the configuration does not give a host.
pub const NOT_GIVEN: &str = "()";

/// Which of `.` and `,` a table uses for the decimal point. It decides only cells like `1,234` that can be either.
#[derive(Clone, Copy, PartialEq)]
pub enum DecimalMark {
    Point,
    Comma,
    Unclear,
}

impl DecimalMark {
    pub(super) fn of(grid: &Grid) -> Self {
        let Source::Delimited { separator } = grid.source else { return DecimalMark::Point };
        let marked = grid.rows.iter().flat_map(|row| &row.cells).filter(|cell| cell.contains([',', '.']));
        let evidence = marked.filter_map(|cell| match readings(cell) {
            [Some(_), None] => Some(DecimalMark::Point),
            [None, Some(_)] => Some(DecimalMark::Comma),
            _ => None,
        });
        // Semicolons are what spreadsheets write where the comma is the decimal mark.
        { evidence }.next().unwrap_or(if separator == b';' { DecimalMark::Unclear } else { DecimalMark::Point })
    }
}

pub fn is_unknown(cell: &str) -> bool {
    ["", "-", "N/A", "#N/A"].iter().any(|blank| blank.eq_ignore_ascii_case(cell))
}

pub fn is_number(cell: &str) -> bool {
    // `3E` is more likely a rack than three exabytes.
    cell == NOT_GIVEN || (readings(cell) != [None, None] && !cell.ends_with(['P', 'E', 'Z', 'p', 'e', 'z']))
}

/// As [`value`], with what is known of the built-in resources.
pub fn value_of(id: ResourceId, cell: &str, kind: Kind, mark: DecimalMark) -> Result<Value, String> {
    const STATUSES: [&str; 7] = ["ok", "busy", "unavail", "unreach", "closed", "lockU", "lockW"];
    match value(cell, kind, mark)? {
        Value::Number(share) if id == builtin::UT && share > 1.0 => {
            Err(format!("is more than 1: write {share}% for a percentage"))
        }
        Value::Number(_)
            if id.is_builtin() && Units::default().of(id).is_none() && !model::split_suffix(cell).1.is_empty() =>
        {
            Err("has a size suffix, and this is not a size".into())
        }
        Value::Text(status) if id == builtin::STATUS => {
            Ok(STATUSES.into_iter().find(|known| known.eq_ignore_ascii_case(&status)).unwrap_or(&status).into())
        }
        value => Ok(value),
    }
}

/// The value, or what is wrong with the cell.
pub fn value(cell: &str, kind: Kind, mark: DecimalMark) -> Result<Value, String> {
    match kind {
        _ if is_unknown(cell) => Ok(Value::Unknown),
        _ if cell.contains(char::REPLACEMENT_CHARACTER) => Err("is not valid UTF-8: save the file as UTF-8".into()),
        Kind::String => match cell.strip_prefix('\'').unwrap_or(cell) {
            text if text.len() > MAX_TEXT_BYTES => Err(format!("is longer than {MAX_TEXT_BYTES} bytes")),
            text => Ok(text.into()),
        },
        Kind::Boolean => match cell.to_ascii_lowercase().as_str() {
            "1" | "y" | "yes" | "true" | "dyn" => Ok(Value::Flag(true)),
            "0" | "n" | "no" | "false" => Ok(Value::Flag(false)),
            _ => Err("is not yes or no".into()),
        },
        Kind::Number if cell == NOT_GIVEN => Ok(Value::NotGiven),
        Kind::Number => match (readings(cell), mark) {
            ([Some(a), Some(b)], DecimalMark::Unclear) if a != b => {
                Err(format!("could be {a} or {b}: write it without a thousands separator"))
            }
            ([_, Some(number)], DecimalMark::Comma) | ([Some(number), _] | [None, Some(number)], _) => {
                Ok(number.into())
            }
            ([None, None], _) => Err("is not a number".into()),
        },
    }
}

/// The cell's number if a point is the decimal mark, and if a comma is. Sizes come out in MB.
fn readings(cell: &str) -> [Option<f64>; 2] {
    if let Ok(whole) = cell.parse::<i64>() {
        return [Some(whole as f64); 2];
    }
    let (digits, exponent, scale) = match (cell.strip_suffix('%'), model::split_suffix(cell)) {
        // Moving the point keeps 29% exactly 0.29, which a multiplication would not.
        (Some(digits), _) => (digits, "e-2", Some(1.0)),
        (None, (digits, "")) => (digits, "", Some(1.0)),
        (None, (digits, suffix)) => (digits, "", model::megabytes_in(suffix)),
    };
    [('.', ','), (',', '.')].map(|(decimal, thousands)| {
        let scale = scale?;
        let (whole, fraction) = digits
            .trim_end()
            .split_once(decimal)
            .map_or((digits.trim_end(), None), |(whole, rest)| (whole, Some(rest)));
        let mut groups = whole.split([thousands, ' ', '\u{a0}', '\u{202f}', '\'', '’']);
        let mut plain = model::Text::from(groups.next()?.replace('−', "-"));
        let may_group = (1..=3).contains(&plain.trim_start_matches(['-', '+']).len())
            && !plain.trim_start_matches('-').starts_with('0');
        for group in groups {
            (may_group && group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()))
                .then(|| plain.push_str(group))?;
        }
        plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]).chain([exponent]));
        Some(plain.parse::<f64>().ok()? * scale).filter(|number| number.is_finite())
    })
}

/// LSF's word for a kind of resource.
pub fn resource_kind(word: &str) -> Option<Kind> {
    let kinds = [("Boolean", Kind::Boolean), ("Numeric", Kind::Number), ("String", Kind::String)];
    kinds.into_iter().find(|(spelling, _)| spelling.eq_ignore_ascii_case(word)).map(|(_, kind)| kind)
}
