//! A select as a typed tree.

use std::cmp::Ordering;

use model::{Kind, Text};

use crate::Number;

/// Something that is true, false or unknown of each host. Negation has been pushed into the leaves, so a host passes
/// `All` exactly when it passes each member, and `Any` when it passes one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    /// The same for every host.
    Constant(bool),
    /// A Boolean resource has this value.
    Flag {
        /// The resource.
        resource: Text,
        /// The value.
        wanted: bool,
    },
    /// `defined(resource)`, or its negation.
    Defined {
        /// The resource.
        resource: Text,
        /// Whether the host must have it.
        wanted: bool,
    },
    /// `resource == any`, or its negation: a constant that names a string resource.
    Anything {
        /// The resource.
        resource: Text,
        /// The constant.
        wanted: bool,
    },
    /// A string resource against a value.
    Text {
        /// The resource.
        resource: Text,
        /// The test.
        comparison: Comparison,
        /// The value.
        value: Literal,
    },
    /// Two numbers against each other. If just one is constant, it is on the right.
    Compare {
        /// One number.
        left: Quantity,
        /// The test.
        comparison: Comparison,
        /// The other.
        right: Quantity,
    },
    /// `&&`
    All(Vec<Condition>),
    /// `||`
    Any(Vec<Condition>),
}

/// What a string resource is compared with.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    /// This string.
    Text(Text),
    /// `local`, where there is no submitting host to give it a value.
    Local,
}

/// A number, or unknown, for each host.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Quantity {
    /// The same for every host.
    Constant(Number),
    /// A numeric resource, in the unit in which it is written.
    Resource(Text),
    /// Unary minus.
    Negated(Box<Quantity>),
    /// Operations of one precedence, from left to right.
    Chain(Box<Quantity>, Vec<(Arithmetic, Quantity)>),
    /// 1 where a condition is true and 0 where it is false.
    Truth(Box<Condition>),
}

/// An operation on two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`
    Divide,
}

impl Arithmetic {
    /// The result, or NaN for unknown, which a division by zero is.
    #[inline(always)]
    pub fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Arithmetic::Add => left + right,
            Arithmetic::Subtract => left - right,
            Arithmetic::Multiply => left * right,
            Arithmetic::Divide if right == 0.0 => f64::NAN,
            Arithmetic::Divide => left / right,
        }
    }

    pub(crate) fn binds_tightly(self) -> bool {
        matches!(self, Arithmetic::Multiply | Arithmetic::Divide)
    }
}

/// A test of two values. Its bits are the outcomes that pass it: less, equal and greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    /// `<`
    Less = 0b001,
    /// `==`
    Equal = 0b010,
    /// `<=`
    AtMost = 0b011,
    /// `>`
    Greater = 0b100,
    /// `!=`
    Different = 0b101,
    /// `>=`
    AtLeast = 0b110,
}

impl Comparison {
    /// Whether two values that compare so pass.
    #[inline(always)]
    pub fn accepts(self, ordering: Ordering) -> bool {
        self as u8 >> (ordering as i8 + 1) & 1 == 1
    }

    /// The test that known values pass exactly when they fail this one.
    pub fn negated(self) -> Self {
        match self {
            Comparison::Less => Comparison::AtLeast,
            Comparison::Equal => Comparison::Different,
            Comparison::AtMost => Comparison::Greater,
            Comparison::Greater => Comparison::AtMost,
            Comparison::Different => Comparison::Equal,
            Comparison::AtLeast => Comparison::Less,
        }
    }

    /// The same test with its sides exchanged.
    pub(crate) fn mirrored(self) -> Self {
        match self {
            Comparison::Less => Comparison::Greater,
            Comparison::AtMost => Comparison::AtLeast,
            Comparison::Greater => Comparison::Less,
            Comparison::AtLeast => Comparison::AtMost,
            symmetric => symmetric,
        }
    }
}

impl Condition {
    /// The conjunction of `terms`: true if there are none, and the term itself if there is one.
    pub fn all(terms: impl IntoIterator<Item = Condition>) -> Self {
        let mut terms = terms.into_iter();
        match (terms.next(), terms.next()) {
            (Some(first), Some(second)) => Condition::All([first, second].into_iter().chain(terms).collect()),
            (only, _) => only.unwrap_or(Condition::Constant(true)),
        }
    }

    /// A string resource against a value.
    pub fn text(resource: &str, comparison: Comparison, value: Literal) -> Self {
        Condition::Text { resource: resource.into(), comparison, value }
    }

    /// What must all be true for this to be.
    pub fn terms(&self) -> &[Condition] {
        match self {
            Condition::All(terms) => terms,
            term => std::slice::from_ref(term),
        }
    }

    /// The condition that is true where this is false, and unknown where this is.
    pub fn negated(mut self) -> Self {
        match &mut self {
            Condition::Constant(wanted)
            | Condition::Flag { wanted, .. }
            | Condition::Defined { wanted, .. }
            | Condition::Anything { wanted, .. } => *wanted = !*wanted,
            Condition::Text { comparison, .. } | Condition::Compare { comparison, .. } => {
                *comparison = comparison.negated()
            }
            Condition::All(terms) => return Condition::Any(terms.drain(..).map(Condition::negated).collect()),
            Condition::Any(terms) => return Condition::All(terms.drain(..).map(Condition::negated).collect()),
        }
        self
    }

    /// Whether `test` passes for any resource that it names, given the kind that the use suggests.
    pub fn any_name<'a>(&'a self, test: &mut impl FnMut(&'a str, Kind) -> bool) -> bool {
        match self {
            Condition::Constant(_) => false,
            Condition::Flag { resource, .. } | Condition::Defined { resource, .. } => test(resource, Kind::Boolean),
            Condition::Anything { resource, .. } | Condition::Text { resource, .. } => test(resource, Kind::String),
            Condition::Compare { left, right, .. } => left.any_name(test) || right.any_name(test),
            Condition::All(terms) | Condition::Any(terms) => terms.iter().any(|term| term.any_name(test)),
        }
    }

    /// Whether it names this resource.
    pub fn names(&self, resource: &str) -> bool {
        self.any_name(&mut |name, _| name == resource)
    }

    /// Every resource that it names, as often as it does.
    pub fn resources(&self) -> Vec<&str> {
        let mut names = Vec::new();
        self.any_name(&mut |name, _| {
            names.push(name);
            false
        });
        names
    }
}

impl Quantity {
    /// The constant, if it is one.
    pub fn constant(&self) -> Option<f64> {
        if let Quantity::Constant(number) = self { Some(number.get()) } else { None }
    }

    /// As [`Condition::any_name`].
    pub fn any_name<'a>(&'a self, test: &mut impl FnMut(&'a str, Kind) -> bool) -> bool {
        match self {
            Quantity::Constant(_) => false,
            Quantity::Resource(resource) => test(resource, Kind::Number),
            Quantity::Negated(inner) => inner.any_name(test),
            Quantity::Chain(first, rest) => first.any_name(test) || rest.iter().any(|(_, next)| next.any_name(test)),
            Quantity::Truth(condition) => condition.any_name(test),
        }
    }
}
