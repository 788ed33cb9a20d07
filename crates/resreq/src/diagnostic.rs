use std::{fmt, ops::Range};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// How much of a long requirement is shown on each side of a fault, in bytes.
const MARGIN: usize = 60;

/// A fault at a place in the text that is being read. It is boxed to keep every parser's result small.
#[derive(Debug)]
pub(crate) struct Fault(Box<(Range<usize>, String, Option<String>)>);

impl Fault {
    #[cold]
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Fault(Box::new((span, message.into(), None)))
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.2 = Some(help.into());
        self
    }

    pub fn suggest<'a>(self, word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match model::nearest(word, candidates) {
            Some(nearest) => self.help(format!("did you mean `{nearest}`?")),
            None => self,
        }
    }

    pub fn in_text(self, text: &str) -> Diagnostic {
        let (span, mut message, help) = *self.0;
        message.truncate(message.floor_char_boundary(400));
        let start = text.floor_char_boundary(span.start);
        let end = text.ceil_char_boundary(span.end.min(start + MARGIN));
        let shown = text.floor_char_boundary(start.saturating_sub(MARGIN))..text.ceil_char_boundary(end + MARGIN);
        let printable = |part: &str| part.replace(char::is_control, " ");
        let dots = |is_cut| if is_cut { "..." } else { "" };
        let before = format!("{}{}", dots(shown.start > 0), printable(&text[shown.start..start]));
        let (marked, after) = (printable(&text[start..end]), printable(&text[end..shown.end]));
        Diagnostic {
            column: text[..start].chars().count() + 1,
            message: printable(&message),
            help: help.as_deref().map(printable),
            excerpt: format!("{before}{marked}{after}{}", dots(shown.end < text.len())).into(),
            marked: before.len()..before.len() + marked.len(),
        }
    }
}

/// An error or warning about a requirement. It displays as one line.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// The character at which the trouble starts, from 1.
    pub column: usize,
    /// The cause.
    pub message: String,
    /// The way out, if one is known.
    pub help: Option<String>,
    excerpt: Box<str>,
    marked: Range<usize>,
}

impl Diagnostic {
    /// Several lines that point at the place, headed `error`.
    pub fn as_error(&self) -> String {
        self.render(Level::ERROR)
    }

    /// The same, headed `warning`.
    pub fn as_warning(&self) -> String {
        self.render(Level::WARNING)
    }

    /// The name of the section that it is in, if that is near enough to be seen.
    pub fn section(&self) -> Option<&str> {
        let (before, within) = self.excerpt[..self.marked.start].rsplit_once('[')?;
        before
            .trim_end()
            .rsplit(|c: char| !c.is_ascii_alphabetic())
            .next()
            .filter(|name| !name.is_empty() && !within.contains(']'))
    }

    fn render(&self, level: Level) -> String {
        let mark = AnnotationKind::Primary.span(self.marked.clone()).label(self.help.as_deref());
        let report = level.primary_title(&self.message).element(Snippet::source(&*self.excerpt).annotation(mark));
        Renderer::plain().term_width(4 * MARGIN).render(&[report])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "column {}: {}", self.column, self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Diagnostic {}
