//! `order[!-slots:mem]`

use std::fmt;

use itertools::Itertools;
use model::{Kind, Text};

use crate::{
    Context,
    scanner::{Parsed, Scanner},
};

const MAX_KEYS: usize = 64;

/// Which hosts are best.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Order {
    /// Each key breaks the ties of those before it.
    pub keys: Vec<Key>,
    /// `!`: rank the hosts again before each job.
    pub per_job: bool,
}

/// One key of an [`Order`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// A number.
    pub resource: Text,
    /// `-`: worst first.
    pub reversed: bool,
}

impl Order {
    /// The order of a requirement that gives none: `r15s:pg`.
    pub fn standard() -> Self {
        Order { keys: ["r15s", "pg"].map(|name| Key { resource: name.into(), reversed: false }).into(), per_job: false }
    }
}

pub(super) fn read(s: &mut Scanner, context: &Context, into: &mut Order) -> Parsed<()> {
    into.per_job |= s.eat("!");
    let read_key = |s: &mut Scanner| {
        let reversed = s.eat("-");
        let token = s.expect_word("a resource name")?;
        let named = context.resolve(token.text, token.span())?;
        if let Some(kind) = named.kind().filter(|&kind| kind != Kind::Number) {
            return Err(token.fault(format!("hosts are ordered by numbers, and `{}` is a {kind}", named.name)));
        }
        if into.keys.len() == MAX_KEYS {
            return Err(token.fault(format!("an order has at most {MAX_KEYS} keys")));
        }
        // A key that has been read already can break no tie.
        if into.keys.iter().all(|key| key.resource != named.name) {
            into.keys.push(Key { resource: named.name.into(), reversed });
        }
        Ok(())
    };
    s.separated(":", read_key).map(drop)
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.per_job { "!" } else { "" }, self.keys.iter().format(":"))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.reversed { "-" } else { "" }, self.resource)
    }
}
