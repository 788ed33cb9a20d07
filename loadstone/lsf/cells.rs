//! Values as LSF prints them. A cell is never empty and holds no blank, so that every row has the same columns.

use std::fmt::Write;

use model::{ResourceId, Units, Value, builtin::*};

/// How much room a cell may take.
#[derive(Clone, Copy, PartialEq)]
pub enum Sizes {
    /// `603M`, `23.1G`.
    Rounded,
    /// Always in `M`, for programs.
    Exact,
}

/// Writes `number` with no more than one decimal. Going through integers is many times faster than `{:.1}`.
fn fixed(text: &mut String, number: f64, has_decimal: bool) {
    let tenths = if has_decimal { (number * 10.0).round() } else { number.round() * 10.0 };
    if !(0.0..1e15).contains(&tenths) {
        return text.push_str(&format!("{number:.*}", usize::from(has_decimal)));
    }
    text.push_str(itoa::Buffer::new().format(tenths as u64 / 10));
    if has_decimal {
        text.extend(['.', char::from(b'0' + (tenths as u64 % 10) as u8)]);
    }
}

fn size(text: &mut String, megabytes: f64, sizes: Sizes) {
    let (scaled, unit) = match megabytes {
        _ if sizes == Sizes::Exact || megabytes < 9999.5 => (megabytes, 'M'),
        _ if megabytes < 9999.5 * 1024.0 => (megabytes / 1024.0, 'G'),
        _ => (megabytes / 1024.0 / 1024.0, 'T'),
    };
    fixed(text, scaled, unit != 'M' && scaled < 99.95);
    text.push(unit);
}

pub fn write(text: &mut String, resource: ResourceId, value: &Value, sizes: Sizes) {
    match (value, resource) {
        (Value::Number(number), _) if Units::default().of(resource).is_some() => size(text, *number, sizes),
        (Value::Number(number), UT) => {
            fixed(text, number * 100.0, false);
            text.push('%');
        }
        (Value::Number(number), R15S | R1M | R15M | PG | CPUF) => fixed(text, *number, true),
        (Value::Number(number), _) if resource.is_builtin() => fixed(text, *number, false),
        // A site's value may be a small fraction, which one decimal would hide.
        (Value::Number(number), _) if number.fract() == 0.0 => fixed(text, *number, true),
        (Value::Text(word), _) if word.is_empty() => text.push('-'),
        (Value::Text(word), _) => {
            text.extend(cli::printable(word).chars().map(|c| if c.is_whitespace() { '_' } else { c }))
        }
        (other, _) => _ = write!(text, "{other}"),
    }
}
