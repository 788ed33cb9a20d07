//! Flattening, folding and dropping, with no change to which hosts match.

use model::Kind;

use super::implication::{Claim, Witnesses};
use crate::{Condition, Context, Number, Quantity};

pub fn simplified(mut condition: Condition, context: &Context) -> Condition {
    Simplifier { context }.condition(&mut condition);
    condition
}

struct Simplifier<'a> {
    context: &'a Context<'a>,
}

fn take(condition: &mut Condition) -> Condition {
    std::mem::replace(condition, Condition::Constant(true))
}

fn take_quantity(quantity: &mut Quantity) -> Quantity {
    std::mem::replace(quantity, Quantity::Resource(Default::default()))
}

impl Simplifier<'_> {
    fn condition(&self, condition: &mut Condition) {
        match condition {
            Condition::All(terms) => *condition = self.junction(std::mem::take(terms), true),
            Condition::Any(terms) => *condition = self.junction(std::mem::take(terms), false),
            Condition::Anything { resource, wanted } if !self.matters(resource, Kind::String) => {
                *condition = Condition::Constant(*wanted);
            }
            Condition::Compare { left, comparison, right } => {
                self.quantity(left);
                self.quantity(right);
                if left.constant().is_some() && right.constant().is_none() {
                    std::mem::swap(left, right);
                    *comparison = comparison.mirrored();
                }
                let Some(bound) = right.constant() else { return };
                let passes = |value: f64| comparison.accepts(value.total_cmp(&bound));
                match left {
                    Quantity::Constant(value) => *condition = Condition::Constant(passes(value.get())),
                    Quantity::Truth(inner) if passes(1.0) && !passes(0.0) => *condition = take(inner),
                    Quantity::Truth(inner) if passes(0.0) && !passes(1.0) => *condition = take(inner).negated(),
                    _ => {}
                }
            }
            _ => {}
        }
    }

    /// Simplifies `&&`, or `||`, which is the same with every claim negated.
    fn junction(&self, mut terms: Vec<Condition>, is_all: bool) -> Condition {
        terms.iter_mut().for_each(|term| self.condition(term));
        let is_alike =
            |term: &Condition| matches!((term, is_all), (Condition::All(_), true) | (Condition::Any(_), false));
        if terms.iter().any(is_alike) {
            for term in std::mem::take(&mut terms) {
                match (term, is_all) {
                    (Condition::All(inner), true) | (Condition::Any(inner), false) => terms.extend(inner),
                    (term, _) => terms.push(term),
                }
            }
        }
        terms.retain(|term| *term != Condition::Constant(is_all));
        if terms.contains(&Condition::Constant(!is_all)) {
            terms.retain(|term| {
                matches!(term, Condition::Constant(_)) || self.names_more_than(term, &Condition::Constant(true))
            });
        }
        // A long list is searched less thoroughly than the short one that it may become.
        while self.drop_implied(&mut terms, is_all) {}
        match terms.len() {
            0 => Condition::Constant(is_all),
            1 => terms.remove(0),
            _ if is_all => Condition::All(terms),
            _ => Condition::Any(terms),
        }
    }

    /// Drops each term that another makes pointless, the later of two equals, and says whether there was one.
    fn drop_implied(&self, terms: &mut Vec<Condition>, sense: bool) -> bool {
        if !share_a_name(terms) {
            return false;
        }
        let (witnesses, mut dropped) = (Witnesses::new(terms, sense), Vec::new());
        for (place, term) in terms.iter().enumerate().rev() {
            let mut standing = witnesses.against(place).filter(|&witness| dropped.get(witness) != Some(&true));
            if standing
                .any(|w| Claim(&terms[w], sense).implies(Claim(term, sense)) && !self.names_more_than(term, &terms[w]))
            {
                drop(standing);
                dropped.resize(terms.len(), false);
                dropped[place] = true;
            }
        }
        drop(witnesses);
        let mut marks = dropped.iter();
        terms.retain(|_| marks.next() != Some(&true));
        !dropped.is_empty()
    }

    /// Whether naming this resource admits hosts by itself: `unavail` ones, or those that are kept for it. With no
    /// tables to ask, any site resource might be exclusive.
    fn matters(&self, name: &str, used_as: Kind) -> bool {
        name == "status" || self.context.find(name).map_or(used_as != Kind::String, |(_, resource)| resource.exclusive)
    }

    fn names_more_than(&self, term: &Condition, other: &Condition) -> bool {
        term != other && term.any_name(&mut |name, used_as| self.matters(name, used_as) && !other.names(name))
    }

    fn quantity(&self, quantity: &mut Quantity) {
        match quantity {
            Quantity::Constant(_) | Quantity::Resource(_) => {}
            Quantity::Truth(condition) => {
                self.condition(condition);
                if let Condition::Constant(value) = **condition {
                    fold(quantity, f64::from(u8::from(value)));
                }
            }
            Quantity::Negated(inner) => {
                self.quantity(inner);
                match &mut **inner {
                    Quantity::Constant(value) => {
                        let negated = -value.get();
                        fold(quantity, negated);
                    }
                    Quantity::Negated(twice) => *quantity = take_quantity(twice),
                    _ => {}
                }
            }
            Quantity::Chain(first, rest) => {
                self.quantity(first);
                rest.iter_mut().for_each(|(_, operand)| self.quantity(operand));
                if let Quantity::Chain(inner_first, inner_rest) = &mut **first
                    && inner_rest[0].0.binds_tightly() == rest[0].0.binds_tightly()
                {
                    rest.splice(..0, inner_rest.drain(..));
                    **first = take_quantity(inner_first);
                }
                // Only from the left: regrouping would round differently.
                let folds = rest.iter().take_while(|(operation, operand)| {
                    first.constant().zip(operand.constant()).is_some_and(|(a, b)| fold(first, operation.apply(a, b)))
                });
                let folded = folds.count();
                rest.drain(..folded);
                if rest.is_empty() {
                    *quantity = take_quantity(first);
                }
            }
        }
    }
}

/// Whether two terms might be about the same thing. Most selects have no such pair, and need no closer look.
fn share_a_name(terms: &[Condition]) -> bool {
    let mut seen = 0u128;
    terms.iter().any(|term| {
        let mut marks = 0;
        term.any_name(&mut |name, _| {
            marks |= 1 << (name.bytes().fold(0u8, |sum, byte| sum.wrapping_mul(11).wrapping_add(byte)) % 128);
            false
        });
        let is_shared = marks == 0 || seen & marks != 0;
        seen |= marks;
        is_shared
    })
}

/// Makes `quantity` the constant `value`, if a requirement could spell that.
fn fold(quantity: &mut Quantity, value: f64) -> bool {
    Number::new(value).map(|number| *quantity = Quantity::Constant(number)).is_some()
}
