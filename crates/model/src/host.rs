use std::{cmp::Ordering, fmt, hash::Hash, str::FromStr};

use crate::{ResourceId, Schema, Text, Value};

/// The most hosts in a cluster.
pub const MAX_HOSTS: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 255;

/// A host's name. It prints as it was spelled, and compares without regard to case.
#[derive(Clone, Debug)]
pub struct HostName {
    spelled: Text,
    folded: Text,
}

/// Why a string cannot name a host.
#[derive(Debug, thiserror::Error)]
pub enum HostNameError {
    /// It is empty or too long.
    #[error("a host name has 1 to {MAX_NAME_BYTES} bytes")]
    Length,
    /// It holds a character that no requirement or host list could spell.
    #[error("a host name cannot contain {0:?}")]
    Character(char),
}

impl HostName {
    /// The name as it was spelled.
    pub fn as_str(&self) -> &str {
        &self.spelled
    }

    /// The name in lower case.
    #[inline]
    pub fn folded(&self) -> &str {
        &self.folded
    }

    /// The name without its domain.
    pub fn short(&self) -> HostName {
        self.spelled.split('.').next().and_then(|short| short.parse().ok()).unwrap_or_else(|| self.clone())
    }

    /// The host's key in the tables. It is part of their layout, so it is xxh3-64, whose output never changes.
    #[inline]
    pub fn key(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.folded.as_bytes())
    }
}

impl FromStr for HostName {
    type Err = HostNameError;

    fn from_str(name: &str) -> Result<Self, HostNameError> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(HostNameError::Length);
        }
        let is_invisible = |c: &char| {
            c.is_whitespace() || c.is_control() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
        };
        if let Some(bad) = name.chars().find(|c| is_invisible(c) || "'\",;/".contains(*c)) {
            return Err(HostNameError::Character(bad));
        }
        let mut folded = Text::from(name);
        folded.make_ascii_lowercase();
        Ok(HostName { spelled: name.into(), folded })
    }
}

impl PartialEq for HostName {
    fn eq(&self, other: &Self) -> bool {
        self.folded == other.folded
    }
}

impl Eq for HostName {}

impl Hash for HostName {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.folded.hash(state);
    }
}

impl Ord for HostName {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded.cmp(&other.folded)
    }
}

impl PartialOrd for HostName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.spelled)
    }
}

/// A host's place in a snapshot. Hosts stand in name order, so comparing places compares names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostIndex(pub u32);

impl HostIndex {
    /// The place as a subscript.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One host on its way into the tables.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    /// Its name, which is also its `hname`.
    pub name: HostName,
    /// Its values. Of two for one resource the later counts; a resource with none is unknown, or false if it is a
    /// static Boolean.
    pub values: Vec<(ResourceId, Value)>,
}

impl Host {
    /// A host with no values yet.
    pub fn new(name: HostName) -> Self {
        Host { name, values: Vec::new() }
    }

    /// Gives the host a value.
    pub fn set(&mut self, resource: ResourceId, value: impl Into<Value>) {
        self.values.push((resource, value.into()));
    }

    /// The host's value for a resource.
    pub fn get(&self, resource: ResourceId) -> &Value {
        self.values.iter().rfind(|(id, _)| *id == resource).map_or(&Value::Unknown, |(_, value)| value)
    }

    /// The same host under another schema, less the resources that are gone or have changed kind.
    pub fn translated(mut self, from: &Schema, to: &Schema) -> Self {
        self.values.retain_mut(|(id, _)| to.counterpart(&from[*id]).map(|new| *id = new).is_some());
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_pinned_and_ignores_case() {
        assert_eq!("HostA".parse::<HostName>().unwrap().key(), 0xf4a5a264115625cf);
    }
}
