//! `span[ptile=4]`

use std::fmt;

use model::Text;

use super::{assigned, set_once, write_settings};
use crate::{
    Literal,
    scanner::{Parsed, Scanner},
};

/// How a job's slots are spread over hosts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// Over hosts.
    pub spread: Option<Spread>,
    /// `gtile`: GPUs on each socket.
    pub gpus_per_socket: Option<Tile>,
}

/// The choices of a [`Span`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Spread {
    /// `hosts=1`
    OneHost,
    /// `hosts=-1`: as if there were no span, whatever the queue says.
    AnyHosts,
    /// `ptile`: so many on each host.
    PerHost {
        /// On hosts of no listed type or model.
        tile: Option<Tile>,
        /// On hosts of these types or models.
        by_kind: Vec<(Text, u32)>,
    },
    /// `block`: a multiple of this on each host.
    Block(u32),
    /// `stripe`: evenly, with at most this many on a host.
    Stripe(Option<u32>),
}

/// A count, or `!` for the one that the configuration gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tile {
    /// This many.
    Exactly(u32),
    /// `!`
    Configured,
}

pub(super) fn read(s: &mut Scanner) -> Parsed<Span> {
    let mut span = Span::default();
    s.separated(":", |s| {
        let (_, key) = s.keyword(&["hosts", "ptile", "block", "stripe", "gtile"].map(|key| (key, ())))?;
        let spread = match key.text {
            "gtile" => return set_once(&mut span.gpus_per_socket, assigned(s, tile)?, key),
            "hosts" => assigned(s, hosts)?,
            "ptile" => assigned(s, per_host)?,
            "block" => Spread::Block(assigned(s, |s| s.count(1))?),
            _ => Spread::Stripe(s.eat("=").then(|| s.count(1)).transpose()?),
        };
        set_once(&mut span.spread, spread, key)
    })?;
    Ok(span)
}

fn hosts(s: &mut Scanner) -> Parsed<Spread> {
    let spread = if s.eat("-") { Spread::AnyHosts } else { Spread::OneHost };
    match s.attempt(|s| s.word().filter(|count| count.text == "1")) {
        Some(_) => Ok(spread),
        None => Err(s.expected("1 or -1").help("to use several hosts, give the slots on each with ptile")),
    }
}

fn tile(s: &mut Scanner) -> Parsed<Tile> {
    if s.eat("!") || s.eat("'!'") || s.eat("\"!\"") { Ok(Tile::Configured) } else { s.count(1).map(Tile::Exactly) }
}

fn per_host(s: &mut Scanner) -> Parsed<Spread> {
    let sees_kind = |s: &Scanner| {
        s.peek(|ahead| {
            ahead.string().is_ok_and(|kind| kind.text != "!" && kind.text.parse::<u32>().is_err()) && ahead.sees(":")
        })
    };
    let tile = (!sees_kind(s)).then(|| tile(s)).transpose()?;
    let kind = |s: &mut Scanner| Ok((s.string()?.text.into(), s.expect(":").and_then(|()| s.count(1))?));
    let by_kind = if tile.is_none() || s.eat(",") { s.separated(",", kind)? } else { Vec::new() };
    Ok(Spread::PerHost { tile, by_kind })
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let spread = self.spread.as_ref().map(|spread| match spread {
            Spread::OneHost => "hosts=1".into(),
            Spread::AnyHosts => "hosts=-1".into(),
            Spread::PerHost { tile, by_kind } => {
                let kinds = by_kind.iter().map(|(kind, count)| format!("{}:{count}", Literal::Text(kind.clone())));
                format!("ptile={}", tile.iter().map(Tile::to_string).chain(kinds).collect::<Vec<_>>().join(","))
            }
            Spread::Block(block) => format!("block={block}"),
            Spread::Stripe(None) => "stripe".into(),
            Spread::Stripe(Some(most)) => format!("stripe={most}"),
        });
        write_settings(f, [spread, self.gpus_per_socket.map(|tile| format!("gtile={tile}"))])
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Tile::Exactly(count) => count.fmt(f),
            Tile::Configured => f.write_str("'!'"),
        }
    }
}
