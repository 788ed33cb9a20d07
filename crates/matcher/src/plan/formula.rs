//! A term as ANDs and ORs of tables.

use smallvec::{SmallVec, smallvec};

/// Bit `id % 64` of sheet `id / 64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableId(pub u32);

impl TableId {
    pub const EVERY_HOST: TableId = TableId(0);
    pub const NO_HOST: TableId = TableId(1);
    /// The first that a ladder may have.
    pub const FIRST_FREE: u32 = 2;

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListId(pub usize);

/// `((t0 & t1 | t2) & t3 | t4) ...`: the shape of a table, a threshold and most alternatives, which one pass computes.
#[derive(Clone, Debug)]
pub struct Chain(pub SmallVec<[TableId; 7]>);

impl Chain {
    pub fn of(table: TableId) -> Self {
        Chain(smallvec![table])
    }

    pub fn push(&mut self, and: TableId, or: TableId) {
        match &mut self.0[..] {
            [.., _, last] if and == TableId::EVERY_HOST && *last == TableId::NO_HOST => *last = or,
            _ => self.0.extend([and, or]),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Formula {
    Chain(Chain),
    /// The hosts in a list.
    Among(ListId),
    /// The hosts that are not in a list.
    Except(ListId),
    All(Vec<Formula>),
    Any(Vec<Formula>),
}

impl Formula {
    /// `All` or `Any` of `members`, with the plain tables among them drawn into one chain.
    pub fn junction(members: Vec<Formula>, is_all: bool) -> Formula {
        let (mut tables, mut others) = (Vec::new(), Vec::new());
        for member in members {
            match member {
                Formula::Chain(Chain(only)) if only.len() == 1 => tables.push(only[0]),
                other => others.push(other),
            }
        }
        let mut tables = tables.into_iter();
        if !others.iter().any(|other| matches!(other, Formula::Chain(_))) {
            others.extend(tables.next().map(|first| Formula::Chain(Chain::of(first))));
        }
        if let Some(Formula::Chain(chain)) = others.iter_mut().find(|other| matches!(other, Formula::Chain(_))) {
            tables.for_each(|table| match is_all {
                true => chain.push(table, TableId::NO_HOST),
                false => chain.push(TableId::EVERY_HOST, table),
            });
        }
        match others.len() {
            1 => others.remove(0),
            _ if is_all => Formula::All(others),
            _ => Formula::Any(others),
        }
    }
}
