//! Why a job waits. Every host is counted once, under the first cause that it meets, and a cause that would hold
//! on an idle cluster comes before any that would not.

use std::collections::BTreeMap;

use itertools::Itertools;
use model::{
    HostIndex, HostSet, JobId, ResourceId,
    reason::{Among, Pending, PendingReason, Reason, Shortfall, Unit},
};

use crate::{
    BucketId, Now, Planner,
    amount::Amount,
    backfill::Backfill,
    bounds::Part,
    bucket::{Bucket, Counted, LIST_REASONS},
    candidates::Candidates,
    ceilings::Ceilings,
    census::{Cause, Census},
    place::{Miss, try_out},
    room::Obstacle,
    share::Share,
    sieve::{Sieve, is_lasting},
    world::World,
};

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

    /// Counts the hosts that have no room for a part, and gives the others.
    fn keep_roomy(
        &mut self,
        census: &mut Census,
        worlds @ [world, _]: [&World; 2],
        (bucket, index): (&Bucket, usize),
        hosts: &HostSet,
    ) -> HostSet {
        let cause_on = |host| Some(describe(best_room(worlds, bucket, index, host).err()?, world, bucket, index, host));
        let tell = |(reason, mut shortfall): Cause, kept: &HostSet| {
            if reason == Reason::Slots && shortfall.as_ref().is_some_and(|nearest| nearest.allowed == 0.0) {
                let total = kept.iter().map(|host| f64::from(world.hosts[host.index()].slots)).sum();
                shortfall = Some(Shortfall { needed: total, allowed: 0.0, among: Among::FullHosts, unit: slots() });
            }
            self.add(reason, world.is_idle, kept.count(), shortfall);
        };
        census.count((bucket, &bucket.needs[index]), (hosts, world.hosts.len()), cause_on, tell)
    }

    fn keep(&mut self, hosts: HostSet, passing: &HostSet, reason: &Reason, is_lasting: bool) -> HostSet {
        let (before, kept) = (hosts.count(), hosts.intersection(passing));
        self.add(reason.clone(), is_lasting, before - kept.count(), None);
        kept
    }
}

/// Answers for a planner as it stands. Once that has changed, make another.
pub struct Explainer {
    now: Now,
    idle: World,
    /// A copy of the present to try placements on, made when one is first needed.
    present: Option<World>,
    sieve: Sieve,
    /// Of the present hosts, and of the idle ones.
    censuses: [Census; 2],
}

impl Planner {
    /// For asking why jobs wait.
    pub fn explainer(&self, now: Now) -> Explainer {
        let (sieve, censuses) = Default::default();
        Explainer { now, idle: self.world.idle(&self.rules), present: None, sieve, censuses }
    }

    fn longest_wait(&self, bucket: BucketId, now: Now) -> u64 {
        let first = self.waiting[bucket.0 as usize].first_key_value();
        first.map_or(0, |(_, &submitted)| now.seconds.saturating_sub(submitted))
    }

    /// Whether `job` waits only because it is under `fifo` and another is ahead of it.
    pub fn is_behind_another(&self, job: JobId, bucket: BucketId) -> bool {
        let turn = self.waiting[bucket.0 as usize].get_key_value(&job).map(|waiting| self.turn_of(bucket, waiting));
        self.blocker.zip(turn).is_some_and(|(blocker, turn)| blocker < turn && blocker.bucket != bucket)
    }
}

impl Explainer {
    /// Why the jobs of a bucket do not start. Of several alternatives or parts, it tells of the first that lacks hosts.
    pub fn pending(&mut self, planner: &Planner, id: BucketId, is_behind_another: bool) -> Pending {
        let (bucket, rules, hosts) = (planner.bucket(id), &*planner.rules, self.idle.hosts.len());
        let when_idle = self.sieve.fits_when_idle(&mut self.idle, bucket, rules);
        let (can_never_run, mut tally) = (when_idle == Err(Miss::NoRoom), Tally::default());
        if !can_never_run && !planner.is_queue_open(id, self.now) {
            tally.add(Reason::QueueWindow, false, hosts, None);
        } else if !can_never_run && is_behind_another {
            tally.add(Reason::BehindAnotherJob, false, hosts, None);
        } else {
            tally = self.first_way(planner, id, can_never_run);
        }
        let reasons = tally.0.into_iter().map(|((reason, is_lasting), (hosts, shortfall))| PendingReason {
            reason,
            hosts,
            is_lasting,
            shortfall,
        });
        let waited = planner.longest_wait(id, self.now);
        let delays = bucket.ways.iter().map(|way| way.delay_seconds).filter(|_| !can_never_run);
        let next_alternative = delays.filter(|&delay| delay > waited).min().map(|delay| delay / 60);
        Pending {
            reasons: reasons.sorted_by_key(|line| usize::MAX - line.hosts).collect(),
            can_never_run,
            next_alternative,
        }
    }

    /// The hosts on which a bucket's first part finds nothing in its way but, perhaps, its select or their status.
    pub fn hosts_with_room(&self, planner: &Planner, id: BucketId) -> HostSet {
        let (world, bucket) = (&planner.world, planner.bucket(id));
        let mut hosts = HostSet::empty(world.hosts.len());
        let has_room = |&host: &HostIndex| {
            matches!(best_room([world, &self.idle], bucket, 0, host), Ok(_) | Err(Obstacle::Closed))
        };
        world.view.hosts().filter(has_room).for_each(|host| hosts.insert(host));
        hosts
    }

    /// The first part that lacks hosts, or else what keeps the parts from fitting together.
    fn first_way(&mut self, planner: &Planner, id: BucketId, can_never_run: bool) -> Tally {
        let bucket = planner.bucket(id);
        let mut sifted =
            bucket.ways[0].needs.clone().map(|need| self.sift(planner, bucket, need, can_never_run)).collect_vec();
        let world = if can_never_run { &self.idle } else { &planner.world };
        let hosts = sifted.iter().map(|(_, rooms)| rooms.iter().map(|(host, _)| *host).collect_vec()).collect_vec();
        let parts = hosts.iter().enumerate().map(|(need, hosts)| Part { need, choice: 0, hosts }).collect_vec();
        let alone = parts.iter().find_map(|part| Some((part.need, lack(world, bucket, *part, &sifted[part.need].1)?)));
        let found = alone.or_else(|| Some((0, shared_lack(world, bucket, &parts)?)));
        let (index, (reason, shortfall)) = found.unwrap_or_else(|| {
            let (need, has_promises) =
                (&bucket.needs[0], planner.backfill.as_ref().is_some_and(Backfill::has_promises));
            let reason = match need.shape.as_deref() {
                _ if planner.undecided.contains(&id) && !can_never_run => Reason::Undecided,
                _ if !can_never_run && has_promises && self.fits_now(planner, id, &hosts) => Reason::Promised,
                Some(shape) => {
                    let fault = planner.world.check_size(shape, &need.spread, &need.slots, true).err();
                    fault.map_or(Reason::NoShape, |why| Reason::NoSuchShape(why.into()))
                }
                None if hosts.len() == 1 => Reason::Spanning,
                None => Reason::PartsTogether,
            };
            (0, (reason, None))
        });
        let (mut tally, rooms) = sifted.swap_remove(index);
        tally.add(reason, can_never_run, rooms.len(), shortfall);
        tally
    }

    /// Whether a job would start on these hosts, by part of its first way, if nothing were promised.
    fn fits_now(&mut self, planner: &Planner, id: BucketId, hosts: &[Vec<HostIndex>]) -> bool {
        let (world, bucket) =
            (self.present.get_or_insert_with(|| planner.world.copy(&planner.rules)), planner.bucket(id));
        let of_part = |need| Candidates::listed(hosts.get(need).into_iter().flatten().copied());
        let mut candidates = (0..bucket.needs.len()).map(of_part).collect_vec();
        try_out(world, bucket, &mut candidates, planner.longest_wait(id, self.now), &Ceilings::none()).is_ok()
    }

    /// Counts the hosts that are of no use to a part, and gives the others with their room.
    fn sift(
        &mut self,
        planner: &Planner,
        bucket: &Bucket,
        index: usize,
        can_never_run: bool,
    ) -> (Tally, Vec<(HostIndex, u32)>) {
        let (world, rules, need, mut tally) = (&planner.world, &*planner.rules, &bucket.needs[index], Tally::default());
        let mut hosts = world.all_hosts();
        for (list, reason) in bucket.lists.into_iter().zip(LIST_REASONS) {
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
        hosts = tally.keep_roomy(&mut self.censuses[1], [&self.idle; 2], (bucket, index), &hosts);
        let worlds = [if can_never_run { &self.idle } else { world }, &self.idle];
        if !can_never_run {
            for (term, reason) in passing {
                hosts = tally.keep(hosts, self.sieve.passing(term, world, rules), reason, false);
            }
            hosts = tally.keep_roomy(&mut self.censuses[0], worlds, (bucket, index), &hosts);
        }
        (tally, hosts.iter().filter_map(|host| Some((host, best_room(worlds, bucket, index, host).ok()?))).collect())
    }
}

/// The room under the first branch of the rusage that has any, or else the obstacle of the first that would have some
/// if the host were idle.
fn best_room<'a>(
    [world, idle]: [&World; 2],
    bucket: &'a Bucket,
    index: usize,
    host: HostIndex,
) -> Result<u32, Obstacle<'a>> {
    let need = &bucket.needs[index];
    let room = |world: &World, choice| {
        let share = Share {
            host: Some(host),
            tasks: 1,
            need: index as u32,
            choice: choice as u16,
            is_exclusive: need.is_exclusive,
        };
        world.room(bucket, &[share], host, world.fewest_on(need, host))
    };
    let possible = (0..need.choices.len()).filter(|&choice| need.choices.len() == 1 || room(idle, choice).is_ok());
    possible.map(|choice| room(world, choice)).find_or_first(Result::is_ok).unwrap_or_else(|| room(world, 0))
}

/// What hosts that would each do for a part lack together: in what they share, or in how they lie.
fn lack(world: &World, bucket: &Bucket, part: Part, rooms: &[(HostIndex, u32)]) -> Option<(Reason, Option<Shortfall>)> {
    let (need, fewest) = (&bucket.needs[part.need], *bucket.needs[part.need].slots.start());
    let short = |reason, allowed: u64, among| {
        let shortfall = Shortfall { needed: fewest.into(), allowed: allowed as f64, among, unit: slots() };
        (allowed < fewest.into()).then_some((reason, Some(shortfall)))
    };
    let same = [&need.same[..], &bucket.ways[0].same].concat();
    let groups = world.grouped(&same, rooms.iter().copied(), |(host, _)| *host);
    let among = match need.units {
        Some(_) => Among::Units,
        None if same.is_empty() => Among::All,
        None => Among::Groups,
    };
    let too_few = host_limit(world, bucket, part.hosts, fewest).unwrap_or(Reason::TooFewSlots);
    shared_lack(world, bucket, &[part])
        .or_else(|| short(too_few, rooms.iter().map(|(_, room)| u64::from(*room)).sum(), Among::All))
        .or_else(|| short(Reason::Spanning, groups.values().map(|rooms| world.capacity(need, rooms)).max()?, among))
}

fn shared_lack(world: &World, bucket: &Bucket, parts: &[Part]) -> Option<(Reason, Option<Shortfall>)> {
    let (reason, shortfall) =
        describe(world.shared_obstacle(bucket, parts)?, world, bucket, parts[0].need, *parts[0].hosts.first()?);
    Some((reason, shortfall.map(|shortfall| Shortfall { among: Among::All, ..shortfall })))
}

/// A limit on each host's slots that keeps `hosts` from giving what they have free, where that would be enough.
fn host_limit(world: &World, bucket: &Bucket, hosts: &[HostIndex], wanted: u32) -> Option<Reason> {
    let free = |host: HostIndex| i64::from(world.hosts[host.index()].free());
    let mut limits =
        bucket.counters.iter().filter(|limit| limit.is_per_host && matches!(limit.counted, Counted::Slots));
    let binding = limits.find(|limit| {
        hosts
            .iter()
            .any(|&host| world.counter_room(limit, Some(host)).is_some_and(|room| room < Amount::ONE * free(host)))
    })?;
    (hosts.iter().copied().map(free).sum::<i64>() >= wanted.into()).then(|| Reason::Limit(binding.name.clone()))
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
    let among = match obstacle {
        Obstacle::Limit(counter, ..) if !counter.is_per_host => Among::All,
        Obstacle::Claim(claim, ..) if world.view.schema()[claim.resource].shared => Among::All,
        _ => Among::Hosts,
    };
    let short = |needed: f64, allowed: f64, unit| Some(Shortfall { needed, allowed, among, unit });
    let plain = match obstacle {
        Obstacle::Slots(free) => {
            return (Reason::Slots, short(world.fewest_on(need, host).into(), free.into(), slots()));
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
            let is_whole = among == Among::All && matches!(counter.counted, Counted::Slots);
            let needed = if is_whole { f64::from(*need.slots.start()) } else { needed.get() };
            return (Reason::Limit(counter.name.clone()), short(needed, free.get(), unit));
        }
        Obstacle::Closed => world.closures.get(&host).cloned().unwrap_or(Reason::NoLoad),
        Obstacle::NotListed => Reason::NotAsked,
        Obstacle::Select => Reason::Select,
        Obstacle::NoComputeUnit => Reason::NoComputeUnit,
        Obstacle::OtherUser => Reason::OtherUser,
        Obstacle::UserBarred => Reason::UserBarred,
        Obstacle::NotAccepted => Reason::NotAccepted,
        Obstacle::RunsExclusiveJob => Reason::RunsExclusiveJob,
        Obstacle::NotEmpty => Reason::NotEmpty,
        Obstacle::Resident(label) => Reason::Resident(label.clone()),
    };
    (plain, None)
}
