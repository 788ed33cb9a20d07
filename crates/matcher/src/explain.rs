//! Why hosts do or do not match one select.

use itertools::Itertools;
use model::{HostIndex, HostSet, Snapshot, Units};
use resreq::{Comparison, Condition, Literal, Number, Quantity, order::Order};
use workers::Workers;

use crate::{Buckets, Matcher, NoSubmitter, Options, Term, measure};

/// What each term of a select does to a cluster's hosts.
#[derive(Debug)]
pub struct Explanation {
    /// The terms as written, after any implied ones that turn a host away.
    pub terms: Vec<TermReport>,
    /// By host: the place of the first term that it fails, or nothing if it matches.
    pub first_failures: Vec<Option<usize>>,
    /// How many hosts match.
    pub matching: usize,
    /// If none do and there are hosts: the least that would have to change.
    pub remedy: Option<Remedy>,
}

/// One term of an [`Explanation`].
#[derive(Debug)]
pub struct TermReport {
    /// The term.
    pub term: Subject,
    /// The hosts that pass it, whatever the other terms say.
    pub alone: usize,
    /// The hosts that pass every term before it, and fail it.
    pub first_to_fail: usize,
}

/// What can turn a host away.
#[derive(Debug)]
pub enum Subject {
    /// A term of the select.
    Term(Term),
    /// Another section, as it prints.
    Section(String),
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Subject::Term(term) => term.fmt(f),
            Subject::Section(section) => section.fmt(f),
        }
    }
}

impl Explanation {
    /// Adds a last term, which only `passing` pass.
    pub fn add_section(&mut self, section: String, passing: &HostSet) {
        let turned_away = (0..)
            .map(HostIndex)
            .zip(&mut self.first_failures)
            .filter(|(host, failure)| failure.is_none() && !passing.contains(*host));
        let first_to_fail = turned_away.map(|(_, failure)| *failure = Some(self.terms.len())).count();
        self.matching -= first_to_fail;
        self.terms.push(TermReport { term: Subject::Section(section), alone: passing.count(), first_to_fail });
    }
}

/// Changes to as few terms as possible that would let some host match.
#[derive(Debug)]
pub struct Remedy {
    /// The changes, all of which are needed.
    pub changes: Vec<Change>,
    /// How many hosts would then match.
    pub hosts: usize,
}

/// A change to one term.
#[derive(Debug)]
pub struct Change {
    /// The term's place.
    pub term: usize,
    /// The nearest bound that would do. With none, the term must go.
    pub relaxed: Option<Condition>,
}

/// Explains `select` on a snapshot that holds all its load.
pub fn explain(snapshot: &Snapshot, units: Units, select: Option<Condition>) -> Result<Explanation, NoSubmitter> {
    let terms = Buckets::new(snapshot.roster.schema.clone(), units).terms_of(select)?;
    let failing = failing_hosts(snapshot, units, &terms);
    let (terms, failing): (Vec<_>, Vec<_>) = terms
        .into_iter()
        .zip(failing)
        .filter(|(term, failing)| matches!(term, Term::Written(_)) || failing.count() > 0)
        .unzip();

    let mut first_failures = vec![None; snapshot.host_count()];
    let mut reports = Vec::new();
    for (place, (term, failing)) in terms.into_iter().zip(&failing).enumerate() {
        let firsts = failing.iter().filter(|host| *first_failures[host.index()].get_or_insert(place) == place);
        reports.push(TermReport {
            term: Subject::Term(term),
            first_to_fail: firsts.count(),
            alone: snapshot.host_count() - failing.count(),
        });
    }
    let matching = first_failures.iter().filter(|failure| failure.is_none()).count();
    let remedy = (matching == 0).then(|| remedy(snapshot, units, &reports, &failing)).flatten();
    Ok(Explanation { terms: reports, first_failures, matching, remedy })
}

fn failing_hosts(snapshot: &Snapshot, units: Units, terms: &[Term]) -> Vec<HostSet> {
    let mut buckets = Buckets::new(snapshot.roster.schema.clone(), units);
    let ids = terms.iter().map(|term| buckets.add_terms(vec![term.clone()], &Order::default())).collect_vec();
    let mut matcher = Matcher::new(buckets, Options { head: 0, ..Options::default() });
    let matches = matcher.cycle(snapshot, &Workers::ALONE);
    ids.into_iter()
        .map(|id| matches.hosts(id).to_set(snapshot.host_count()).complement(snapshot.host_count()))
        .collect()
}

/// Takes the host that fails the fewest terms, and among those the one that misses them most narrowly.
fn remedy(snapshot: &Snapshot, units: Units, reports: &[TermReport], failing: &[HostSet]) -> Option<Remedy> {
    // Each failed term costs 1, and a fraction that can never add up to another term.
    let mut costs = vec![0.0; snapshot.host_count()];
    for (report, failing) in reports.iter().zip(failing) {
        let slack = Slack::of(snapshot, units, &report.term);
        failing.iter().for_each(|host| costs[host.index()] += 1.0 + slack.miss(host) / (reports.len() + 1) as f64);
    }
    let nearest = HostIndex(costs.iter().position_min_by(|a, b| a.total_cmp(b))? as u32);
    let relax = |place: usize| Slack::of(snapshot, units, &reports[place].term).admitting(nearest);
    let failed = failing.iter().positions(|failing| failing.contains(nearest));
    let changes = failed.map(|term| Change { term, relaxed: relax(term) }).collect_vec();
    let relaxed = changes.iter().filter_map(|change| change.relaxed.clone().map(Term::Written)).collect_vec();
    let still_failing = failing_hosts(snapshot, units, &relaxed);
    let unchanged = failing.iter().filter(|failing| !failing.contains(nearest));
    let turned_away = unchanged.chain(&still_failing).fold(HostSet::empty(snapshot.host_count()), HostSet::union);
    Some(Remedy { changes, hosts: snapshot.host_count() - turned_away.count() })
}

/// How a term could give way.
enum Slack<'a> {
    /// Its bound could move to a host's value.
    Bound {
        quantity: &'a Quantity,
        comparison: Comparison,
        bound: f64,
        values: Vec<f64>,
    },
    /// Its string is a slip for one that some hosts have.
    Spelling {
        corrected: Condition,
        cells: &'a [f64],
        cell: f64,
    },
    /// One of its alternatives could.
    Alternatives(Vec<Slack<'a>>),
    /// It is the hosts that would have to change, and the select can stay.
    Implied,
    Rigid,
}

impl<'a> Slack<'a> {
    fn of(snapshot: &'a Snapshot, units: Units, term: &'a Subject) -> Self {
        let Subject::Term(Term::Written(condition)) = term else { return Slack::Implied };
        Slack::of_condition(snapshot, units, condition).unwrap_or(Slack::Rigid)
    }

    fn of_condition(snapshot: &'a Snapshot, units: Units, condition: &'a Condition) -> Option<Self> {
        match condition {
            Condition::Compare { left, comparison, right } if *comparison != Comparison::Different => {
                let (bound, values) = (right.constant()?, measure(snapshot, units, left));
                Some(Slack::Bound { quantity: left, comparison: *comparison, bound, values })
            }
            Condition::Text { resource, comparison: Comparison::Equal, value: Literal::Text(text) } => {
                let (cells, strings) = (snapshot.cells(snapshot.schema().find(resource)?), &snapshot.strings);
                let held = cells
                    .iter()
                    .map(|cell| cell.to_bits())
                    .unique()
                    .filter_map(|cell| strings.text(f64::from_bits(cell)));
                let meant = model::nearest(text, held).filter(|meant| meant != text)?;
                let corrected = Condition::text(resource, Comparison::Equal, Literal::Text(meant.into()));
                Some(Slack::Spelling { corrected, cells, cell: strings.cell(meant)? })
            }
            Condition::Any(members) if members.len() <= 16 => Some(Slack::Alternatives(
                members.iter().filter_map(|member| Slack::of_condition(snapshot, units, member)).collect(),
            )),
            _ => None,
        }
    }

    /// How far the host is from passing: from 0, to 1 if the term would have to go.
    fn miss(&self, host: HostIndex) -> f64 {
        match self {
            Slack::Bound { bound, values, .. } if values[host.index()].is_finite() => {
                1.0 - 1.0 / (1.0 + (values[host.index()] - bound).abs() / bound.abs().max(1.0))
            }
            Slack::Spelling { cells, cell, .. } if cells[host.index()] == *cell => 0.0,
            Slack::Alternatives(members) => members.iter().map(|member| member.miss(host)).fold(1.0, f64::min),
            Slack::Implied => 0.9,
            _ => 1.0,
        }
    }

    /// The nearest term that the host would pass.
    fn admitting(&self, host: HostIndex) -> Option<Condition> {
        match self {
            Slack::Bound { quantity, comparison, values, .. } => {
                let comparison = match comparison {
                    Comparison::Greater => Comparison::AtLeast,
                    Comparison::Less => Comparison::AtMost,
                    inclusive => *inclusive,
                };
                let right = Quantity::Constant(Number::new(values[host.index()])?);
                Some(Condition::Compare { left: (*quantity).clone(), comparison, right })
            }
            Slack::Spelling { corrected, .. } if self.miss(host) == 0.0 => Some(corrected.clone()),
            Slack::Alternatives(members) => {
                members.iter().min_by(|a, b| a.miss(host).total_cmp(&b.miss(host)))?.admitting(host)
            }
            _ => None,
        }
    }
}
