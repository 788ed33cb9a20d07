//! `resident[db=nr]` and `prefer[db=nr]`

use std::fmt;

use model::Text;

use super::{assigned, write_settings};
use crate::{
    Literal,
    scanner::{Parsed, Scanner},
};

const MAX_LABELS: usize = 64;

/// Labels, each with one value. They are the jobs' own, and need not be resources.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Residency(pub Vec<(Text, Text)>);

pub(super) fn read(s: &mut Scanner, into: &mut Residency) -> Parsed<()> {
    let read_label = |s: &mut Scanner| {
        let label = s.expect_word("a label")?;
        let value = assigned(s, Scanner::string)?.text;
        match into.0.iter().find(|(earlier, _)| *earlier == label.text) {
            Some((_, earlier)) if *earlier != value => {
                return Err(label.fault(format!("`{}` has two values", label.text)));
            }
            Some(_) => {}
            None if into.0.len() == MAX_LABELS => {
                return Err(label.fault(format!("a job has at most {MAX_LABELS} labels")));
            }
            None => into.0.push((label.text.into(), value.into())),
        }
        Ok(())
    };
    s.separated(":", read_label).map(drop)
}

impl fmt::Display for Residency {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_settings(f, self.0.iter().map(|(label, value)| Some(format!("{label}={}", Literal::Text(value.clone())))))
    }
}
