//! The grammar of a select, with no knowledge of resources.

use std::ops::Range;

use winnow::combinator::alt;

use crate::{
    Arithmetic, Comparison,
    diagnostic::Fault,
    scanner::{Parsed, Scanner, Token},
};

pub struct Syntax<'a> {
    pub node: Node<'a>,
    pub span: Range<usize>,
}

pub enum Node<'a> {
    /// A name, a number or a bare string.
    Word(Token<'a>),
    Quoted(Token<'a>),
    Defined(Token<'a>),
    /// The old form's lone `-`.
    AnyType,
    Not(Box<Syntax<'a>>),
    Minus(Box<Syntax<'a>>),
    Chain(Box<Syntax<'a>>, Vec<(Arithmetic, Syntax<'a>)>),
    Compare(Box<[Syntax<'a>; 2]>, Operator, Token<'a>),
    All(Vec<Syntax<'a>>),
    Any(Vec<Syntax<'a>>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Plain(Comparison),
    /// `=` in an expression.
    SingleEquals,
    /// `=` in the old form.
    AtLeastAsGood,
}

impl<'a> From<Token<'a>> for Syntax<'a> {
    fn from(word: Token<'a>) -> Self {
        Syntax { node: Node::Word(word), span: word.span() }
    }
}

pub fn select<'a>(s: &mut Scanner<'a>) -> Parsed<Syntax<'a>> {
    let syntax = s.attempt(old_form).map_or_else(|| any(s), Ok)?;
    if is_over(s) { Ok(syntax) } else { Err(stray_token(s)) }
}

fn is_over(s: &Scanner) -> bool {
    s.is_done() || s.sees("]") || s.sees("}") || s.sees_section()
}

/// `name`, `-name` and `name=value`, joined by colons, and nothing else.
fn old_form<'a>(s: &mut Scanner<'a>) -> Option<Syntax<'a>> {
    let (start, mut items) = (s.at(), Vec::new());
    loop {
        let (item_start, is_negated) = (s.at(), s.eat("-"));
        let node = if is_negated && (is_over(s) || s.sees(":")) {
            Node::AnyType
        } else {
            let name = s.word().filter(|name| !name.is_numeric())?;
            match s.attempt(|s| s.take("=").filter(|_| !is_negated)) {
                Some(_) if s.sees("=") || s.sees("(") => return None,
                Some(equals) => Node::Compare(Box::new([name.into(), unary(s).ok()?]), Operator::AtLeastAsGood, equals),
                None if is_negated => Node::Not(Box::new(name.into())),
                None => Node::Word(name),
            }
        };
        if !s.sees(":") && !is_over(s) {
            return None;
        }
        items.push(Syntax { node, span: item_start..s.end });
        if !s.eat(":") {
            return Some(Syntax { node: Node::All(items), span: start..s.end });
        }
    }
}

fn any<'a>(s: &mut Scanner<'a>) -> Parsed<Syntax<'a>> {
    let syntax = junction(s, "||", all, Node::Any)?;
    if let Node::Any(members) = &syntax.node
        && let Some(mixed) = members.iter().find(|member| is_bare_conjunction(member))
        && s.warning.is_none()
    {
        let help = "`&&` binds first, so this is one alternative; add brackets to say what you mean";
        s.warning = Some(Fault::new(mixed.span.clone(), "`&&` is mixed with `||` without brackets").help(help));
    }
    Ok(syntax)
}

/// Brackets widen a node's span beyond its members'.
fn is_bare_conjunction(syntax: &Syntax) -> bool {
    matches!(&syntax.node, Node::All(members) if members[0].span.start == syntax.span.start)
}

#[inline(always)]
fn all<'a>(s: &mut Scanner<'a>) -> Parsed<Syntax<'a>> {
    junction(s, "&&", comparison, Node::All)
}

#[inline(always)]
fn junction<'a>(
    s: &mut Scanner<'a>,
    symbol: &'static str,
    member: fn(&mut Scanner<'a>) -> Parsed<Syntax<'a>>,
    node: fn(Vec<Syntax<'a>>) -> Node<'a>,
) -> Parsed<Syntax<'a>> {
    let first = member(s)?;
    if !s.sees(symbol) {
        return Ok(first);
    }
    let (start, mut members) = (first.span.start, Vec::with_capacity(8));
    members.push(first);
    while s.eat(symbol) {
        members.push(member(s)?);
    }
    Ok(Syntax { node: node(members), span: start..s.end })
}

#[inline(always)]
fn operator<'a>(s: &mut Scanner<'a>) -> Option<(Operator, Token<'a>)> {
    let token = s.take(alt(("==", "!=", "<=", ">=", "<", ">", "=")))?;
    let comparison = match token.text {
        "==" => Comparison::Equal,
        "!=" => Comparison::Different,
        "<=" => Comparison::AtMost,
        ">=" => Comparison::AtLeast,
        "<" => Comparison::Less,
        ">" => Comparison::Greater,
        _ => return Some((Operator::SingleEquals, token)),
    };
    Some((Operator::Plain(comparison), token))
}

#[inline(always)]
fn comparison<'a>(s: &mut Scanner<'a>) -> Parsed<Syntax<'a>> {
    let left = sum(s)?;
    let Some((test, token)) = operator(s) else { return Ok(left) };
    let right = sum(s)?;
    if let Some((_, second)) = operator(s) {
        return Err(second.fault("comparisons cannot be chained").help("write a < b && b < c"));
    }
    Ok(Syntax { span: left.span.start..s.end, node: Node::Compare(Box::new([left, right]), test, token) })
}

#[inline(always)]
fn sum<'a>(s: &mut Scanner<'a>) -> Parsed<Syntax<'a>> {
    chain(s, [("+", Arithmetic::Add), ("-", Arithmetic::Subtract)], product)
}

#[inline(always)]
fn product<'a>(s: &mut Scanner<'a>) -> Parsed<Syntax<'a>> {
    chain(s, [("*", Arithmetic::Multiply), ("/", Arithmetic::Divide)], unary)
}

#[inline(always)]
fn chain<'a>(
    s: &mut Scanner<'a>,
    operations: [(&'static str, Arithmetic); 2],
    operand: fn(&mut Scanner<'a>) -> Parsed<Syntax<'a>>,
) -> Parsed<Syntax<'a>> {
    let first = operand(s);
    if !operations.iter().any(|(symbol, _)| s.sees(symbol)) {
        return first;
    }
    let (first, mut rest) = (first?, Vec::new());
    while let Some((_, operation)) = operations.into_iter().find(|(symbol, _)| s.eat(symbol)) {
        rest.push((operation, operand(s)?));
    }
    Ok(Syntax { span: first.span.start..s.end, node: Node::Chain(Box::new(first), rest) })
}

fn unary<'a>(s: &mut Scanner<'a>) -> Parsed<Syntax<'a>> {
    let start = s.at();
    let node = if let Some(word) = s.word() {
        if word.text == "defined" && s.eat("(") {
            let name = s.expect_word("a resource name")?;
            s.expect(")").map(|()| Node::Defined(name))?
        } else if s.sees("[") {
            let help = "finish the select, and close it with `]`, before the next section";
            return Err(word.fault(format!("section `{}` starts inside the select", word.text)).help(help));
        } else {
            Node::Word(word)
        }
    } else if s.eat("(") {
        let inner = s.nested(any)?;
        if !s.eat(")") {
            return Err(if is_over(s) {
                Fault::new(start..start + 1, "this `(` is never closed")
            } else {
                stray_token(s)
            });
        }
        inner.node
    } else if s.eat("!") {
        Node::Not(Box::new(s.nested(unary)?))
    } else if s.eat("-") {
        Node::Minus(Box::new(s.nested(unary)?))
    } else {
        Node::Quoted(s.quoted()?.ok_or_else(|| s.expected("a number, a string, a name or `(`"))?)
    };
    Ok(Syntax { node, span: start..s.end })
}

/// The fault of whatever follows a whole expression without continuing or closing it.
fn stray_token(s: &Scanner) -> Fault {
    let word = s.peek(Scanner::word).map_or("", |word| word.text);
    let instead = [("&", "&&"), ("|", "||"), (",", "||"), (":", "&&")].into_iter().find(|(symbol, _)| s.sees(symbol));
    match instead {
        Some((symbol, instead)) => {
            Fault::new(s.at()..s.at() + 1, format!("`{symbol}` cannot be used in this expression"))
                .help(format!("write `{instead}`"))
        }
        None if word.eq_ignore_ascii_case("and") => s.expected("an operator").help("write `&&`"),
        None if word.eq_ignore_ascii_case("or") => s.expected("an operator").help("write `||`"),
        None if model::megabytes_in(word).is_some() => {
            s.expected("an operator").help("join a suffix to its number: 4GB")
        }
        None if s.sees("%") => s.expected("an operator").help("write a percentage as a fraction: 0.5"),
        None => s.expected("an operator"),
    }
}
