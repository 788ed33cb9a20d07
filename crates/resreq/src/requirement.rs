//! A whole requirement as typed values, and how it prints.

use std::fmt::{self, Display};

use itertools::{Either, Itertools};
use model::Text;

use crate::{Condition, Context, Simple, select};

/// What a job asks of its hosts.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every requirement is the large variant")]
pub enum Requirement {
    /// One way to run.
    Single(Form),
    /// `{A} || {B}@10`: the first that can be had.
    Alternatives(Vec<Alternative>),
}

/// One branch of `{A} || {B}@10`.
#[derive(Clone, Debug, PartialEq)]
pub struct Alternative {
    /// What it asks for.
    pub form: Form,
    /// The minutes after submission before it may be tried.
    pub delay: u32,
}

/// One way to run a job.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every form is the large variant")]
pub enum Form {
    /// The same needs for every slot.
    Simple(Simple),
    /// `2*{A} + 8*{B}`.
    Compound(Compound),
}

/// Different needs for different slots.
#[derive(Clone, Debug, PartialEq)]
pub struct Compound {
    /// The parts, in the order in which they are filled.
    pub parts: Vec<Part>,
    /// The resources on which the hosts of all parts must agree.
    pub same: Vec<Text>,
}

/// One part of a [`Compound`].
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// Its slots. The last part may leave this out, and takes the rest.
    pub slots: Option<u32>,
    /// What they need.
    pub needs: Simple,
}

impl Form {
    /// Its simple requirements.
    pub fn parts(&self) -> impl Iterator<Item = &Simple> {
        match self {
            Form::Simple(simple) => Either::Left([simple].into_iter()),
            Form::Compound(compound) => Either::Right(compound.parts.iter().map(|part| &part.needs)),
        }
    }
}

impl Simple {
    /// The resources that its select and order name, as often as they do.
    pub fn resources(&self) -> impl Iterator<Item = &str> {
        let keys = self.order.iter().flat_map(|order| &order.keys).map(|key| key.resource.as_str());
        self.select.iter().flat_map(Condition::resources).chain(keys)
    }
}

impl Requirement {
    /// Whether it is neither compound nor has alternatives.
    pub fn is_simple(&self) -> bool {
        matches!(self, Requirement::Single(Form::Simple(_)))
    }

    /// Each way to run, with the minutes after submission before it may be tried.
    pub fn forms(&self) -> impl Iterator<Item = (&Form, u32)> {
        match self {
            Requirement::Single(form) => Either::Left([(form, 0)].into_iter()),
            Requirement::Alternatives(all) => {
                Either::Right(all.iter().map(|alternative| (&alternative.form, alternative.delay)))
            }
        }
    }

    /// Every simple requirement in it, as written from left to right.
    pub fn parts(&self) -> impl Iterator<Item = &Simple> {
        self.forms().flat_map(|(form, _)| form.parts())
    }

    /// A warning for each select that no host could ever pass.
    pub fn never_true(&self) -> impl Iterator<Item = crate::Diagnostic> {
        self.parts().filter_map(|part| select::lint::never_true(part.select.as_ref()?))
    }

    /// Calls `change` with each of the [`parts`](Self::parts).
    pub fn for_each_part(&mut self, mut change: impl FnMut(&mut Simple)) {
        let mut change_form = |form: &mut Form| match form {
            Form::Simple(simple) => change(simple),
            Form::Compound(compound) => compound.parts.iter_mut().for_each(|part| change(&mut part.needs)),
        };
        match self {
            Requirement::Single(form) => change_form(form),
            Requirement::Alternatives(all) => all.iter_mut().for_each(|alternative| change_form(&mut alternative.form)),
        }
    }

    /// Its normal form, with any default type.
    pub fn normalised(mut self, context: &Context) -> Self {
        self.for_each_part(|part| part.select = select::normalise(part.select.take(), context));
        self
    }
}

impl Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Requirement::Single(form) => form.fmt(f),
            Requirement::Alternatives(alternatives) => alternatives.iter().format(" || ").fmt(f),
        }
    }
}

impl Display for Alternative {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{{{}}}", self.form)?;
        if self.delay > 0 { write!(f, "@{}", self.delay) } else { Ok(()) }
    }
}

impl Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Form::Simple(simple) => simple.fmt(f),
            Form::Compound(Compound { parts, same }) if same.is_empty() => parts.iter().format(" + ").fmt(f),
            Form::Compound(Compound { parts, same }) => {
                write!(f, "{{{}}} same[{}]", parts.iter().format(" + "), same.join(":"))
            }
        }
    }
}

impl Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.slots.iter().try_for_each(|slots| write!(f, "{slots}*"))?;
        write!(f, "{{{}}}", self.needs)
    }
}

impl Display for Simple {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fn section(name: &str, body: &Option<impl Display>) -> Option<String> {
            body.as_ref().map(|body| format!("{name}[{body}]"))
        }
        let sections = [
            section("select", &self.select),
            section("order", &self.order),
            section("rusage", &self.usage),
            section("span", &self.span),
            section("same", &(!self.same.is_empty()).then(|| self.same.join(":"))),
            section("cu", &self.compute_units),
            section("affinity", &self.affinity),
            section("resident", &self.resident),
            section("prefer", &self.prefer),
            section("shape", &self.shape),
        ];
        sections.iter().flatten().format(" ").fmt(f)
    }
}
