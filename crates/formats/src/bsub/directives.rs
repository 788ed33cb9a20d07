//! The `#BSUB` lines of a script.
//!
//! They count wherever a shell would see a comment. Within a here-document or a quoted string they are text, and
//! usually meant for the jobs that the script submits.

use super::DASHES;

/// What a script says to `bsub`.
#[derive(Debug, Default, PartialEq)]
pub struct Directives {
    /// Its `#BSUB` lines.
    pub lines: Vec<Directive>,
    /// Whether a line would be one in capitals. It may have been turned off on purpose.
    pub has_lower_case_line: bool,
    /// The numbers of the lines that continue a `#BSUB` line and are no comments, so that a shell would run them.
    pub bare_continuations: Vec<usize>,
}

/// One `#BSUB` line, with the lines that continue it.
#[derive(Debug, PartialEq)]
pub struct Directive {
    /// Its number, from 1.
    pub line: usize,
    /// What follows `#BSUB`.
    pub options: String,
}

impl Directives {
    /// Finds them.
    pub fn of(script: &str) -> Self {
        let mut found = Directives::default();
        let mut quoting = Quoting::default();
        // Only the lines up to the last that could be a directive need reading, and most of a long script is after it.
        let is_candidate = |line: &&str| options_on(line).is_some() || is_in_lower_case(line);
        let lines: Vec<&str> = script.lines().collect();
        let Some(last) = lines.iter().rposition(is_candidate) else { return found };
        let mut next = 0;
        while next <= last {
            let line = lines[next];
            next += 1;
            if !quoting.is_open()
                && let Some(options) = options_on(line)
            {
                let mut directive = Directive { line: next, options: options.into() };
                while let Some(length) = directive.options.trim_end().strip_suffix('\\').map(str::len) {
                    directive.options.truncate(length);
                    let Some(more) = lines.get(next) else { break };
                    next += 1;
                    let comment = more.trim_start().strip_prefix('#');
                    if comment.is_none() {
                        found.bare_continuations.push(next);
                    }
                    directive.options += options_on(more).or(comment).unwrap_or(more);
                }
                found.lines.push(directive);
            } else {
                found.has_lower_case_line |= !quoting.is_open() && is_in_lower_case(line);
                for delimiter in quoting.read(line) {
                    // With no such line the `<<` was a shift, or belongs to another language.
                    let length = lines[next..].iter().position(|line| line.trim() == delimiter);
                    next += length.map_or(0, |length| length + 1);
                }
            }
        }
        found
    }

    /// Whether the script has anything that is, or looks like, a `#BSUB` line.
    pub fn are_present(&self) -> bool {
        !self.lines.is_empty() || self.has_lower_case_line
    }
}

fn is_in_lower_case(line: &str) -> bool {
    options_on(line).is_none() && line.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("#bsub -"))
}

/// The options on a line, if it has the form of a `#BSUB` line.
fn options_on(line: &str) -> Option<&str> {
    let comment = line.trim_start().strip_prefix('#')?;
    let options = comment.trim_start().strip_prefix("BSUB")?;
    // `# BSUB options` is prose, but `#BSUB n 2` is a slip that must not pass for it.
    let is_meant = comment.starts_with("BSUB") && options.starts_with(char::is_whitespace);
    (is_meant || options.trim_start().starts_with(|c| c == '-' || DASHES.contains(&c))).then_some(options)
}

/// The most here-documents that are looked for. Each that has no end costs a pass over the script.
const MAX_HERE_DOCUMENTS: usize = 1000;

/// As much of a shell's reading as tells code from quoted text.
#[derive(Default)]
struct Quoting {
    open_quote: Option<char>,
    here_documents: usize,
}

impl Quoting {
    fn is_open(&self) -> bool {
        self.open_quote.is_some()
    }

    /// Reads a line, and gives the delimiters of the here-documents that start after it.
    fn read(&mut self, line: &str) -> Vec<String> {
        let mut delimiters = Vec::new();
        let mut characters = line.char_indices();
        while let Some((place, character)) = characters.next() {
            match (self.open_quote, character) {
                (Some(quote), _) if character == quote => self.open_quote = None,
                (None | Some('"'), '\\') => _ = characters.next(),
                (Some(_), _) => {}
                (None, '\'' | '"') => self.open_quote = Some(character),
                (None, '#') if place == 0 || line[..place].ends_with(char::is_whitespace) => break,
                (None, '<') if !line[..place].ends_with('<') && self.here_documents < MAX_HERE_DOCUMENTS => {
                    if let Some(delimiter) = here_document_delimiter(&line[place..]) {
                        self.here_documents += 1;
                        delimiters.push(delimiter);
                    }
                }
                (None, _) => {}
            }
        }
        delimiters
    }
}

/// The `EOF` of `<<EOF`, `<<- 'EOF'` or `<<\EOF` at the start of `text`.
fn here_document_delimiter(text: &str) -> Option<String> {
    let word = text.strip_prefix("<<")?.trim_start_matches(['-', '~']).trim_start();
    let delimiter = match word.chars().next()? {
        quote @ ('\'' | '"') => word[1..].split(quote).next()?,
        _ => word.split(|c: char| c.is_whitespace() || ";&|<>()".contains(c)).next()?,
    };
    Some(delimiter.replace('\\', "")).filter(|delimiter| !delimiter.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(script: &str) -> Vec<String> {
        Directives::of(script).lines.into_iter().map(|directive| directive.options.trim().into()).collect()
    }

    #[test]
    fn lines_in_here_documents_and_strings_are_text() {
        let script = "#BSUB -J a\nset -e # it's on\nbsub <<-'END' >log\n#BSUB -W 1\ndon't\n\tEND\n\
            echo \"\n#BSUB -W 2\n\" | bsub\nx=$((1 << n)); cat <<< word\n#BSUB -q b\n";
        assert_eq!(options(script), ["-J a", "-q b"]);
    }

    #[test]
    fn a_line_that_ends_in_a_backslash_goes_on() {
        let script = "#BSUB -n 2 \\\n#BSUB -q a \\\n#  -R \"x \\\n  y\"\ntrue\n";
        assert_eq!(options(script), ["-n 2  -q a   -R \"x   y\""]);
        assert_eq!(Directives::of(script).bare_continuations, [4]);
    }
}
