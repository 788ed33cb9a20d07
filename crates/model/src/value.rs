use std::fmt;

use crate::Text;

/// The longest string value.
pub const MAX_TEXT_BYTES: usize = 4096;

/// What one host has for one resource.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// Nobody knows.
    #[default]
    Unknown,
    /// A static or shared number that the configuration does not give this host: 0, but not `defined`.
    NotGiven,
    /// A finite number.
    Number(f64),
    /// A string of at most [`MAX_TEXT_BYTES`].
    Text(Text),
    /// A Boolean.
    Flag(bool),
    /// A static Boolean that is true, and keeps the host for requirements that name it.
    Exclusive,
}

impl Value {
    /// The number, if this is one.
    pub fn number(&self) -> Option<f64> {
        match self {
            Value::Number(number) => Some(*number),
            _ => None,
        }
    }

    /// The string, if this is one.
    pub fn text(&self) -> Option<&str> {
        match self {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Whether the host has the resource: a Boolean that is true, or any number or string.
    pub fn is_defined(&self) -> bool {
        !matches!(self, Value::Unknown | Value::NotGiven | Value::Flag(false))
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        if number.is_finite() { Value::Number(number) } else { Value::Unknown }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Value::Text(text.into())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Unknown, Into::into)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Unknown | Value::NotGiven => f.write_str("-"),
            Value::Number(number) => number.fmt(f),
            Value::Text(text) => f.write_str(text),
            Value::Flag(false) => f.write_str("0"),
            Value::Flag(true) | Value::Exclusive => f.write_str("1"),
        }
    }
}
