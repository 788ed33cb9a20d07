//! The select section.

mod check;
pub mod condition;
mod implication;
pub mod lint;
mod print;
mod simplify;
mod syntax;

use model::Kind;
pub(crate) use simplify::simplified;

use crate::{
    Comparison, Condition, Context, Literal,
    scanner::{Parsed, Scanner},
};

pub(crate) fn read(s: &mut Scanner, context: &Context) -> Parsed<Condition> {
    let syntax = syntax::select(s)?;
    check::Checker { context, scanner: s }.condition(&syntax)
}

/// The normal form of a select, with LSF's default type added if there is a submitting host.
pub(crate) fn normalise(select: Option<Condition>, context: &Context) -> Option<Condition> {
    let escapes_default = select.as_ref().is_some_and(|select| escapes_type_default(select, context));
    let local_type = context.submitter.as_ref().and_then(|host| host.host_type.clone()).filter(|_| !escapes_default);
    let default = local_type.map(|value| Condition::text("type", Comparison::Equal, Literal::Text(value)));
    if select.is_none() && default.is_none() {
        return None;
    }
    let select = Condition::all(select.into_iter().chain(default));
    let any_type = Condition::Anything { resource: "type".into(), wanted: true };
    let later_terms = select.terms().iter().rev().position(|term| *term == any_type).unwrap_or(0);
    let clean = simplified(select, context);
    if !escapes_default || escapes_type_default(&clean, context) {
        return Some(clean);
    }
    // Printed as it is, it would get the default when it is next read.
    let mut terms = clean.terms().to_vec();
    terms.retain(|term| *term != Condition::Constant(true));
    terms.insert(terms.len().saturating_sub(later_terms), any_type);
    Some(Condition::all(terms))
}

/// LSF keeps a job on hosts of its submitter's type unless its select names a string or a Boolean.
fn escapes_type_default(select: &Condition, context: &Context) -> bool {
    select.any_name(&mut |name, used_as| match context.find(name) {
        Some((_, resource)) => resource.kind != Kind::Number,
        None => used_as != Kind::Number,
    })
}
