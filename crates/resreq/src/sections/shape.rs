//! `shape[convex:io=1:slack=25:relax=60]`

use std::fmt;

use itertools::Itertools;
use model::HostName;
use winnow::token::take_till;

use super::{assigned, set_once, spelling, write_settings};
use crate::scanner::{Parsed, Scanner};

const GEOMETRIES: [(&str, Geometry); 2] = [("contiguous", Geometry::Contiguous), ("convex", Geometry::Convex)];

/// The shape of a job's hosts on the network.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The kind of shape.
    pub geometry: Geometry,
    /// The I/O nodes in it.
    pub io: Option<IoNodes>,
    /// The percentage of extra hosts that it may hold.
    pub slack: Option<u32>,
    /// The minutes of waiting after which any compact hosts will do.
    pub relax: Option<u32>,
}

/// A kind of shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Geometry {
    /// An unbroken run in the hosts' numbering.
    Contiguous,
    /// A box that holds every shortest route between its hosts.
    Convex,
}

/// The I/O nodes that a shape includes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum IoNodes {
    /// Any, so many.
    Count(u32),
    /// These.
    Named(Vec<HostName>),
}

pub(super) fn read(s: &mut Scanner) -> Parsed<Shape> {
    let mut shape = Shape { geometry: s.keyword(&GEOMETRIES)?.0, io: None, slack: None, relax: None };
    while s.eat(":") {
        let (_, key) = s.keyword(&["io", "slack", "relax"].map(|key| (key, ())))?;
        match key.text {
            "io" => set_once(&mut shape.io, assigned(s, io_nodes)?, key)?,
            "slack" => {
                set_once(&mut shape.slack, assigned(s, |s| s.count(0))?, key)?;
                s.eat("%");
            }
            _ => set_once(&mut shape.relax, assigned(s, |s| s.count(0))?, key)?,
        }
    }
    Ok(shape)
}

fn io_nodes(s: &mut Scanner) -> Parsed<IoNodes> {
    let hosts: Vec<HostName> = s.separated(",", |s| {
        let token = s.quoted()?.or_else(|| s.take(take_till(1.., [',', ':', ']', ' '])));
        let token = token.ok_or_else(|| s.expected("a count or a host name"))?;
        token.text.parse().map_err(|error: model::HostNameError| token.fault(error.to_string()))
    })?;
    let count = hosts.iter().exactly_one().ok().and_then(|only| only.as_str().parse().ok());
    Ok(count.map_or(IoNodes::Named(hosts), IoNodes::Count))
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name =
            |host: &HostName| if host.as_str().contains([':', ']']) { format!("'{host}'") } else { host.to_string() };
        let settings = [
            Some(spelling(&GEOMETRIES, self.geometry).into()),
            self.io.as_ref().map(|io| match io {
                IoNodes::Count(count) => format!("io={count}"),
                IoNodes::Named(hosts) => format!("io={}", hosts.iter().map(name).join(",")),
            }),
            self.slack.map(|slack| format!("slack={slack}")),
            self.relax.map(|relax| format!("relax={relax}")),
        ];
        write_settings(f, settings)
    }
}
