//! The language's rules, one host at a time, on a tree that shares no code with the product.

use std::{cmp::Ordering, fmt};

use model::{Better, Host, Kind, ResourceId, Schema, Value, builtin, run_queue};

#[derive(Clone, Debug)]
pub enum Expression {
    Number(f64),
    Name(&'static str),
    Defined(&'static str),
    Text(&'static str, &'static str, String),
    Unary(&'static str, Box<Expression>),
    Binary(Box<Expression>, &'static str, Box<Expression>),
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Expression::Number(number) => write!(f, "({number})"),
            Expression::Name(name) => write!(f, "{name}"),
            Expression::Defined(name) => write!(f, "defined({name})"),
            Expression::Text(name, test, value) => write!(f, "({name}{test}{value})"),
            Expression::Unary(sign, inner) => write!(f, "({sign}{inner})"),
            Expression::Binary(left, operator, right) => write!(f, "({left} {operator} {right})"),
        }
    }
}

fn passes(ordering: Ordering, test: &str) -> f64 {
    let passes = match test {
        "<" => ordering.is_lt(),
        "<=" => ordering.is_le(),
        ">" => ordering.is_gt(),
        ">=" => ordering.is_ge(),
        "==" => ordering.is_eq(),
        _ => ordering.is_ne(),
    };
    passes.into()
}

/// The resources that a select names.
pub fn named(schema: &Schema, select: &Expression) -> Vec<ResourceId> {
    select.to_string().split(|c: char| !c.is_alphanumeric()).filter_map(|word| schema.find(word)).collect()
}

pub struct Judge<'a> {
    pub schema: &'a Schema,
    pub host: &'a Host,
}

impl Judge<'_> {
    fn value(&self, name: &str) -> &Value {
        self.host.get(self.schema.find(name).unwrap())
    }

    fn number(&self, name: &str) -> Option<f64> {
        match self.value(name) {
            Value::Number(raw) if name == "r15s" => {
                Some(run_queue::effective(*raw, self.number("ncpus").unwrap_or(1.0)))
            }
            Value::Number(number) => Some(*number),
            Value::Unknown if !self.schema[self.schema.find(name).unwrap()].is_feature() => None,
            other => Some(other.is_defined().into()),
        }
    }

    fn evaluate(&self, expression: &Expression) -> Option<f64> {
        let is_true = |expression| self.evaluate(expression).map(|value| value != 0.0);
        let value = match expression {
            Expression::Number(number) => *number,
            Expression::Name(name) => self.number(name)?,
            Expression::Defined(name) => self.value(name).is_defined().into(),
            Expression::Text(_, _, value) if value == "any" => 1.0,
            Expression::Text("hname", test, value) => {
                passes(self.host.name.as_str().to_lowercase().cmp(&value.to_lowercase()), test)
            }
            Expression::Text(name, test, value) => passes(self.value(name).text()?.cmp(value), test),
            Expression::Unary("!", inner) => (!is_true(inner)?).into(),
            Expression::Unary(_, inner) => -self.evaluate(inner)?,
            Expression::Binary(left, junction @ ("&&" | "||"), right) => {
                match (is_true(left), is_true(right), *junction == "||") {
                    (Some(value), _, deciding) | (_, Some(value), deciding) if value == deciding => deciding.into(),
                    (left, right, _) => left.and(right)?.into(),
                }
            }
            Expression::Binary(left, operator, right) => match (self.evaluate(left)?, *operator, self.evaluate(right)?)
            {
                (left, "+", right) => left + right,
                (left, "-", right) => left - right,
                (left, "*", right) => left * right,
                (_, "/", 0.0) => return None,
                (left, "/", right) => left / right,
                (left, test, right) => passes(left.partial_cmp(&right)?, test),
            },
        };
        Some(value)
    }

    /// Whether the host matches, for a job from a host of type `from`.
    pub fn selects(&self, select: &Expression, named: &[ResourceId], from: Option<&str>) -> bool {
        let is_available = self.value("status").text() != Some("unavail") || named.contains(&builtin::STATUS);
        let is_admitted = self.host.values.iter().all(|(id, value)| *value != Value::Exclusive || named.contains(id));
        let any_type = from.is_none() || named.iter().any(|&id| self.schema[id].kind != Kind::Number);
        is_available
            && is_admitted
            && (any_type || self.value("type").text() == from)
            && self.evaluate(select).is_some_and(|value| value != 0.0)
    }

    /// What the host is sorted by under `order`: smaller first, and unknown last.
    pub fn sort_key(&self, order: &[String]) -> Vec<(bool, f64)> {
        let key = |key: &String| {
            let name = key.trim_start_matches('-');
            let mut value = self.number(name);
            if name == "r15s" {
                value = value.map(|effective| (effective + 1.0) / self.number("cpuf").unwrap_or(1.0));
            }
            let is_rising =
                (self.schema[self.schema.find(name).unwrap()].better == Better::Less) != key.starts_with('-');
            (value.is_none(), value.map_or(0.0, |value| if is_rising { value } else { -value }))
        };
        order.iter().map(key).collect()
    }
}
