//! Selects that are valid but cannot be what was meant.

use super::implication::{Claim, Witnesses};
use crate::{Condition, Diagnostic, diagnostic::Fault};

/// A warning if no host could ever pass `select`.
pub(crate) fn never_true(select: &Condition) -> Option<Diagnostic> {
    let reason = contradiction(select)?;
    let text = format!("select[{select}]");
    Some(Fault::new("select[".len()..text.len() - 1, "this select can never be true").help(reason).in_text(&text))
}

fn contradiction(condition: &Condition) -> Option<String> {
    match condition {
        Condition::Constant(false) | Condition::Anything { wanted: false, .. } => {
            Some("it is false for every host".into())
        }
        Condition::Any(members) => members.iter().map(contradiction).collect::<Option<Vec<_>>>()?.into_iter().next(),
        Condition::All(terms) => terms.iter().find_map(contradiction).or_else(|| {
            let witnesses = Witnesses::new(terms, true);
            let pairs = (0..terms.len()).flat_map(|place| witnesses.against(place).map(move |other| (place, other)));
            let mut pairs = pairs.map(|(place, other)| (&terms[place], &terms[other]));
            let (term, other) = pairs.find(|(term, other)| Claim(other, true).implies(Claim(term, false)))?;
            Some(format!("`{:.80}` contradicts `{:.80}`", term.to_string(), other.to_string()))
        }),
        _ => None,
    }
}
