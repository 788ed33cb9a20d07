//! `rusage[mem=4GB:duration=10:decay=1, lic=1 || ...]`

use std::fmt::{self, Display};

use itertools::Itertools;
use model::{Text, policy::Scope};
use winnow::token::take_while;

use super::{Setting, assigned, set_once, spelling, write_settings};
use crate::{
    Context, Number,
    diagnostic::Fault,
    scanner::{Parsed, Scanner, Token},
};

const MAX_ITEMS: usize = 256;
const GPU_ATTRIBUTES: [&str; 6] = ["gmodel", "gmem", "glink", "gvendor", "mig", "nvlink"];
const SCOPES: [(&str, Scope); 3] = [("job", Scope::Job), ("host", Scope::Host), ("task", Scope::Task)];

/// What a job reserves.
#[derive(Clone, Debug, PartialEq)]
pub struct Usage {
    /// The branches of `||`. The first that can be had is taken.
    pub choices: Vec<Choice>,
}

/// One branch of a [`Usage`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// One for each resource.
    pub reservations: Vec<Reservation>,
    /// `gmodel=K80` and the like, as written.
    pub gpu_attributes: Vec<(Text, Text)>,
}

/// The reservation of one resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    /// The resource.
    pub resource: Text,
    /// The amount in each phase, in the unit in which the resource is written.
    pub amounts: Vec<f64>,
    /// What each amount is for, if that was said.
    pub scope: Option<Scope>,
    /// How long and on what condition it is held.
    pub terms: Terms,
}

/// The settings that follow the items that they apply to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    /// The seconds of each phase. A last phase with none lasts as long as the job.
    pub durations: Option<Vec<u32>>,
    /// Whether each phase shrinks to the next amount, or to nothing.
    pub decays: Option<Vec<bool>>,
    /// The job starts only while the resource is at least this good.
    pub threshold: Option<f64>,
}

pub(super) fn read(s: &mut Scanner, context: &Context, into: &mut Option<Usage>, setting: Setting) -> Parsed<()> {
    let start = s.at();
    let earlier = into.take().map_or_else(|| vec![Choice::default()], |usage| usage.choices);
    let added = s.separated("||", |s| {
        let choice = read_choice(s, context, &earlier)?;
        if s.sees("||") && setting == Setting::Compound {
            return Err(Fault::new(s.at()..s.at() + 2, "a compound requirement cannot have `||` in its rusage"));
        }
        Ok(choice)
    })?;
    if earlier.len() * added.len() > MAX_ITEMS {
        return Err(Fault::new(start..s.end, format!("a rusage has at most {MAX_ITEMS} branches")));
    }
    let both = |(mut earlier, added): (Choice, Choice)| {
        earlier.reservations.extend(added.reservations);
        earlier.gpu_attributes.extend(added.gpu_attributes);
        earlier
    };
    *into = Some(Usage { choices: earlier.into_iter().cartesian_product(added).map(both).collect() });
    Ok(())
}

fn read_choice(s: &mut Scanner, context: &Context, earlier: &[Choice]) -> Parsed<Choice> {
    let mut choice = Choice::default();
    // The items that the next `duration` would time, and what has been said of them so far.
    let (mut run, mut terms) = (0, Terms::default());
    loop {
        let name = s.expect_word("a resource name")?;
        match name.text {
            "duration" | "decay" | "threshold" if run == choice.reservations.len() => {
                return Err(name
                    .fault(format!("`{}` must follow the resource that it applies to", name.text))
                    .help("join them with `:`, as in mem=100:duration=10"));
            }
            "duration" => set_once(&mut terms.durations, assigned(s, |s| phases(s, seconds))?, name)?,
            "decay" => set_once(&mut terms.decays, assigned(s, |s| phases(s, decay))?, name)?,
            "threshold" => {
                let resource = context.find(&choice.reservations[run].resource).map(|(id, _)| id);
                set_once(&mut terms.threshold, assigned(s, |s| amount(s, context.unit(resource)))?, name)?;
            }
            _ => {
                if terms != Terms::default() {
                    run = close_run(&mut choice.reservations, run, std::mem::take(&mut terms), name.start)?;
                }
                read_item(s, context, name, &mut choice, earlier)?;
            }
        }
        if !s.eat(":") {
            run = close_run(&mut choice.reservations, run, std::mem::take(&mut terms), s.end - 1)?;
            if !s.eat(",") {
                return Ok(choice);
            }
        }
    }
}

fn read_item(s: &mut Scanner, context: &Context, name: Token, choice: &mut Choice, earlier: &[Choice]) -> Parsed<()> {
    if choice.reservations.len() + choice.gpu_attributes.len() == MAX_ITEMS {
        return Err(name.fault(format!("a rusage has at most {MAX_ITEMS} items")));
    }
    if GPU_ATTRIBUTES.contains(&name.text) && context.find(name.text).is_none() {
        s.expect("=")?;
        let value = s.take(take_while(1.., |c: char| c.is_ascii_alphanumeric() || "_.#/-".contains(c)));
        choice.gpu_attributes.push((name.text.into(), value.ok_or_else(|| s.expected("a value"))?.text.into()));
        return Ok(());
    }
    let named = context.resolve(name.text, name.span())?;
    if named.definition.is_some_and(|(_, resource)| !resource.consumable) {
        return Err(name
            .fault(format!("`{}` cannot be reserved: it is not consumable", named.name))
            .help("test it in select[...]"));
    }
    if earlier.iter().chain([&*choice]).flat_map(|choice| &choice.reservations).any(|r| r.resource == named.name) {
        return Err(name.fault(format!("`{}` is reserved twice", named.name)));
    }
    let amounts = assigned(s, |s| phases(s, |s| amount(s, context.unit(named.id()))))?;
    let scope = s.eat("/").then(|| s.keyword(&SCOPES)).transpose()?.map(|(scope, _)| scope);
    choice.reservations.push(Reservation { resource: named.name.into(), amounts, scope, terms: Terms::default() });
    Ok(())
}

/// Applies `terms` to the reservations from `run` on, and returns where the next run starts.
fn close_run(reservations: &mut [Reservation], run: usize, terms: Terms, at: usize) -> Parsed<usize> {
    let (durations, decays) = (terms.durations.as_ref().map_or(0, Vec::len), terms.decays.as_ref().map_or(0, Vec::len));
    for reservation in &mut reservations[run..] {
        let phases = reservation.amounts.len();
        if !(phases - 1..=phases).contains(&durations) || decays > phases {
            let counts = format!("{phases} amounts, {durations} durations and {decays} decays");
            return Err(Fault::new(at..at + 1, format!("the phases of `{}` have {counts}", reservation.resource))
                .help("each amount but the last needs a duration"));
        }
        reservation.terms = terms.clone();
    }
    Ok(reservations.len())
}

/// One value, or several in parentheses.
fn phases<T>(s: &mut Scanner, value: impl Fn(&mut Scanner) -> Parsed<T>) -> Parsed<Vec<T>> {
    let is_list = s.eat("(");
    let mut values = vec![value(s)?];
    while is_list && !s.eat(")") {
        values.push(value(s)?);
    }
    Ok(values)
}

fn amount(s: &mut Scanner, unit: Option<f64>) -> Parsed<f64> {
    s.expect_word("an amount of 0 or more")?.amount(unit).map(Number::get)
}

fn seconds(s: &mut Scanner) -> Parsed<u32> {
    let token = s.expect_word("a duration")?;
    let (digits, suffix) = model::split_suffix(token.text);
    let unit = [("", 60.0), ("m", 60.0), ("s", 1.0), ("h", 3600.0)].into_iter().find(|(known, _)| *known == suffix);
    let seconds = digits.parse::<f64>().ok().zip(unit).map(|(number, (_, unit))| (number * unit).round());
    let seconds = seconds.filter(|seconds| (0.0..=f64::from(u32::MAX)).contains(seconds));
    seconds.map(|seconds| seconds as u32).ok_or_else(|| {
        token.fault(format!("`{}` is not a duration", token.text)).help("give minutes, or add s, m or h")
    })
}

fn decay(s: &mut Scanner) -> Parsed<bool> {
    Ok(s.keyword(&[("0", false), ("1", true)])?.0)
}

fn format_phases(mut values: impl ExactSizeIterator<Item = impl Display>) -> String {
    if values.len() == 1 { values.join("") } else { format!("({})", values.join(" ")) }
}

impl Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.choices.iter().format(" || ").fmt(f)
    }
}

impl Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, run) in self.reservations.chunk_by(|a, b| a.terms == b.terms).enumerate() {
            let item = |reservation: &Reservation| {
                let scope = reservation.scope.map(|scope| format!("/{}", spelling(&SCOPES, scope))).unwrap_or_default();
                Some(format!("{}={}{scope}", reservation.resource, format_phases(reservation.amounts.iter())))
            };
            let time = |seconds: &u32| {
                if seconds.is_multiple_of(60) { (seconds / 60).to_string() } else { format!("{seconds}s") }
            };
            let Terms { durations, decays, threshold } = &run[0].terms;
            let terms = [
                durations.as_ref().map(|all| format!("duration={}", format_phases(all.iter().map(time)))),
                decays.as_ref().map(|all| format!("decay={}", format_phases(all.iter().map(|&decay| u8::from(decay))))),
                threshold.map(|threshold| format!("threshold={threshold}")),
            ];
            f.write_str(if index > 0 { "," } else { "" })?;
            write_settings(f, run.iter().map(item).chain(terms))?;
        }
        f.write_str(if self.reservations.is_empty() || self.gpu_attributes.is_empty() { "" } else { ":" })?;
        write_settings(f, self.gpu_attributes.iter().map(|(name, value)| Some(format!("{name}={value}"))))
    }
}
