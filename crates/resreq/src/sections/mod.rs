//! The sections of a simple requirement. Each but select has its type, reader and printer in one file here.

pub mod affinity;
pub mod compute_units;
pub mod order;
pub mod residency;
pub mod shape;
pub mod span;
pub mod usage;

use std::fmt;

use itertools::Itertools;
use model::Text;

use self::{
    affinity::Affinity, compute_units::ComputeUnits, order::Order, residency::Residency, shape::Shape, span::Span,
    usage::Usage,
};
use crate::{
    Condition, Context,
    diagnostic::Fault,
    scanner::{Parsed, Scanner, Token},
    select,
};

/// The sections of a simple requirement. Those that were not given are missing or empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Simple {
    /// Which hosts will do.
    pub select: Option<Condition>,
    /// Which are best.
    pub order: Option<Order>,
    /// What to reserve.
    pub usage: Option<Usage>,
    /// How to spread the slots.
    pub span: Option<Span>,
    /// The resources on which the hosts must agree.
    pub same: Vec<Text>,
    /// How to use compute units.
    pub compute_units: Option<ComputeUnits>,
    /// How to bind tasks to processors.
    pub affinity: Option<Affinity>,
    /// What the host's other jobs must agree with.
    pub resident: Option<Residency>,
    /// What a host had better have held last.
    pub prefer: Option<Residency>,
    /// The shape of the hosts on the network.
    pub shape: Option<Shape>,
}

/// Where a simple requirement stands, which limits what it may hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Setting {
    Alone,
    Merged,
    Compound,
    Alternative,
}

#[derive(Clone, Copy)]
enum Section {
    Select,
    Order,
    Usage,
    Span,
    Same,
    ComputeUnits,
    Affinity,
    Resident,
    Prefer,
    Shape,
}

const SECTIONS: [(&str, Section); 10] = [
    ("select", Section::Select),
    ("order", Section::Order),
    ("rusage", Section::Usage),
    ("span", Section::Span),
    ("same", Section::Same),
    ("cu", Section::ComputeUnits),
    ("affinity", Section::Affinity),
    ("resident", Section::Resident),
    ("prefer", Section::Prefer),
    ("shape", Section::Shape),
];

/// Reads sections up to a closing brace or the end, and merges them into `into`.
pub(crate) fn simple(s: &mut Scanner, context: &Context, into: &mut Simple, setting: Setting) -> Parsed<()> {
    let is_over = |s: &Scanner| s.is_done() || s.sees("}");
    let mut seen = [false; SECTIONS.len()];
    if !is_over(s) && !s.peek(|ahead| ahead.word().is_some() && (ahead.sees("[") || ahead.eat("=") && ahead.sees("[")))
    {
        add_select(s, context, into)?;
        seen[Section::Select as usize] = true;
    }
    while !is_over(s) {
        let (section, name) = s.keyword(&SECTIONS)?;
        if std::mem::replace(&mut seen[section as usize], true) {
            return Err(name.fault(format!("duplicate section `{}`", name.text)).help("join the two into one"));
        }
        if !s.eat("[") {
            return Err(s.expected("`[`").help(format!("write {}[...]", name.text)));
        }
        if !s.sees("]") {
            body(s, context, into, setting, section, name)?;
        }
        if !s.eat("]") {
            return Err(match section {
                Section::Select => s.expected("the `]` of select"),
                _ if s.sees("&&") => s.expected("`]`").help("conditions belong in select[...]"),
                _ => s.expected(&format!("`:` or the `]` of {}", name.text)),
            });
        }
    }
    Ok(())
}

fn body(
    s: &mut Scanner,
    context: &Context,
    into: &mut Simple,
    setting: Setting,
    section: Section,
    name: Token,
) -> Parsed<()> {
    match section {
        Section::Select => add_select(s, context, into),
        Section::Order => order::read(s, context, into.order.get_or_insert_default()),
        Section::Usage => usage::read(s, context, &mut into.usage, setting),
        Section::Same => same(s, context, &mut into.same),
        Section::Span => set_once(&mut into.span, span::read(s)?, name),
        Section::ComputeUnits => set_once(&mut into.compute_units, compute_units::read(s, setting)?, name),
        Section::Affinity => set_once(&mut into.affinity, affinity::read(s)?, name),
        Section::Resident => residency::read(s, into.resident.get_or_insert_default()),
        Section::Prefer => residency::read(s, into.prefer.get_or_insert_default()),
        Section::Shape => set_once(&mut into.shape, shape::read(s)?, name),
    }
}

fn add_select(s: &mut Scanner, context: &Context, into: &mut Simple) -> Parsed<()> {
    let added = select::read(s, context)?;
    into.select = Some(Condition::all(into.select.take().into_iter().chain([added])));
    Ok(())
}

pub(crate) fn same(s: &mut Scanner, context: &Context, into: &mut Vec<Text>) -> Parsed<()> {
    let names = s.separated(":", |s| {
        let token = s.expect_word("a resource name")?;
        Ok(Text::from(context.resolve(token.text, token.span())?.name))
    })?;
    *into = std::mem::take(into).into_iter().chain(names).unique().collect();
    Ok(())
}

/// Sets what may be given only once, unless it is given the same twice.
fn set_once<T: PartialEq>(place: &mut Option<T>, value: T, name: Token) -> Result<(), Fault> {
    if place.as_ref().is_some_and(|earlier| *earlier != value) {
        return Err(name.fault(format!("`{}` conflicts with an earlier setting", name.text)));
    }
    *place = Some(value);
    Ok(())
}

/// Reads `=` and a value.
fn assigned<'a, T>(s: &mut Scanner<'a>, value: impl FnOnce(&mut Scanner<'a>) -> Parsed<T>) -> Parsed<T> {
    s.expect("=")?;
    value(s)
}

/// The first spelling of `meaning` among the choices that [`Scanner::keyword`] reads.
fn spelling<T: PartialEq>(choices: &[(&'static str, T)], meaning: T) -> &'static str {
    choices.iter().find(|(_, choice)| *choice == meaning).map_or("", |(word, _)| word)
}

/// Prints the settings that are there, with colons between.
fn write_settings(f: &mut fmt::Formatter, settings: impl IntoIterator<Item = Option<String>>) -> fmt::Result {
    f.write_str(&settings.into_iter().flatten().join(":"))
}
