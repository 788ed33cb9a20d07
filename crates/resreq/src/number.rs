//! Numbers that can be compared for equality and hashed.

use std::hash::Hash;

/// A constant that a requirement can spell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number(f64);

impl Number {
    /// 0.
    pub const ZERO: Number = Number(0.0);

    /// The constant, unless `value` is NaN or beyond ±1e200.
    pub fn new(value: f64) -> Option<Self> {
        (value.abs() < 1e200).then_some(Number(value + 0.0))
    }

    /// Its value.
    pub fn get(self) -> f64 {
        self.0
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}
