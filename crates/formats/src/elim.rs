//! What an ELIM prints: `N name1 value1 ... nameN valueN`, with any white space between the words.

use model::{MAX_TEXT_BYTES, Text};

const MAX_PAIRS: usize = 10_000;

/// Cuts a stream of bytes into reports.
#[derive(Default)]
pub struct Parser {
    word: Vec<u8>,
    /// The words of the report so far, and how many it must have.
    words: Vec<Text>,
    expected: Option<usize>,
    bytes: usize,
}

impl Parser {
    /// Whether a report has started and not ended.
    pub fn is_mid_report(&self) -> bool {
        self.expected.is_some() || !self.word.is_empty()
    }

    /// The report that this byte completes, if any; or what is wrong with the stream.
    pub fn push(&mut self, byte: u8) -> Result<Option<Vec<(Text, Text)>>, String> {
        if !byte.is_ascii_whitespace() {
            self.word.push(byte);
            self.bytes += 1;
            let is_too_long = self.word.len() > MAX_TEXT_BYTES || self.bytes > 1 << 20;
            return if is_too_long { Err("printed a word or a report that is too long".into()) } else { Ok(None) };
        }
        if self.word.is_empty() {
            return Ok(None);
        }
        let word = Text::from_utf8_lossy(&std::mem::take(&mut self.word));
        match self.expected {
            Some(_) => self.words.push(word),
            None => {
                let pairs = word.parse::<usize>().ok().filter(|&pairs| pairs <= MAX_PAIRS);
                self.expected = Some(
                    2 * pairs.ok_or_else(|| format!("printed {:?} where a count was due", format!("{word:.40}")))?,
                );
            }
        }
        if self.expected != Some(self.words.len()) {
            return Ok(None);
        }
        (self.expected, self.bytes) = (None, 0);
        Ok(Some(itertools::Itertools::tuples(self.words.drain(..)).collect()))
    }
}
