use serde::{Deserialize, Serialize};

use crate::{ResourceId, builtin};

/// The megabytes in one `K`, `MB`, `GiB` and so on, in either case. Each step is 1024.
pub fn megabytes_in(suffix: &str) -> Option<f64> {
    let (letter, rest) = suffix.split_at_checked(1)?;
    let step = ["K", "M", "G", "T", "P", "E", "Z"].iter().position(|known| known.eq_ignore_ascii_case(letter))?;
    ["", "B", "iB"].iter().any(|tail| tail.eq_ignore_ascii_case(rest)).then(|| 1024f64.powi(step as i32 - 1))
}

/// Splits `16GB` into `16` and `GB`.
pub fn split_suffix(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len())
}

/// A memory limit. It is a whole number so that requests can be compared and hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Kilobytes(pub u64);

impl Kilobytes {
    /// The least that holds so many megabytes.
    pub fn from_megabytes(megabytes: f64) -> Self {
        Kilobytes((megabytes * 1024.0).ceil() as u64)
    }

    /// The same size in megabytes.
    pub fn megabytes(self) -> f64 {
        self.0 as f64 / 1024.0
    }
}

/// What a bare size in a requirement means, in megabytes. The tables always hold megabytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Units {
    /// For memory and swap: `LSF_UNIT_FOR_LIMITS`.
    pub memory: f64,
    /// For /tmp: the same under `LSF_ENABLE_TMP_UNIT`, otherwise 1.
    pub tmp: f64,
    /// For `-M` and `MEMLIMIT`: `LSF_UNIT_FOR_LIMITS`, or a kilobyte where lsf.conf does not set that.
    pub limit: f64,
}

impl Units {
    /// Reads a memory limit such as `4000` or `4GB`.
    pub fn memory_limit(self, text: &str) -> Option<Kilobytes> {
        let (digits, suffix) = split_suffix(text);
        let unit = if suffix.is_empty() { self.limit } else { megabytes_in(suffix)? };
        let megabytes = digits.parse::<f64>().ok()? * unit;
        (megabytes.is_finite() && megabytes > 0.0).then(|| Kilobytes::from_megabytes(megabytes))
    }

    /// The unit of a built-in size; other resources have none.
    pub fn of(self, resource: ResourceId) -> Option<f64> {
        match resource {
            builtin::MEM | builtin::SWP | builtin::MAXMEM | builtin::MAXSWP => Some(self.memory),
            builtin::TMP | builtin::MAXTMP => Some(self.tmp),
            _ => None,
        }
    }
}

impl Default for Units {
    fn default() -> Self {
        Units { memory: 1.0, tmp: 1.0, limit: 1.0 }
    }
}
