//! Why hosts do or do not match one select.

use itertools::Itertools;
use model::{HostIndex, HostSet, Snapshot, Units};
use resreq::{Comparison, Condition, Number, order::Order};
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
    pub term: Term,
    /// The hosts that pass it, whatever the other terms say.
    pub alone: usize,
    /// The hosts that pass every term before it, and fail it.
    pub first_to_fail: usize,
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
            term,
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
    let ids = terms.iter().map(|term| buckets.add_terms([term.clone()], &Order::default())).collect_vec();
    let mut matcher = Matcher::new(buckets, Options { head: 0, ..Options::default() });
    let matches = matcher.cycle(snapshot, &Workers::ALONE);
    ids.into_iter()
        .map(|id| matches.hosts(id).to_set(snapshot.host_count()).complement(snapshot.host_count()))
        .collect()
}

/// Takes the host that fails the fewest terms, and among those the one that misses its bounds most narrowly.
fn remedy(snapshot: &Snapshot, units: Units, reports: &[TermReport], failing: &[HostSet]) -> Option<Remedy> {
    let bound_of = |place: usize| match &reports[place].term {
        Term::Written(Condition::Compare { left, comparison, right }) if *comparison != Comparison::Different => {
            Some((left, *comparison, right.constant()?))
        }
        _ => None,
    };
    // Each failed term costs 1 and a fraction: how far its bound must move, or the most if it cannot.
    let most = 1.0 / (reports.len() + 1) as f64;
    let mut costs = vec![0.0; snapshot.host_count()];
    for (place, failing) in failing.iter().enumerate() {
        let measured = bound_of(place).map(|(quantity, _, bound)| (measure(snapshot, units, quantity), bound));
        for host in failing.iter() {
            let distance = measured
                .as_ref()
                .map_or(f64::NAN, |(values, bound)| (values[host.index()] - bound).abs() / bound.abs().max(1.0));
            costs[host.index()] += 1.0 + most * if distance.is_finite() { distance / (distance + 1.0) } else { 1.0 };
        }
    }
    let nearest = HostIndex(costs.iter().position_min_by(|a, b| a.total_cmp(b))? as u32);

    let relax = |place| {
        let (left, comparison, _) = bound_of(place)?;
        let value = Number::new(measure(snapshot, units, left)[nearest.index()])?;
        let comparison = match comparison {
            Comparison::Greater => Comparison::AtLeast,
            Comparison::Less => Comparison::AtMost,
            inclusive => inclusive,
        };
        Some(Condition::Compare { left: left.clone(), comparison, right: resreq::Quantity::Constant(value) })
    };
    let failed = failing.iter().positions(|failing| failing.contains(nearest));
    let changes = failed.map(|term| Change { term, relaxed: relax(term) }).collect_vec();
    let relaxed = changes.iter().filter_map(|change| change.relaxed.clone().map(Term::Written)).collect_vec();
    let still_failing = failing_hosts(snapshot, units, &relaxed);
    let unchanged = failing.iter().filter(|failing| !failing.contains(nearest));
    let turned_away = unchanged.chain(&still_failing).fold(HostSet::empty(snapshot.host_count()), HostSet::union);
    Some(Remedy { changes, hosts: snapshot.host_count() - turned_away.count() })
}
