use model::{HostIndex, HostSet, Snapshot, Units};
use resreq::{Condition, Requirement, order::Order};
use workers::Workers;

use crate::{Buckets, Matcher, NoSubmitter, Options};

/// The hosts that could serve any part of one requirement: those of its first part first, each part's in its own
/// order or else in `default_order`.
pub fn filter(
    snapshot: &Snapshot,
    units: Units,
    requirement: &Requirement,
    default_order: &Order,
) -> Result<Vec<HostIndex>, NoSubmitter> {
    let mut buckets = Buckets::new(snapshot.roster.schema.clone(), units);
    let ids =
        requirement.parts().map(|part| buckets.add(part.select.clone(), part.order.as_ref().unwrap_or(default_order)));
    let ids = ids.collect::<Result<Vec<_>, _>>()?;
    let mut matcher = Matcher::new(buckets, Options { head: 0, ..Options::default() });
    let matches = matcher.cycle(snapshot, &Workers::ALONE);
    let (mut hosts, mut seen) = (Vec::new(), HostSet::empty(snapshot.host_count()));
    for host in ids.into_iter().flat_map(|id| matches.hosts(id).all_at_once()) {
        if !seen.contains(host) {
            seen.insert(host);
            hosts.push(host);
        }
    }
    Ok(hosts)
}

/// As [`filter`], but a requirement with no select lists every host, even those that are `unavail` or exclusive.
pub fn list(
    snapshot: &Snapshot,
    units: Units,
    mut requirement: Requirement,
    default_order: &Order,
) -> Result<Vec<HostIndex>, NoSubmitter> {
    if requirement.parts().all(|part| part.select.is_none()) {
        let exclusives = snapshot.schema().iter().filter(|(_, resource)| resource.exclusive);
        let names = exclusives.map(|(_, resource)| resource.name.clone()).chain(["status".into()]);
        let naming_all = Condition::Any(names.map(|resource| Condition::Anything { resource, wanted: true }).collect());
        requirement.for_each_part(|part| part.select = Some(naming_all.clone()));
    }
    filter(snapshot, units, &requirement, default_order)
}
