//! A [`Value`] as the one `f64` that rows and columns hold.

use crate::{Dictionary, Kind, Value};

/// The cell of an unknown value.
pub const UNKNOWN: f64 = f64::NAN;
/// Negative zero computes as 0, yet can be told from a 0 that was given.
const NOT_GIVEN: f64 = -0.0;

/// The cell for `value`; `intern` gives the cell of a string.
#[inline]
pub fn encode<E>(value: &Value, intern: impl FnOnce(&str) -> Result<f64, E>) -> Result<f64, E> {
    Ok(match value {
        Value::Number(number) => number + 0.0,
        Value::Unknown => UNKNOWN,
        Value::NotGiven => NOT_GIVEN,
        Value::Text(text) => intern(text)?,
        Value::Flag(false) => 0.0,
        Value::Flag(true) | Value::Exclusive => 1.0,
    })
}

/// The value in a cell of a resource of this kind.
pub fn decode(cell: f64, kind: Kind, strings: &Dictionary) -> Value {
    match kind {
        _ if cell.is_nan() => Value::Unknown,
        Kind::Boolean => Value::Flag(cell != 0.0),
        Kind::Number if !is_given(cell) => Value::NotGiven,
        Kind::Number => Value::Number(cell),
        Kind::String => strings.text(cell).into(),
    }
}

/// Whether the cell of a number or string holds a value.
#[inline(always)]
pub fn is_given(cell: f64) -> bool {
    !cell.is_nan() && cell.to_bits() != NOT_GIVEN.to_bits()
}
