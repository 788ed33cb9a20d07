//! Seeded farms and requirements, full of ties, unknown values and near misses.

use std::sync::Arc;

use fastrand::Rng;
use model::{Better, Host, Kind, Resource, Schema, Value};

use crate::plain::Expression::{self, *};

const NUMBERS: [&str; 7] = ["mem", "ut", "r15s", "ncpus", "lic", "scratch", "fine"];
const BOOLEANS: [&str; 4] = ["ba", "bb", "big", "up"];
const TESTS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];

pub struct Random(pub Rng);

pub fn schema() -> Arc<Schema> {
    let dynamic = |name, kind| Resource { dynamic: true, ..Resource::new(name, kind) };
    let mut schema = Schema::default();
    for resource in [
        Resource::new("lic", Kind::Number),
        Resource { better: Better::Less, ..dynamic("scratch", Kind::Number) },
        dynamic("fine", Kind::Number),
        Resource::new("ba", Kind::Boolean),
        Resource::new("bb", Kind::Boolean),
        Resource { exclusive: true, ..Resource::new("big", Kind::Boolean) },
        dynamic("up", Kind::Boolean),
        dynamic("health", Kind::String),
        dynamic("serial", Kind::String),
    ] {
        schema.add(resource).unwrap();
    }
    Arc::new(schema)
}

impl Random {
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    fn number(&mut self, name: &str) -> f64 {
        match name {
            "mem" => f64::from(self.0.u32(..5000)),
            "ut" => f64::from(self.0.u32(..=10)) / 10.0,
            "ncpus" | "cpuf" => self.pick(&[1.0, 2.0, 8.0]),
            // Neighbours that differ only in their last bits.
            "fine" => self.pick(&[1.0, -1.0]) * (2f64.powi(53) - f64::from(self.0.u32(..40))),
            _ => f64::from(self.0.i32(-1..12)) / 2.0,
        }
    }

    fn text(&mut self, name: &str, hosts: usize) -> String {
        match name {
            "hname" => format!("{}{}", self.pick(&["h", "H"]), self.0.usize(..hosts + 2)),
            "serial" => format!("s{}", self.0.u32(..400)),
            "status" => self.pick(&["ok", "ok", "ok", "ok", "busy", "unavail"]).into(),
            "type" => self.pick(&["X", "Y"]).into(),
            _ => self.pick(&["ok", "OK", "bad"]).into(),
        }
    }

    pub fn hosts(&mut self, schema: &Schema, count: usize) -> Vec<Host> {
        let host = |index| {
            let mut host = Host::new(format!("{}{index}", self.pick(&["h", "H"])).parse().unwrap());
            for name in NUMBERS.into_iter().chain(BOOLEANS).chain(["cpuf", "type", "status", "health", "serial"]) {
                let id = schema.find(name).unwrap();
                let value = match (schema[id].kind, self.0.u32(..10)) {
                    (_, 0) => Value::Unknown,
                    (_, 1) if name == "lic" => Value::NotGiven,
                    (_, 1) if name == "big" => Value::Exclusive,
                    (Kind::Number, _) => self.number(name).into(),
                    (Kind::Boolean, _) => Value::Flag(self.0.bool()),
                    (Kind::String, _) => self.text(name, count).as_str().into(),
                };
                host.set(id, value);
            }
            host
        };
        (0..count).map(host).collect()
    }

    pub fn select(&mut self, depth: u32, hosts: usize) -> Expression {
        let binary = |left, operator, right| Binary(Box::new(left), operator, Box::new(right));
        match self.0.u32(..if depth == 0 { 12 } else { 34 }) {
            0..=4 => {
                let name = self.pick(&NUMBERS);
                binary(Name(name), self.pick(&TESTS), Number(self.number(name)))
            }
            5..=7 => Name(self.pick(&BOOLEANS)),
            8..=10 => {
                let name = self.pick(&["type", "status", "health", "serial", "serial", "hname"]);
                let (value, tests) = if self.0.u32(..8) == 0 {
                    ("any".into(), 4)
                } else {
                    (self.text(name, hosts), self.pick(&[0, 4, 4]))
                };
                Text(name, self.pick(&TESTS[tests..]), value)
            }
            11 => self.pick(&[
                Defined("lic"),
                Defined("big"),
                Defined("up"),
                Defined("health"),
                Number(0.0),
                Number(2.0),
                Name("lic"),
            ]),
            12..=14 => Unary("!", Box::new(self.select(depth - 1, hosts))),
            15..=16 => binary(self.quantity(depth, hosts), self.pick(&TESTS), self.quantity(depth - 1, hosts)),
            17 => {
                let junction = self.pick(&["&&", "||"]);
                (0..40)
                    .map(|_| self.select(0, hosts))
                    .collect::<Vec<_>>()
                    .into_iter()
                    .reduce(|all, next| binary(all, junction, next))
                    .unwrap()
            }
            18 => {
                let (name, (junction, test)) =
                    (self.pick(&["hname", "serial"]), self.pick(&[("&&", "!="), ("||", "==")]));
                (0..6)
                    .map(|_| Text(name, test, self.text(name, hosts)))
                    .reduce(|all, next| binary(all, junction, next))
                    .unwrap()
            }
            _ => binary(self.select(depth - 1, hosts), self.pick(&["&&", "&&", "||"]), self.select(depth - 1, hosts)),
        }
    }

    fn quantity(&mut self, depth: u32, hosts: usize) -> Expression {
        match self.0.u32(..if depth == 0 { 2 } else { 7 }) {
            0 => Name(self.pick(&NUMBERS)),
            1 => Number(self.number("")),
            2 => Unary("-", Box::new(self.quantity(depth - 1, hosts))),
            3 => self.select(depth - 1, hosts),
            _ => Binary(
                Box::new(self.quantity(depth - 1, hosts)),
                self.pick(&["+", "-", "*", "/"]),
                Box::new(self.quantity(depth - 1, hosts)),
            ),
        }
    }

    pub fn order(&mut self) -> Vec<String> {
        (0..self.0.u32(1..4)).map(|_| format!("{}{}", self.pick(&["", "-"]), self.pick(&NUMBERS))).collect()
    }
}
