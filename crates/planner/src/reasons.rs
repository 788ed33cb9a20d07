//! Why a job waits. Every host is counted once, under the first cause that it meets, and a cause that would hold
//! on an idle cluster comes before any that would not.

use std::collections::BTreeMap;

use ahash::AHashMap;
use itertools::Itertools;
use matcher::Term;
use model::{
    HostIndex, HostSet, JobId, ResourceId,
    reason::{Pending, PendingReason, Reason, Shortfall, Unit},
};
use resreq::{Comparison, Condition, Quantity, span::Spread};

use crate::{
    BucketId, Now, Planner, Rules,
    amount::Amount,
    bucket::{Bucket, Counted, CounterHosts},
    candidates::Candidates,
    need::reads_load,
    place::{fewest_on, place},
    room::Obstacle,
    stock::total_of,
    world::{Share, World},
};

/// The bytes of host sets that a [`Sieve`] keeps for terms that may come again.
const MOST_KEPT_BYTES: usize = 64 << 20;

/// The hosts that pass each term, kept while the world stands still.
#[derive(Default)]
pub(crate) struct Sieve(AHashMap<Term, HostSet>);

fn is_lasting(term: &Term, rules: &Rules) -> bool {
    match term {
        Term::Written(condition) => !reads_load(condition, &rules.schema),
        other => *other != Term::Available,
    }
}

impl Sieve {
    fn passing(&mut self, term: &Term, world: &World, rules: &Rules) -> &HostSet {
        if self.0.len() * world.hosts.len() / 8 > MOST_KEPT_BYTES {
            self.0.clear();
        }
        self.0.entry(term.clone()).or_insert_with(|| matcher::passing(&world.view, rules.units, term))
    }

    /// For a term such as `mem > 1TB`, the hosts whose total does not rule it out.
    fn large_enough(&mut self, term: &Term, world: &World, rules: &Rules) -> Option<HostSet> {
        let Term::Written(Condition::Compare {
            left: Quantity::Resource(name),
            comparison: Comparison::Greater | Comparison::AtLeast,
            right: right @ Quantity::Constant(_),
        }) = term
        else {
            return None;
        };
        let left = Quantity::Resource(rules.schema[total_of(rules.schema.find(name)?)?].name.clone());
        let too_small = Term::Written(Condition::Compare { left, comparison: Comparison::Less, right: right.clone() });
        Some(self.passing(&too_small, world, rules).clone().complement(world.hosts.len()))
    }

    pub fn fits_when_idle(&mut self, idle: &mut World, bucket: &Bucket, rules: &Rules) -> bool {
        let candidates = |need: &crate::bucket::Need| {
            let terms = need.steady.iter().map(|(term, _)| term).filter(|term| is_lasting(term, rules));
            let hosts = terms.fold(idle.all_hosts(), |hosts, term| hosts.intersection(self.passing(term, idle, rules)));
            let large_enough = need.steady.iter().filter_map(|(term, _)| self.large_enough(term, idle, rules));
            Candidates::listed(large_enough.fold(hosts, |hosts, large| hosts.intersection(&large)).iter())
        };
        let mut candidates = bucket.needs.iter().map(candidates).collect_vec();
        let shares = place(idle, bucket, &mut candidates, u64::MAX);
        shares.inspect(|shares| (0..shares.len()).for_each(|index| idle.post(bucket, &shares[..=index], -1))).is_some()
    }
}

/// Counts of hosts by cause, and by whether it lasts.
#[derive(Default)]
struct Tally(BTreeMap<(Reason, bool), (usize, Option<Shortfall>)>);

impl Tally {
    fn add(&mut self, reason: Reason, is_lasting: bool, hosts: usize, shortfall: Option<Shortfall>) {
        if hosts > 0 {
            let (count, nearest) = self.0.entry((reason, is_lasting)).or_default();
            *count += hosts;
            if shortfall.as_ref().map(|shortfall| shortfall.allowed) > nearest.as_ref().map(|nearest| nearest.allowed) {
                *nearest = shortfall;
            }
        }
    }

    fn keep(&mut self, hosts: HostSet, passing: &HostSet, reason: &Reason, is_lasting: bool) -> HostSet {
        let (before, kept) = (hosts.count(), hosts.intersection(passing));
        self.add(reason.clone(), is_lasting, before - kept.count(), None);
        kept
    }
}

/// Answers for the planner as it stands.
pub struct Explainer<'a> {
    planner: &'a Planner,
    now: Now,
    idle: World,
    sieve: Sieve,
}

impl Planner {
    /// For asking why jobs wait.
    pub fn explainer(&self, now: Now) -> Explainer<'_> {
        Explainer { planner: self, now, idle: self.world.idle(&self.rules), sieve: Sieve::default() }
    }
}

impl Explainer<'_> {
    /// Whether `job` waits only because it is under `fifo` and another is ahead of it.
    pub fn is_behind_another(&self, job: JobId, bucket: BucketId) -> bool {
        let turn = (std::cmp::Reverse(self.planner.bucket(bucket).priority), job, bucket);
        self.planner.blocker.is_some_and(|blocker| blocker < turn && blocker.2 != bucket)
    }

    /// Why the jobs of a bucket do not start. Of several alternatives or parts, it tells of the first that lacks hosts.
    pub fn pending(&mut self, id: BucketId, is_behind_another: bool) -> Pending {
        let (bucket, rules, hosts) = (self.planner.bucket(id), &*self.planner.rules, self.idle.hosts.len());
        let (can_never_run, mut tally) = (!self.sieve.fits_when_idle(&mut self.idle, bucket, rules), Tally::default());
        if !can_never_run && !self.planner.is_queue_open(id, self.now) {
            tally.add(Reason::QueueWindow, false, hosts, None);
        } else if !can_never_run && is_behind_another {
            tally.add(Reason::BehindAnotherJob, false, hosts, None);
        } else {
            let parts = bucket.ways[0].needs.clone().map(|need| self.tally(bucket, need, can_never_run));
            tally = parts.find_or_first(|(_, lacks_hosts)| *lacks_hosts).unwrap_or_default().0;
        }
        let reasons = tally.0.into_iter().map(|((reason, is_lasting), (hosts, shortfall))| PendingReason {
            reason,
            hosts,
            is_lasting,
            shortfall,
        });
        Pending { reasons: reasons.sorted_by_key(|line| usize::MAX - line.hosts).collect(), can_never_run }
    }

    /// The hosts on which a bucket's first part finds nothing in its way but, perhaps, its select or their status.
    pub fn hosts_with_room(&self, id: BucketId) -> HostSet {
        let (world, bucket) = (&self.planner.world, self.planner.bucket(id));
        let mut hosts = HostSet::empty(world.hosts.len());
        let has_room = |&host: &HostIndex| matches!(best_room(world, bucket, 0, host), Ok(_) | Err(Obstacle::Closed));
        world.view.hosts().filter(has_room).for_each(|host| hosts.insert(host));
        hosts
    }

    fn tally(&mut self, bucket: &Bucket, index: usize, can_never_run: bool) -> (Tally, bool) {
        let (world, rules, need, mut tally) =
            (&self.planner.world, &*self.planner.rules, &bucket.needs[index], Tally::default());
        let mut hosts = world.all_hosts();
        for (list, reason) in bucket.lists.into_iter().zip([Reason::NotAsked, Reason::NotInQueue]) {
            hosts = list
                .into_iter()
                .fold(hosts, |hosts, list| tally.keep(hosts, &world.farm.list(list).hosts, &reason, true));
        }
        let terms = need.steady.iter().chain(&need.fickle).sorted_by_key(|(_, reason)| reason);
        let (lasting, passing): (Vec<_>, Vec<_>) = terms.partition(|(term, _)| is_lasting(term, rules));
        for (term, reason) in lasting {
            hosts = tally.keep(hosts, self.sieve.passing(term, world, rules), reason, true);
        }
        for (term, reason) in &need.steady {
            if let Some(large) = self.sieve.large_enough(term, world, rules) {
                hosts = tally.keep(hosts, &large, reason, true);
            }
        }
        let (mut possible, mut total) = (HostSet::empty(world.hosts.len()), 0u64);
        for host in hosts.iter() {
            match best_room(&self.idle, bucket, index, host)
                .map_err(|obstacle| describe(obstacle, &self.idle, bucket, index, host))
            {
                Err((reason, shortfall)) => tally.add(reason, true, 1, shortfall),
                Ok(room) => {
                    possible.insert(host);
                    total += u64::from(room);
                }
            }
        }
        if !can_never_run {
            hosts = passing.into_iter().fold(possible, |hosts, (term, reason)| {
                tally.keep(hosts, self.sieve.passing(term, world, rules), reason, false)
            });
            (possible, total) = (HostSet::empty(world.hosts.len()), 0);
            for host in hosts.iter() {
                match best_room(world, bucket, index, host)
                    .map_err(|obstacle| describe(obstacle, world, bucket, index, host))
                {
                    Err((reason, shortfall)) => tally.add(reason, false, 1, shortfall),
                    Ok(room) => {
                        possible.insert(host);
                        total += u64::from(room);
                    }
                }
            }
        }

        // These hosts would each do, so it is what they share, or how they lie, that does not.
        let (world, fewest) = (if can_never_run { &self.idle } else { world }, *need.slots.start());
        let (reason, shortfall) = match shared_obstacle(world, bucket, index, &possible) {
            Some(found) => found,
            None if total < fewest.into() => (
                host_limit(world, bucket, &possible, fewest).unwrap_or(Reason::TooFewSlots),
                Some(Shortfall { needed: fewest.into(), allowed: total as f64, is_total: true, unit: slots() }),
            ),
            None if bucket.ways[0].needs.len() > 1 && need.spread == Spread::AnyHosts && need.takes_hosts_singly() => {
                (Reason::PartsTogether, None)
            }
            None => (Reason::Spanning, None),
        };
        let lacks_hosts =
            ![Reason::Spanning, Reason::PartsTogether].contains(&reason) || need.spread != Spread::AnyHosts;
        tally.add(reason, can_never_run, possible.count(), shortfall);
        (tally, lacks_hosts)
    }
}

fn probe(bucket: &Bucket, need: usize, choice: usize, host: Option<HostIndex>) -> [Share; 1] {
    [Share { host, tasks: 1, need: need as u32, choice: choice as u16, is_exclusive: bucket.is_exclusive }]
}

/// The room under the first branch of the rusage that has any, or else the first's obstacle.
fn best_room<'a>(world: &World, bucket: &'a Bucket, index: usize, host: HostIndex) -> Result<u32, Obstacle<'a>> {
    let need = &bucket.needs[index];
    let room = |choice| {
        world.room(
            bucket,
            &probe(bucket, index, choice, Some(host)),
            host,
            fewest_on(world, &need.spread, &need.slots, host),
        )
    };
    (0..need.choices.len()).map(room).find_or_first(Result::is_ok).unwrap_or(Err(Obstacle::Closed))
}

/// A limit or a pool that all of `hosts` draw on, and that has less than the whole part needs.
fn shared_obstacle(
    world: &World,
    bucket: &Bucket,
    index: usize,
    hosts: &HostSet,
) -> Option<(Reason, Option<Shortfall>)> {
    let (need, host) = (&bucket.needs[index], hosts.iter().next()?);
    let whole = |(fixed, each): (Amount, Amount)| fixed + each * (*need.slots.start()).into();
    let limits = bucket.counters.iter().filter(|counter| !counter.is_per_host).filter_map(|counter| {
        let covers_all = counter.hosts == CounterHosts::All
            || hosts.iter().all(|host| world.counter_room(counter, Some(host)).is_some());
        let (needed, free) = (
            whole(world.counter_cost(bucket, counter, &probe(bucket, index, 0, Some(host)))),
            world.counter_room(counter, Some(host))?,
        );
        (covers_all && needed > free).then_some(Obstacle::Limit(counter, needed, free))
    });
    let pools = need.choices[0].iter().filter_map(|claim| {
        let (stock, needed) = (world.stocks[claim.resource.index()].as_ref()?, whole(claim.cost(true)));
        let free =
            hosts.iter().unique_by(|&host| stock.account(host)).fold(Amount::ZERO, |sum, host| sum + stock.free(host));
        (needed > free).then_some(Obstacle::Claim(claim, needed, free))
    });
    let (reason, shortfall) = describe(limits.chain(pools).next()?, world, bucket, index, host);
    Some((reason, shortfall.map(|shortfall| Shortfall { is_total: true, ..shortfall })))
}

/// A limit on each host's slots that keeps `hosts` from giving what they have free, where that would be enough.
fn host_limit(world: &World, bucket: &Bucket, hosts: &HostSet, wanted: u32) -> Option<Reason> {
    let free = |host: HostIndex| i64::from(world.hosts[host.index()].free());
    let mut limits =
        bucket.counters.iter().filter(|limit| limit.is_per_host && matches!(limit.counted, Counted::Slots));
    let binding = limits.find(|limit| {
        hosts
            .iter()
            .any(|host| world.counter_room(limit, Some(host)).is_some_and(|room| room < Amount::ONE * free(host)))
    })?;
    (hosts.iter().map(free).sum::<i64>() >= wanted.into()).then(|| Reason::Limit(binding.name.clone()))
}

fn slots() -> Unit {
    Unit::Count("slot".into())
}

fn describe(
    obstacle: Obstacle,
    world: &World,
    bucket: &Bucket,
    index: usize,
    host: HostIndex,
) -> (Reason, Option<Shortfall>) {
    let (need, name) = (&bucket.needs[index], |id: ResourceId| world.view.schema()[id].name.clone());
    let unit = |id| if model::Units::default().of(id).is_some() { Unit::Megabytes } else { Unit::Count(name(id)) };
    let is_total = match obstacle {
        Obstacle::Limit(counter, ..) => !counter.is_per_host,
        Obstacle::Claim(claim, ..) => world.view.schema()[claim.resource].shared,
        _ => false,
    };
    let short = |needed: f64, allowed: f64, unit| Some(Shortfall { needed, allowed, is_total, unit });
    let plain = match obstacle {
        Obstacle::Slots(free) => {
            return (
                Reason::Slots,
                short(fewest_on(world, &need.spread, &need.slots, host).into(), free.into(), slots()),
            );
        }
        Obstacle::Claim(claim, needed, free) => {
            return (
                Reason::Reserve(name(claim.resource), claim.resource.is_builtin()),
                short(needed.get(), free.get(), unit(claim.resource)),
            );
        }
        Obstacle::Limit(counter, needed, free) => {
            let unit = match counter.counted {
                Counted::Slots => slots(),
                Counted::Jobs => Unit::Count("job".into()),
                Counted::Resource(id) => unit(id),
            };
            return (Reason::Limit(counter.name.clone()), short(needed.get(), free.get(), unit));
        }
        Obstacle::Closed => world.closures.get(&host).cloned().unwrap_or(Reason::NoLoad),
        Obstacle::NotListed => Reason::NotAsked,
        Obstacle::Select => Reason::Select,
        Obstacle::NoComputeUnit => Reason::NoComputeUnit,
        Obstacle::NotAccepted => Reason::NotAccepted,
        Obstacle::RunsExclusiveJob => Reason::RunsExclusiveJob,
        Obstacle::NotEmpty => Reason::NotEmpty,
        Obstacle::Resident(label) => Reason::Resident(label.clone()),
    };
    (plain, None)
}
