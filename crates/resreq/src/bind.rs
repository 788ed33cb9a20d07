//! A condition with some of its names given values.

use model::Value;

use crate::{Condition, Context, Literal, Number, Quantity, select};

impl Condition {
    /// What is left to ask of a host once `value_of` has answered for the names that it knows.
    pub fn bound(&self, value_of: &impl Fn(&str) -> Option<Value>, context: &Context) -> Condition {
        select::simplified(bind(self, value_of), context)
    }
}

fn bind(condition: &Condition, value_of: &impl Fn(&str) -> Option<Value>) -> Condition {
    let each = |members: &[Condition]| members.iter().map(|member| bind(member, value_of)).collect();
    match condition {
        Condition::All(members) => Condition::All(each(members)),
        Condition::Any(members) => Condition::Any(each(members)),
        Condition::Defined { resource, wanted } | Condition::Anything { resource, wanted }
            if value_of(resource).is_some() =>
        {
            Condition::Constant(*wanted)
        }
        Condition::Text { resource, comparison, value: Literal::Text(text) }
            if let Some(Value::Text(own)) = value_of(resource) =>
        {
            Condition::Constant(comparison.accepts(own.cmp(text)))
        }
        Condition::Compare { left, comparison, right } => Condition::Compare {
            left: bind_quantity(left, value_of),
            comparison: *comparison,
            right: bind_quantity(right, value_of),
        },
        other => other.clone(),
    }
}

fn bind_quantity(quantity: &Quantity, value_of: &impl Fn(&str) -> Option<Value>) -> Quantity {
    let inner = |quantity| bind_quantity(quantity, value_of);
    match quantity {
        Quantity::Resource(name)
            if let Some(number) = value_of(name).and_then(|value| Number::new(value.number()?)) =>
        {
            Quantity::Constant(number)
        }
        Quantity::Negated(operand) => Quantity::Negated(Box::new(inner(operand))),
        Quantity::Chain(first, rest) => Quantity::Chain(
            Box::new(inner(first)),
            rest.iter().map(|(operation, operand)| (*operation, inner(operand))).collect(),
        ),
        Quantity::Truth(condition) => Quantity::Truth(Box::new(bind(condition, value_of))),
        other => other.clone(),
    }
}
