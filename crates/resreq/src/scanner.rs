//! The tokens of the language. The scanner always stands at the start of one: each method skips the blanks after.

use std::ops::Range;

use winnow::{
    Parser,
    ascii::{digit0, digit1},
    combinator::{alt, not, opt, terminated},
    error::EmptyError,
    stream::Stream,
    token::{one_of, take, take_while},
};

use crate::{MAX_NESTING, Number, diagnostic::Fault};

pub(crate) type Parsed<T> = Result<T, Fault>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn span(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault::new(self.span(), message)
    }

    /// The number that the token spells, and the megabytes in its size suffix if it has one.
    pub fn number(self) -> Parsed<(f64, Option<f64>)> {
        let (digits, suffix) = model::split_suffix(self.text);
        let number = digits.parse::<f64>().map_err(|_| self.fault(format!("`{}` is not a number", self.text)))?;
        let unknown_suffix =
            || self.fault(format!("`{suffix}` is not a size suffix")).help("use KB, MB, GB, TB, PB, EB or ZB");
        let megabytes =
            (!suffix.is_empty()).then(|| model::megabytes_in(suffix).ok_or_else(unknown_suffix)).transpose()?;
        Ok((number, megabytes))
    }

    /// The number in a resource's `unit`, which is missing if the resource is not a size.
    pub fn amount(self, unit: Option<f64>) -> Parsed<Number> {
        let amount = match (self.number()?, unit) {
            ((number, None), _) => number,
            ((number, Some(megabytes)), Some(unit)) => number * megabytes / unit,
            _ => {
                return Err(self
                    .fault("a size suffix makes no sense here")
                    .help("it is for memory, swap and disk space"));
            }
        };
        Number::new(amount).ok_or_else(|| self.fault("this number is too large"))
    }

    pub fn is_numeric(self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit() || c == '.')
    }
}

pub(crate) struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
    /// Where the last token ended.
    pub end: usize,
    nesting: usize,
    pub warning: Option<Fault>,
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '.'
}

/// A name, number or bare string. Only a number with an exponent has a sign inside it.
fn word<'a>(input: &mut &'a str) -> Result<&'a str, EmptyError> {
    let exponent = (digit1, opt(('.', digit0)), one_of(['e', 'E']), one_of(['+', '-']), digit1);
    let plain = input.bytes().take_while(|&byte| is_word_character(byte.into())).count();
    match input.as_bytes()[..plain] {
        [] => Err(EmptyError),
        [b'0'..=b'9', .., b'e' | b'E'] => {
            alt((terminated(exponent.take(), not(one_of(is_word_character))), take(plain))).parse_next(input)
        }
        _ => Ok(input.next_slice(plain)),
    }
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Scanner { text, rest: text.trim_start(), end: 0, nesting: 0, warning: None }
    }

    pub fn at(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn slice(&self, span: Range<usize>) -> &'a str {
        &self.text[span]
    }

    /// The text that `parser` matches here, if it does.
    #[inline(always)]
    pub fn take<O>(&mut self, mut parser: impl Parser<&'a str, O, EmptyError>) -> Option<Token<'a>> {
        let (start, (rest, _)) = (self.at(), parser.parse_peek(self.rest).ok()?);
        self.end = self.text.len() - rest.len();
        self.rest = if rest.starts_with(|c: char| c.is_ascii_graphic()) { rest } else { rest.trim_start() };
        Some(Token { text: &self.text[start..self.end], start })
    }

    /// Runs `parse`, and steps back if it finds nothing.
    pub fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let before = (self.rest, self.end);
        parse(self).or_else(|| {
            (self.rest, self.end) = before;
            None
        })
    }

    /// What `parse` would find, without moving.
    pub fn peek<T>(&self, parse: impl FnOnce(&mut Self) -> T) -> T {
        parse(&mut Scanner { warning: None, ..*self })
    }

    #[inline(always)]
    pub fn sees(&self, symbol: &str) -> bool {
        self.rest.starts_with(symbol)
    }

    #[inline(always)]
    pub fn eat(&mut self, symbol: &'static str) -> bool {
        self.take(symbol).is_some()
    }

    pub fn expect(&mut self, symbol: &'static str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub fn word(&mut self) -> Option<Token<'a>> {
        self.take(word)
    }

    pub fn expect_word(&mut self, what: &str) -> Parsed<Token<'a>> {
        self.word().ok_or_else(|| self.expected(what))
    }

    /// The inside of a quoted string, if one starts here.
    pub fn quoted(&mut self) -> Parsed<Option<Token<'a>>> {
        let Some(quote) = self.rest.chars().next().filter(|c| matches!(c, '\'' | '"')) else { return Ok(None) };
        let inside = take_while(0.., |c: char| c != quote && !c.is_control());
        let token = self.take((quote, inside, quote));
        match token.ok_or_else(|| Fault::new(self.at()..self.at() + 1, "this quote is never closed"))? {
            empty if empty.text.len() == 2 => Err(empty.fault("missing value: a string cannot be empty")),
            token => Ok(Some(Token { text: &token.text[1..token.text.len() - 1], start: token.start + 1 })),
        }
    }

    /// A bare or quoted string.
    pub fn string(&mut self) -> Parsed<Token<'a>> {
        self.quoted()?.map_or_else(|| self.expect_word("a value"), Ok)
    }

    /// A whole number from `least` up.
    pub fn count(&mut self, least: u32) -> Parsed<u32> {
        let what = format!("a whole number from {least}");
        let token = self.expect_word(&what)?;
        let count = token.text.parse().ok().filter(|&count| count >= least);
        count.ok_or_else(|| token.fault(format!("expected {what}, found `{}`", token.text)))
    }

    /// The meaning of the next word, which must be one of `choices`.
    pub fn keyword<T: Copy>(&mut self, choices: &[(&str, T)]) -> Parsed<(T, Token<'a>)> {
        let words = || choices.iter().map(|(word, _)| *word);
        let what = || format!("one of {}", words().collect::<Vec<_>>().join(", "));
        let token = self.word().ok_or_else(|| self.expected(&what()))?;
        let meaning = choices.iter().find(|(word, _)| *word == token.text).map(|(_, meaning)| (*meaning, token));
        meaning.ok_or_else(|| {
            token.fault(format!("expected {}, found `{}`", what(), token.text)).suggest(token.text, words())
        })
    }

    /// One or more items with `separator` between them.
    pub fn separated<T>(
        &mut self,
        separator: &'static str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Runs `parse` one level further in.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return Err(Fault::new(self.end - 1..self.end, format!("this is nested more than {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    /// Whether a section's name and bracket come next.
    pub fn sees_section(&self) -> bool {
        self.peek(|ahead| ahead.word().is_some() && ahead.sees("["))
    }

    /// The fault of finding the next token where `what` should be.
    #[cold]
    pub fn expected(&self, what: &str) -> Fault {
        let Some(found) = self.peek(|ahead| ahead.take(alt((word, "&&", "||", take(1usize))))) else {
            return Fault::new(self.end..self.end, format!("expected {what}, found the end"));
        };
        found.fault(format!("expected {what}, found `{}`", found.text))
    }
}
