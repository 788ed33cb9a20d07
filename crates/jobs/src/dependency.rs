//! `bsub -w "done(12) && !exit(prepare*, > 1)"`

use std::cmp::Ordering;

use model::Text;
use serde::{Deserialize, Serialize};
use winnow::{
    ascii::{dec_int, multispace0},
    combinator::{alt, delimited, fail, opt, preceded, repeat, separated},
    prelude::*,
    token::take_till,
};

use crate::{Array, Job, State};

const MOST_DEPTH: usize = 32;

/// A condition on other jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Dependency {
    /// `&&`
    All(Vec<Dependency>),
    /// `||`
    Any(Vec<Dependency>),
    /// `!`
    Not(Box<Dependency>),
    /// A test of one job, or of every element of an array. It is false until that job gets there.
    Test(Test, Target),
    /// A test whose answer can no longer change.
    Settled(bool),
}

/// What is asked of a job.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Test {
    /// It has started.
    Started,
    /// It has finished in any way.
    Ended,
    /// It is `DONE`.
    Done,
    /// It is `EXIT`, perhaps with one of certain codes.
    Exited(Option<ExitCodes>),
}

/// The `> 2` in `exit(12, > 2)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ExitCodes {
    /// How a job's code may compare with `code`.
    pub comparison: Comparison,
    /// The code that is named.
    pub code: i32,
}

/// The outcomes of a comparison that an operator accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Comparison {
    less: bool,
    equal: bool,
    greater: bool,
}

impl ExitCodes {
    fn contain(self, code: i32) -> bool {
        match code.cmp(&self.code) {
            Ordering::Less => self.comparison.less,
            Ordering::Equal => self.comparison.equal,
            Ordering::Greater => self.comparison.greater,
        }
    }
}

/// The job or array that a test is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    /// The submission's number.
    pub number: u32,
    /// The index of one of its elements, if not all are meant.
    pub index: Option<u32>,
}

/// How the text names jobs.
#[derive(Clone, Debug, PartialEq)]
pub enum Named {
    /// By the number that `bsub` printed.
    Number(u32),
    /// By name, where `*` stands for anything.
    Name(Text),
}

impl Test {
    /// The answer for one job, once that can no longer change.
    pub fn of(&self, job: &Job) -> Option<bool> {
        let has_code = |codes: &ExitCodes| job.exit_code().is_some_and(|code| codes.contain(code));
        match self {
            Test::Started if job.has_started() => Some(true),
            _ if !job.state().is_finished() => None,
            Test::Started => Some(false),
            Test::Ended => Some(true),
            Test::Done => Some(job.state() == State::Done),
            Test::Exited(code) => Some(job.state() == State::Exited && code.as_ref().is_none_or(has_code)),
        }
    }
}

impl Dependency {
    /// Reads one. `find` gives the submissions that a name or number stands for, of which all must pass.
    pub fn read(
        text: &str,
        mut find: impl FnMut(&Named, Option<u32>) -> Result<Vec<u32>, String>,
    ) -> Result<Self, String> {
        let mut reader = Reader { find: &mut find, fault: None };
        let read = (|input: &mut &str| reader.any(input, 0)).parse(text);
        let place = |offset: usize| {
            let known = "done(JOB), ended(JOB), exit(JOB[, [OP] CODE]), started(JOB), `!`, `&&` and `||`";
            format!(
                "cannot read `{:.40}`; a dependency is made of {known}",
                &text[text[..offset].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len()..]
            )
        };
        reader.fault.map_or(Ok(()), Err).and(read.map_err(|error| place(error.offset())))
    }

    /// Each test that is still open.
    pub fn for_each_test(&mut self, visit: &mut impl FnMut(&Test, Target) -> Option<bool>) {
        match self {
            Dependency::All(members) | Dependency::Any(members) => {
                members.iter_mut().for_each(|member| member.for_each_test(visit))
            }
            Dependency::Not(member) => member.for_each_test(visit),
            Dependency::Test(test, target) => {
                visit(test, *target).into_iter().for_each(|answer| *self = Dependency::Settled(answer))
            }
            Dependency::Settled(_) => {}
        }
    }

    /// Whether it holds now.
    pub fn holds(&self) -> bool {
        self.given(false, false)
    }

    /// Whether it may yet hold.
    pub fn is_possible(&self) -> bool {
        self.given(true, false)
    }

    /// Its value if each open test is taken as `open`, or under a `!` as `negated`.
    fn given(&self, open: bool, negated: bool) -> bool {
        match self {
            Dependency::All(members) => members.iter().all(|member| member.given(open, negated)),
            Dependency::Any(members) => members.iter().any(|member| member.given(open, negated)),
            Dependency::Not(member) => !member.given(negated, open),
            Dependency::Test(..) => open,
            Dependency::Settled(answer) => *answer,
        }
    }
}

type Finder<'a> = &'a mut dyn FnMut(&Named, Option<u32>) -> Result<Vec<u32>, String>;

struct Reader<'a> {
    find: Finder<'a>,
    fault: Option<String>,
}

fn token<'a>(text: &'static str) -> impl Parser<&'a str, &'a str, winnow::error::ContextError> {
    delimited(multispace0, text, multispace0)
}

fn reference<'a>(input: &mut &'a str) -> winnow::Result<(&'a str, bool)> {
    let quoted = |quote: char| delimited(quote, take_till(1.., quote), quote).map(|name| (name, true));
    let bare = take_till(1.., |c: char| c.is_whitespace() || "()&|!,'\"".contains(c)).map(|name| (name, false));
    delimited(multispace0, alt((quoted('"'), quoted('\''), bare)), multispace0).parse_next(input)
}

fn code(input: &mut &str) -> winnow::Result<ExitCodes> {
    let comparison = alt((
        token("<=").value(Comparison { less: true, equal: true, greater: false }),
        token(">=").value(Comparison { less: false, equal: true, greater: true }),
        token("!=").value(Comparison { less: true, equal: false, greater: true }),
        token("<").value(Comparison { less: true, equal: false, greater: false }),
        token(">").value(Comparison { less: false, equal: false, greater: true }),
        opt(token("==")).value(Comparison { less: false, equal: true, greater: false }),
    ));
    let (comparison, code) = preceded(token(","), (comparison, dec_int)).parse_next(input)?;
    Ok(ExitCodes { comparison, code })
}

impl Reader<'_> {
    fn any(&mut self, input: &mut &str, depth: usize) -> winnow::Result<Dependency> {
        let all =
            |input: &mut &str| separated(1.., |input: &mut &str| self.one(input, depth), token("&&")).parse_next(input);
        separated(1.., all.map(Dependency::All), token("||")).map(Dependency::Any).parse_next(input)
    }

    fn one(&mut self, input: &mut &str, depth: usize) -> winnow::Result<Dependency> {
        let negations: usize = repeat(0.., token("!")).parse_next(input)?;
        let member = if opt(token("(")).parse_next(input)?.is_some() {
            if depth == MOST_DEPTH {
                self.fault = Some(format!("a dependency is nested more than {MOST_DEPTH} deep"));
                return fail(input);
            }
            let inner = self.any(input, depth + 1)?;
            token(")").value(inner).parse_next(input)?
        } else {
            let call = |name| preceded((token(name), token("(")), reference);
            let (test, (job, is_quoted)) = alt((
                (alt((call("done"), call("post_done"))), token(")")).map(|(job, _)| (Test::Done, job)),
                (call("ended"), token(")")).map(|(job, _)| (Test::Ended, job)),
                (call("started"), token(")")).map(|(job, _)| (Test::Started, job)),
                (call("exit"), opt(code), token(")")).map(|(job, code, _)| (Test::Exited(code), job)),
                (reference, winnow::combinator::not('(')).map(|(job, ())| (Test::Done, job)),
            ))
            .parse_next(input)?;
            self.tests(&test, job, is_quoted).unwrap_or_else(|fault| {
                self.fault.get_or_insert(fault);
                Dependency::Settled(false)
            })
        };
        Ok(if negations % 2 == 1 { Dependency::Not(Box::new(member)) } else { member })
    }

    fn tests(&mut self, test: &Test, job: &str, is_quoted: bool) -> Result<Dependency, String> {
        let (name, array) = Array::split(job)?;
        let indices: Vec<_> = array.map_or(vec![None], |array| array.indices.from(0).map(Some).take(2).collect());
        let (&[index], false) = (&indices[..], job.ends_with("[*]")) else {
            return Err(format!("`{job:.40}`: a dependency is on a whole array or on one element"));
        };
        let named = name.parse().ok().filter(|_| !is_quoted).map_or_else(|| Named::Name(name.into()), Named::Number);
        let found = (self.find)(&named, index)?;
        Ok(Dependency::All(
            found.into_iter().map(|number| Dependency::Test(test.clone(), Target { number, index })).collect(),
        ))
    }
}
