//! Selects as text that reads back to the same tree.

use std::fmt::{self, Display};

use crate::{Arithmetic, Comparison, Condition, Literal, Quantity, context::BUILT_IN};

fn bracketed(f: &mut fmt::Formatter, item: &impl Display, needs_brackets: bool) -> fmt::Result {
    if needs_brackets { write!(f, "({item})") } else { item.fmt(f) }
}

impl Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let not = |wanted: &bool| if *wanted { "" } else { "!" };
        match self {
            Condition::Constant(value) => u8::from(*value).fmt(f),
            Condition::Flag { resource, wanted } => write!(f, "{}{resource}", not(wanted)),
            Condition::Defined { resource, wanted } => write!(f, "{}defined({resource})", not(wanted)),
            Condition::Anything { resource, wanted: true } => write!(f, "{resource} == any"),
            Condition::Anything { resource, wanted: false } => write!(f, "!({resource} == any)"),
            Condition::Text { resource, comparison, value } => write!(f, "{resource} {comparison} {value}"),
            Condition::Compare { left, comparison, right } => write!(f, "{left} {comparison} {right}"),
            Condition::All(terms) | Condition::Any(terms) => {
                let junction = if matches!(self, Condition::All(_)) { " && " } else { " || " };
                terms.iter().enumerate().try_for_each(|(index, term)| {
                    f.write_str(if index > 0 { junction } else { "" })?;
                    bracketed(f, term, matches!(term, Condition::All(_) | Condition::Any(_)))
                })
            }
        }
    }
}

impl Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Quantity::Constant(number) => number.get().fmt(f),
            Quantity::Resource(resource) => f.write_str(resource),
            Quantity::Negated(inner) => {
                f.write_str("-")?;
                bracketed(f, inner, matches!(**inner, Quantity::Chain(..)))
            }
            Quantity::Chain(first, rest) => {
                let is_tight =
                    |rest: &[(Arithmetic, Quantity)]| rest.iter().all(|(operation, _)| operation.binds_tightly());
                let needs_brackets = |operand: &Quantity| matches!(operand, Quantity::Chain(_, inner) if is_tight(rest) || !is_tight(inner));
                bracketed(f, first, needs_brackets(first))?;
                rest.iter().try_for_each(|(operation, operand)| {
                    write!(f, " {operation} ")?;
                    bracketed(f, operand, needs_brackets(operand))
                })
            }
            Quantity::Truth(condition) => {
                bracketed(f, condition, !matches!(**condition, Condition::Flag { .. } | Condition::Defined { .. }))
            }
        }
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Literal::Text(text) = self else { return f.write_str("local") };
        let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.');
        let has_a_meaning = matches!(text.as_str(), "any" | "local") || BUILT_IN.find(text).is_some();
        match () {
            _ if is_word && !has_a_meaning => f.write_str(text),
            _ if text.contains('\'') => write!(f, "\"{text}\""),
            _ => write!(f, "'{text}'"),
        }
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Comparison::Less => "<",
            Comparison::Equal => "==",
            Comparison::AtMost => "<=",
            Comparison::Greater => ">",
            Comparison::Different => "!=",
            Comparison::AtLeast => ">=",
        })
    }
}

impl Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Arithmetic::Add => "+",
            Arithmetic::Subtract => "-",
            Arithmetic::Multiply => "*",
            Arithmetic::Divide => "/",
        })
    }
}
