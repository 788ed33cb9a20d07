//! When one condition follows from another. It may miss a case, but never claims a false one, even for unknown values.

use std::cmp::Ordering;

use ahash::AHashMap;
use itertools::Either;

use crate::{Comparison, Condition, Literal, Quantity};

/// Up to this many terms, each is compared with every other.
const PAIRWISE_TERMS: usize = 32;
/// The leaves that one question may look at, which keeps nested conditions from taking quadratic time.
const FUEL: u32 = 256;

/// A condition, or its negation.
#[derive(Clone, Copy)]
pub struct Claim<'a>(pub &'a Condition, pub bool);

#[derive(PartialEq, Eq, Hash)]
enum Subject<'a> {
    Number(&'a Quantity),
    Text(&'a str),
}

enum Bound<'a> {
    Number(f64),
    Text(&'a str),
}

impl<'a> Claim<'a> {
    pub fn implies(self, other: Claim) -> bool {
        self.implies_within(other, &mut { FUEL })
    }

    fn implies_within(self, other: Claim, fuel: &mut u32) -> bool {
        let Some(left) = fuel.checked_sub(1) else { return false };
        *fuel = left;
        match (self.members(), other.members()) {
            (_, Some((true, mut all))) => all.all(|member| self.implies_within(member, fuel)),
            (Some((false, mut any)), _) => any.all(|member| member.implies_within(other, fuel)),
            (None, None) => self.leaf_implies(other),
            (all, any) => {
                any.is_some_and(|(_, mut any)| any.any(|member| self.implies_within(member, fuel)))
                    || all.is_some_and(|(_, mut all)| all.any(|member| member.implies_within(other, fuel)))
            }
        }
    }

    /// The members of a junction, and whether all of them are claimed.
    fn members(self) -> Option<(bool, impl Iterator<Item = Claim<'a>>)> {
        let (is_all, members) = match self.0 {
            Condition::All(members) => (self.1, members),
            Condition::Any(members) => (!self.1, members),
            _ => return None,
        };
        Some((is_all, members.iter().map(move |member| Claim(member, self.1))))
    }

    fn leaf_implies(self, other: Claim) -> bool {
        if let (Some((subject, test, bound)), Some((other_subject, other_test, other_bound))) =
            (self.bound(), other.bound())
        {
            let ordering = match (bound, other_bound) {
                _ if subject != other_subject => return false,
                (Bound::Number(a), Bound::Number(b)) => a.total_cmp(&b),
                (Bound::Text(a), Bound::Text(b)) if subject == Subject::Text("hname") => {
                    a.to_ascii_lowercase().cmp(&b.to_ascii_lowercase())
                }
                (Bound::Text(a), Bound::Text(b)) => a.cmp(b),
                _ => return false,
            };
            // How the values that pass the first test can compare with the second bound.
            let outcomes = match ordering {
                Ordering::Equal => test as u8,
                Ordering::Less if !test.accepts(Ordering::Greater) => Comparison::Less as u8,
                Ordering::Greater if !test.accepts(Ordering::Less) => Comparison::Greater as u8,
                _ => return false,
            };
            return outcomes & !(other_test as u8) == 0;
        }
        match (self.0, other.0) {
            (Condition::Flag { resource: a, wanted: a_wanted }, Condition::Flag { resource: b, wanted: b_wanted })
            | (
                Condition::Defined { resource: a, wanted: a_wanted },
                Condition::Defined { resource: b, wanted: b_wanted },
            ) => a == b && (*a_wanted == self.1) == (*b_wanted == other.1),
            (a, b) => self.1 == other.1 && a == b,
        }
    }

    /// The claim as a test of something against a constant.
    fn bound(self) -> Option<(Subject<'a>, Comparison, Bound<'a>)> {
        let (subject, comparison, bound) = match self.0 {
            Condition::Compare { left, comparison, right } => {
                (Subject::Number(left), comparison, Bound::Number(right.constant()?))
            }
            Condition::Text { resource, comparison, value: Literal::Text(text) } => {
                (Subject::Text(resource), comparison, Bound::Text(text))
            }
            _ => return None,
        };
        Some((subject, if self.1 { *comparison } else { comparison.negated() }, bound))
    }
}

type Strongest<'a> = AHashMap<Subject<'a>, [Option<usize>; 3]>;

/// Which of a junction's terms are worth asking whether they imply another.
pub struct Witnesses<'a> {
    terms: &'a [Condition],
    /// For a long junction: the strongest lower bound, equality and upper bound on each subject, and the first of
    /// each run of identical terms.
    index: Option<(Strongest<'a>, AHashMap<&'a Condition, usize>)>,
}

impl<'a> Witnesses<'a> {
    /// For `terms` that are all claimed to be `sense`.
    pub fn new(terms: &'a [Condition], sense: bool) -> Self {
        let index = (terms.len() > PAIRWISE_TERMS).then(|| {
            let (mut strongest, mut firsts) = (Strongest::new(), AHashMap::new());
            for (place, term) in terms.iter().enumerate() {
                firsts.entry(term).or_insert(place);
                let Some((subject, test, _)) = Claim(term, sense).bound() else { continue };
                let side = match test {
                    Comparison::Different => continue,
                    Comparison::Equal => 0,
                    Comparison::Less | Comparison::AtMost => 1,
                    Comparison::Greater | Comparison::AtLeast => 2,
                };
                let best = &mut strongest.entry(subject).or_default()[side];
                if best.is_none_or(|best| side > 0 && !Claim(&terms[best], sense).implies(Claim(term, sense))) {
                    *best = Some(place);
                }
            }
            (strongest, firsts)
        });
        Witnesses { terms, index }
    }

    /// The places of the witnesses against the term at `place`.
    pub fn against(&self, place: usize) -> impl Iterator<Item = usize> {
        let places = match &self.index {
            None => Either::Left(0..self.terms.len()),
            Some((strongest, firsts)) => {
                let term = &self.terms[place];
                let bounds = Claim(term, true).bound().and_then(|(subject, ..)| strongest.get(&subject).copied());
                Either::Right(bounds.into_iter().flatten().flatten().chain([firsts[term]]))
            }
        };
        places.filter(move |&witness| witness != place)
    }
}
