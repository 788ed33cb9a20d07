use indexmap::IndexSet;

use crate::Text;

/// A cluster's string values, numbered as they arrived. A string's cell is its number.
#[derive(Clone, Debug)]
pub struct Dictionary(IndexSet<Text, ahash::RandomState>);

impl Dictionary {
    /// The cell of `ok`, which every dictionary starts with.
    pub const OK: f64 = 0.0;
    /// The cell of `unavail`, which readers put in the status of a silent host.
    pub const UNAVAIL: f64 = 1.0;

    /// The cell of `text`, adding it if it is new.
    pub fn intern(&mut self, text: &str) -> f64 {
        self.cell(text).unwrap_or_else(|| self.0.insert_full(text.into()).0 as f64)
    }

    /// The cell of `text`, if any host has had that value.
    #[inline]
    pub fn cell(&self, text: &str) -> Option<f64> {
        // Nearly every report carries this status, and it need not be hashed.
        if text == "ok" {
            return Some(Self::OK);
        }
        self.0.get_index_of(text).map(|number| number as f64)
    }

    /// Adds the strings that `newer`, a later state of this same dictionary, has gained.
    pub fn catch_up(&mut self, newer: &Dictionary) {
        self.0.extend(newer.0.iter().skip(self.0.len()).cloned());
    }

    /// Every string, in the order of their cells.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(Text::as_str)
    }

    /// The string in `cell`, unless it is unknown.
    #[inline]
    pub fn text(&self, cell: f64) -> Option<&str> {
        if cell >= 0.0 { self.0.get_index(cell as usize).map(Text::as_str) } else { None }
    }
}

impl Default for Dictionary {
    fn default() -> Self {
        Dictionary(["ok", "unavail"].into_iter().map(Text::from).collect())
    }
}
