//! From syntax to a [`Condition`]: what each name and operator means for these resources.

use model::{Better, Kind, builtin};

use super::syntax::{Node, Operator, Syntax};
use crate::{
    Comparison, Condition, Context, Literal, Number, Quantity,
    context::Named,
    diagnostic::Fault,
    scanner::{Parsed, Scanner, Token},
};

pub struct Checker<'a> {
    pub context: &'a Context<'a>,
    pub scanner: &'a Scanner<'a>,
}

impl<'a> Checker<'a> {
    pub fn condition(&self, syntax: &Syntax<'a>) -> Parsed<Condition> {
        let each = |members: &[Syntax<'a>]| {
            let mut conditions = Vec::with_capacity(members.len());
            members.iter().try_for_each(|member| self.condition(member).map(|checked| conditions.push(checked)))?;
            Ok(conditions)
        };
        match &syntax.node {
            Node::All(members) => each(members).map(Condition::All),
            Node::Any(members) => each(members).map(Condition::Any),
            Node::Not(inner) => self.condition(inner).map(Condition::negated),
            Node::AnyType => Ok(Condition::Anything { resource: "type".into(), wanted: true }),
            Node::Defined(name) => self.defined(*name),
            Node::Compare(sides, operator, token) => self.comparison(sides, *operator, *token),
            _ => match self.name(syntax)? {
                Some(named) if matches!(named.kind(), None | Some(Kind::Boolean)) => {
                    Ok(Condition::Flag { resource: named.name.into(), wanted: true })
                }
                _ => {
                    let left = self.quantity(syntax, self.unit(std::slice::from_ref(syntax)))?;
                    Ok(Condition::Compare {
                        left,
                        comparison: Comparison::Different,
                        right: Quantity::Constant(Number::ZERO),
                    })
                }
            },
        }
    }

    /// The resource, if `syntax` is just a name.
    fn name(&self, syntax: &Syntax<'a>) -> Parsed<Option<Named<'a>>> {
        match syntax.node {
            Node::Word(word) if !word.is_numeric() => self.context.resolve(word.text, word.span()).map(Some),
            _ => Ok(None),
        }
    }

    fn defined(&self, name: Token<'a>) -> Parsed<Condition> {
        let named = self.context.resolve(name.text, name.span())?;
        match named.definition {
            Some((id, _)) if id.is_builtin() => {
                Err(name.fault(format!("defined() does not take the built-in resource `{}`", named.name)))
            }
            Some((_, resource)) if resource.is_load_index() => Err(name
                .fault(format!("defined() does not take the load index `{}`", named.name))
                .help("compare it with a number")),
            _ => Ok(Condition::Defined { resource: named.name.into(), wanted: true }),
        }
    }

    fn comparison(&self, sides: &[Syntax<'a>; 2], operator: Operator, token: Token) -> Parsed<Condition> {
        let named = self.name(&sides[0])?;
        let comparison = if let Operator::Plain(comparison) = operator { comparison } else { Comparison::Equal };
        if let Some(named) = &named
            && named.kind().map_or_else(|| self.reads_as_string(&sides[1], comparison), |kind| kind == Kind::String)
        {
            return self.text(named, comparison, &sides[1]);
        }
        let unit = self.unit(sides);
        let (left, right) = (self.quantity(&sides[0], unit)?, self.quantity(&sides[1], unit)?);
        let better = named.and_then(|named| named.definition).map_or(Better::More, |(_, resource)| resource.better);
        let comparison = match (operator, better) {
            (Operator::AtLeastAsGood, Better::More) => Comparison::AtLeast,
            (Operator::AtLeastAsGood, Better::Less) => Comparison::AtMost,
            _ => comparison,
        };
        let mut is_load_index = |name, _| self.context.find(name).is_some_and(|(_, resource)| resource.is_load_index());
        if operator == Operator::SingleEquals
            && (left.any_name(&mut is_load_index) || right.any_name(&mut is_load_index))
        {
            let at_least = if better == Better::Less { "`<=` for at most" } else { "`>=` for at least" };
            return Err(token
                .fault("`=` on a load index is ambiguous")
                .help(format!("write {at_least}, or `==` for exactly")));
        }
        Ok(Condition::Compare { left, comparison, right })
    }

    /// With no tables: whether a name that is compared with `value` is best taken for a string.
    fn reads_as_string(&self, value: &Syntax, comparison: Comparison) -> bool {
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::Different);
        match &value.node {
            Node::Quoted(_) => true,
            Node::Word(word) if word.is_numeric() => word.number().is_err(),
            Node::Word(word) if self.context.find(word.text).is_some() => false,
            Node::Word(word) => is_equality || !model::Schema::is_name(word.text),
            Node::Chain(first, rest) => {
                let is_hyphenated = rest.iter().all(|(operation, _)| *operation == crate::Arithmetic::Subtract)
                    && !self.scanner.slice(value.span.clone()).contains([' ', '(']);
                is_equality && is_hyphenated && self.reads_as_string(first, comparison)
            }
            _ => false,
        }
    }

    fn text(&self, named: &Named, comparison: Comparison, value: &Syntax) -> Parsed<Condition> {
        let (token, is_bare) = match value.node {
            Node::Word(word) => (word, true),
            Node::Quoted(inside) => (inside, false),
            _ => {
                let message = format!(
                    "`{}` is a string, and a value with a hyphen or other punctuation needs quotes",
                    named.name
                );
                let typed = self.scanner.slice(value.span.clone());
                let example = if typed.len() < 80 { typed } else { "..." };
                return Err(Fault::new(value.span.clone(), message).help(format!("write '{example}'")));
            }
        };
        if is_bare
            && !matches!(comparison, Comparison::Equal | Comparison::Different)
            && token.text.parse::<f64>().is_ok()
            && token.is_numeric()
        {
            let help = format!("strings compare letter by letter; if that is what you want, write '{}'", token.text);
            return Err(token.fault(format!("`{}` is a string, and this is a number", named.name)).help(help));
        }
        let is_kind = matches!(named.id(), Some(builtin::TYPE | builtin::MODEL));
        let value = match (token.text, &self.context.submitter) {
            ("any", _) if is_bare || is_kind => {
                return Ok(Condition::Anything { resource: named.name.into(), wanted: true });
            }
            ("local", None) if is_kind => Literal::Local,
            ("local", Some(host)) if is_kind => {
                let local = if named.id() == Some(builtin::TYPE) { &host.host_type } else { &host.model };
                Literal::Text(
                    local.clone().ok_or_else(|| token.fault(format!("the submitting host has no `{}`", named.name)))?,
                )
            }
            (text, _) => Literal::Text(text.into()),
        };
        Ok(Condition::text(named.name, comparison, value))
    }

    /// The unit of a suffixed size among `operands`: that of the first resource there that can be a size.
    fn unit(&self, operands: &[Syntax]) -> Option<f64> {
        operands.iter().find_map(|operand| match &operand.node {
            Node::Word(word) if !word.is_numeric() => self.context.unit(self.context.find(word.text).map(|(id, _)| id)),
            Node::Minus(inner) => self.unit(std::slice::from_ref(inner)),
            Node::Chain(first, rest) => {
                let mut operands = std::iter::once(&**first).chain(rest.iter().map(|(_, operand)| operand));
                operands.find_map(|operand| self.unit(std::slice::from_ref(operand)))
            }
            _ => None,
        })
    }

    fn quantity(&self, syntax: &Syntax<'a>, unit: Option<f64>) -> Parsed<Quantity> {
        let truth = || self.condition(syntax).map(|condition| Quantity::Truth(Box::new(condition)));
        match &syntax.node {
            Node::Word(word) if word.is_numeric() => word.amount(unit).map(Quantity::Constant),
            Node::Word(word) => {
                let named = self.context.resolve(word.text, word.span())?;
                match named.kind() {
                    Some(Kind::String) => Err(word
                        .fault(format!("`{}` is a string, not a number or a Boolean", named.name))
                        .help(format!("compare it with a value, as in {} == x", named.name))),
                    Some(Kind::Boolean) => truth(),
                    _ => Ok(Quantity::Resource(named.name.into())),
                }
            }
            Node::Quoted(_) => Err(Fault::new(
                syntax.span.clone(),
                "a quoted value can only follow a string resource and a comparison",
            )),
            Node::Minus(inner) => Ok(Quantity::Negated(Box::new(self.quantity(inner, unit)?))),
            Node::Chain(first, rest) => {
                let first = Box::new(self.quantity(first, unit)?);
                let rest = rest.iter().map(|(operation, operand)| Ok((*operation, self.quantity(operand, unit)?)));
                Ok(Quantity::Chain(first, rest.collect::<Parsed<_>>()?))
            }
            _ => truth(),
        }
    }
}
