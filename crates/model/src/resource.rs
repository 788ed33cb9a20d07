//! One resource: its kind, its direction and where its values come from.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;

/// A resource's place in its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ResourceId(pub(crate) u32);

impl ResourceId {
    /// The place as a subscript.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a resource's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// True or false.
    Boolean,
    /// An `f64`.
    Number,
    /// Text, compared byte by byte.
    String,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Kind::Boolean => "Boolean",
            Kind::Number => "number",
            Kind::String => "string",
        })
    }
}

/// Which values of a number are the good ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Better {
    /// LSF's "decreasing": it falls as the host gets busy, like `mem`.
    More,
    /// LSF's "increasing", like `ut`.
    Less,
    /// It has no direction.
    Neither,
}

/// The definition of one resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    /// Its name in requirements.
    pub name: Text,
    /// What its values are.
    pub kind: Kind,
    /// Which values are the good ones.
    pub better: Better,
    /// Whether it changes from report to report.
    pub dynamic: bool,
    /// Whether `rusage` may reserve it.
    pub consumable: bool,
    /// Whether some host is kept for requirements that name it.
    pub exclusive: bool,
    /// Whether groups of hosts draw on one value, as on a pool of licences.
    pub shared: bool,
    /// Whether it is [`crate::bookkeeping`].
    pub internal: bool,
    /// The seconds between its reports that the configuration declares, or 0.
    pub interval: u32,
    /// What it is, for people.
    pub description: Text,
}

impl Resource {
    /// A static resource. A number is consumable, and more of it is better.
    pub fn new(name: &str, kind: Kind) -> Self {
        let is_number = kind == Kind::Number;
        Resource {
            name: name.into(),
            kind,
            better: if is_number { Better::More } else { Better::Neither },
            dynamic: false,
            consumable: is_number,
            exclusive: false,
            shared: false,
            internal: false,
            interval: 0,
            description: Text::default(),
        }
    }

    /// Whether it is a static Boolean, which hosts hold as one bit.
    pub fn is_feature(&self) -> bool {
        self.kind == Kind::Boolean && !self.dynamic
    }

    /// Whether it is a dynamic number of each host's own.
    pub fn is_load_index(&self) -> bool {
        self.kind == Kind::Number && self.dynamic && !self.shared
    }
}
