//! LSF's resource requirement language: parse, merge, normalise, lint and print.
//!
//! A select is read in two steps. The first knows only the grammar; the second knows the resources, and decides what
//! `health == ok` or a bare `lic` means. The result is a [`Condition`] with no negation above its leaves, which is
//! what lets the matcher treat unknown as "not true" and work on plain sets of hosts.

mod bind;
mod context;
mod diagnostic;
mod forms;
mod number;
mod queue;
mod requirement;
mod scanner;
mod sections;
mod select;

pub use context::{Context, Submitter};
pub use diagnostic::Diagnostic;
pub use number::Number;
pub use requirement::{Alternative, Compound, Form, Part, Requirement};
pub use sections::{Simple, affinity, compute_units, order, residency, shape, span, usage};
pub use select::condition::{Arithmetic, Comparison, Condition, Literal, Quantity};

use diagnostic::Fault;
use scanner::Scanner;

/// The longest requirement string.
pub const MAX_BYTES: usize = 4 << 20;
/// How deep brackets and signs may nest.
pub const MAX_NESTING: usize = 200;

/// Reads one requirement into its normal form.
pub fn read(text: &str, context: &Context) -> Result<Requirement, Diagnostic> {
    Ok(parse(&[text], context, &mut Vec::new())?.normalised(context))
}

/// Reads an expression that stands alone, such as a host's `ACCEPT`.
pub fn read_condition(text: &str, context: &Context) -> Result<Condition, Diagnostic> {
    let mut scanner = Scanner::new(text);
    let read = select::read(&mut scanner, context)
        .and_then(|condition| if scanner.is_done() { Ok(condition) } else { Err(scanner.expected("the end")) });
    read.map(|condition| select::simplified(condition, context)).map_err(|fault| fault.in_text(text))
}

/// Merges the strings of several `-R` options into one normal form, and says what is doubtful about them.
pub fn read_all(texts: &[impl AsRef<str>], context: &Context) -> Result<(Requirement, Vec<Diagnostic>), Diagnostic> {
    let mut warnings = Vec::new();
    let requirement = parse(texts, context, &mut warnings)?.normalised(context);
    warnings.extend(requirement.never_true());
    Ok((requirement, warnings))
}

/// Merges the strings as they are written. Nothing is simplified, and no default is added.
pub fn parse(
    texts: &[impl AsRef<str>],
    context: &Context,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Requirement, Diagnostic> {
    let mut merged = Simple::default();
    for text in texts.iter().map(AsRef::as_ref) {
        let mut scanner = Scanner::new(text);
        let outcome = match text.len() {
            length if length > MAX_BYTES => {
                Err(Fault::new(0..1, format!("a requirement has at most {MAX_BYTES} bytes")))
            }
            _ => forms::requirement(&mut scanner, context, &mut merged, texts.len() > 1),
        };
        let whole = outcome.map_err(|fault| fault.in_text(text))?;
        warnings.extend(scanner.warning.map(|warning| warning.in_text(text)));
        if let Some(whole) = whole {
            return Ok(whole);
        }
    }
    Ok(Requirement::Single(Form::Simple(merged)))
}
