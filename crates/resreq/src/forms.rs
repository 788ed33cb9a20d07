//! The grammar above the sections: simple, compound and alternative forms.

use crate::{
    Alternative, Compound, Context, Form, Part, Requirement, Simple,
    diagnostic::Fault,
    scanner::{Parsed, Scanner},
    sections::{self, Setting},
};

/// Reads a whole string. A simple one is merged into `merged`; any other is returned, and must not be `one_of_many`.
pub(crate) fn requirement(
    s: &mut Scanner,
    context: &Context,
    merged: &mut Simple,
    one_of_many: bool,
) -> Parsed<Option<Requirement>> {
    let whole = if !s.sees("{") && !sees_count(s) {
        sections::simple(s, context, merged, if one_of_many { Setting::Merged } else { Setting::Alone })?;
        None
    } else if one_of_many {
        return Err(Fault::new(
            s.at()..s.at() + 1,
            "a compound or alternative requirement cannot be merged with another",
        ));
    } else if s.sees("{") {
        Some(alternatives(s, context)?)
    } else {
        Some(Requirement::Single(compound(s, context)?))
    };
    match whole {
        _ if s.is_done() => Ok(whole),
        Some(_) if sees_count(s) => Err(s.expected("`+`")),
        Some(_) if s.sees("||") || s.sees_section() => {
            Err(s.expected("the end").help("put the whole compound in braces: {2*{A} + 2*{B}}"))
        }
        _ => Err(s.expected("the end")),
    }
}

fn sees_count(s: &Scanner) -> bool {
    s.peek(|ahead| {
        ahead.word();
        ahead.eat("*") && ahead.sees("{")
    })
}

fn alternatives(s: &mut Scanner, context: &Context) -> Parsed<Requirement> {
    let mut earlier = None;
    let mut alternatives = s.separated("||", |s| {
        let form = braced(s, context)?;
        let start = s.at();
        let delay = if s.eat("@") { s.count(1)? } else { 0 };
        match earlier.replace(delay) {
            None if delay > 0 => Err(Fault::new(start..s.end, "the first alternative takes no delay")),
            Some(before) if (1..before).contains(&delay) => {
                Err(Fault::new(start..s.end, format!("delays may not decrease, and the one before is {before}")))
            }
            _ => Ok(Alternative { form, delay }),
        }
    })?;
    Ok(match alternatives.len() {
        1 => Requirement::Single(alternatives.remove(0).form),
        _ => Requirement::Alternatives(alternatives),
    })
}

/// `{simple}`, or `{compound}` with an optional `same`.
fn braced(s: &mut Scanner, context: &Context) -> Parsed<Form> {
    let start = s.at();
    s.expect("{")?;
    let mut form = match () {
        _ if s.sees("{") => s.nested(|s| braced(s, context))?,
        _ if sees_count(s) => compound(s, context)?,
        _ => Form::Simple(fresh_simple(s, context, Setting::Alternative)?),
    };
    s.expect("}")?;
    if let Form::Compound(compound) = &mut form
        && s.attempt(|s| (s.eat("same") && s.eat("[")).then_some(())).is_some()
    {
        sections::same(s, context, &mut compound.same)?;
        s.expect("]")?;
    }
    match form {
        Form::Simple(_) if s.sees("+") => Err(missing_count(start)),
        Form::Compound(_) if s.sees("+") => {
            Err(Fault::new(start..s.end, "compounds do not nest: an outer `same` covers all the parts or none"))
        }
        form => Ok(form),
    }
}

fn compound(s: &mut Scanner, context: &Context) -> Parsed<Form> {
    let parts = s.separated("+", |s| {
        let start = s.at();
        let slots = (!s.sees("{")).then(|| s.count(1).and_then(|slots| s.expect("*").map(|()| slots))).transpose()?;
        s.expect("{")?;
        let needs = fresh_simple(s, context, Setting::Compound)?;
        s.expect("}")?;
        if slots.is_none() && s.sees("+") { Err(missing_count(start)) } else { Ok(Part { slots, needs }) }
    })?;
    Ok(Form::Compound(Compound { parts, same: Vec::new() }))
}

fn missing_count(at: usize) -> Fault {
    Fault::new(at..at + 1, "only the last part of a compound may leave out its slot count").help("write N*{...}")
}

fn fresh_simple(s: &mut Scanner, context: &Context, setting: Setting) -> Parsed<Simple> {
    let mut simple = Simple::default();
    sections::simple(s, context, &mut simple, setting)?;
    Ok(simple)
}
