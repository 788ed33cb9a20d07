//! `name[1-10:2,15]%3`

use std::{fmt, num::NonZero, str::FromStr};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

const MOST_ELEMENTS: u64 = 1_000_000;
const MOST_RANGES: usize = 20_000;

/// The elements of a job array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Array {
    /// Their indices.
    pub indices: Indices,
    /// The most that may run at once.
    pub limit: Option<NonZero<u32>>,
}

/// Array indices, as ranges of a first, a last and a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<[u32; 3]>")]
pub struct Indices(Vec<[u32; 3]>);

impl TryFrom<Vec<[u32; 3]>> for Indices {
    type Error = String;

    fn try_from(ranges: Vec<[u32; 3]>) -> Result<Self, String> {
        let size = |&[first, last, step]: &[u32; 3]| Some(u64::from(last.checked_sub(first)?.checked_div(step)?) + 1);
        match ranges.iter().map(|range| size(range).filter(|_| range[0] > 0)).sum::<Option<u64>>() {
            None | Some(0) => Err("an array's ranges rise, and count from 1".into()),
            Some(size) if size <= MOST_ELEMENTS && ranges.len() <= MOST_RANGES => Ok(Indices(ranges)),
            Some(_) => Err(format!("an array has at most {MOST_ELEMENTS} elements, in at most {MOST_RANGES} ranges")),
        }
    }
}

impl Indices {
    /// Those from `start` on, rising, each once.
    pub fn from(&self, start: u32) -> impl Iterator<Item = u32> {
        let rest = move |&[first, last, step]: &[u32; 3]| {
            (first..=last).step_by(step as usize).skip(start.saturating_sub(first).div_ceil(step) as usize)
        };
        self.0.iter().map(rest).kmerge().dedup()
    }

    /// Whether `index` is among them.
    pub fn contains(&self, index: u32) -> bool {
        self.0
            .iter()
            .any(|&[first, last, step]| (first..=last).contains(&index) && (index - first).is_multiple_of(step))
    }

    /// The highest.
    pub fn last(&self) -> u32 {
        self.0.iter().map(|[first, last, step]| last - (last - first) % step).max().unwrap_or(0)
    }

    /// The step of the range that holds `index`.
    pub fn step_at(&self, index: u32) -> u32 {
        self.0.iter().find(|[first, last, _]| (first..=last).contains(&&index)).map_or(1, |range| range[2])
    }
}

impl FromStr for Indices {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let range = |item: &str| {
            let (range, step) = item.split_once(':').unwrap_or((item, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match [first, last, step].map(|number| number.trim().parse()) {
                [Ok(first), Ok(last), Ok(step)] => Ok([first, last, step]),
                _ => Err(format!("`{item:.40}` is not first[-last[:step]]")),
            }
        };
        list.split(',').map(range).collect::<Result<Vec<_>, _>>()?.try_into()
    }
}

impl fmt::Display for Indices {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let range = |&[first, last, step]: &[u32; 3]| match step {
            _ if first == last => first.to_string(),
            1 => format!("{first}-{last}"),
            _ => format!("{first}-{last}:{step}"),
        };
        f.write_str(&self.0.iter().map(range).join(","))
    }
}

impl Array {
    /// Splits a job's name from its indices. Brackets that hold no list of numbers are part of the name.
    pub fn split(text: &str) -> Result<(&str, Option<Array>), String> {
        let parts = text.rsplit_once('[').and_then(|(name, rest)| Some((name, rest.split_once(']')?)));
        let is_array = |(_, (list, after)): &(&str, (&str, &str))| {
            list.trim_start().starts_with(|c: char| c.is_ascii_digit()) && (after.is_empty() || after.starts_with('%'))
        };
        let Some((name, (list, after))) = parts.filter(is_array) else { return Ok((text, None)) };
        let limit = after.strip_prefix('%').map(str::parse).transpose();
        let limit = limit.map_err(|_| "after `%` give the most elements that may run at once")?;
        Ok((name, Some(Array { indices: list.parse()?, limit })))
    }
}
