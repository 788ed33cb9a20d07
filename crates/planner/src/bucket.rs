//! Jobs with the same needs, and those needs in the form that placing them wants.

use std::{ops::RangeInclusive, sync::Arc};

use matcher::{HostTest, Term};
use model::{
    Consumer, JOB_ATTRIBUTES, ResourceId, Schema, Text, Value,
    policy::{Bound, Scope},
    reason::Reason,
};
use resreq::{
    compute_units::ComputeUnits,
    order::Order,
    shape::Shape,
    span::{Spread, Tile},
};
use smallvec::SmallVec;

use crate::{amount::Amount, farm::ListId, run_limit::RunLimits, share::Share};

/// What every turn reads comes first and stays together, since a cycle finds each bucket out of the cache.
#[repr(C)]
pub struct Bucket {
    pub queue: usize,
    pub priority: i32,
    /// The seconds by which its jobs count as having come later, in an order other than arrival.
    pub handicap: u64,
    /// The longest that its jobs may run, on any host.
    pub run_limit: Option<u32>,
    /// Whether it is under a limit that is not for each host, or reserves from a pool.
    pub draws_in_common: bool,
    pub ways: SmallVec<[Way; 1]>,
    pub lists: HostLists,
    /// Whether it may use hosts that are barred to its user, since it has no others to go to.
    pub ignores_bars: bool,
    pub counters: Vec<Counter>,
    /// By `ACCEPT` expression: what is left of it for these jobs.
    pub verdicts: Arc<[Verdict]>,
    /// The parts of every alternative, one after another.
    pub needs: SmallVec<[Need; 1]>,
    pub attributes: [Value; JOB_ATTRIBUTES.len()],
    pub consumer: Consumer,
    pub run_limits: RunLimits,
}

/// The lists that a job's hosts must all be in, in the order of [`LIST_REASONS`].
pub type HostLists = [Option<ListId>; LIST_REASONS.len()];

/// What it means that a host is not in the job's `-m`, in its queue's `HOSTS`, or among those that have not failed it.
pub const LIST_REASONS: [Reason; 3] = [Reason::NotAsked, Reason::NotInQueue, Reason::FailedToStart];

/// One alternative.
pub struct Way {
    pub delay_seconds: u64,
    pub needs: std::ops::Range<usize>,
    /// The resources on which the hosts of all its parts agree.
    pub same: Vec<ResourceId>,
    /// Whether taking its hosts best first can miss a placement.
    pub is_entangled: bool,
}

/// One simple requirement, for so many slots.
pub struct Need {
    pub slots: RangeInclusive<u32>,
    /// Its place among the catalogue's selects.
    pub select: u32,
    /// The terms that a placement can turn false but not true, or cannot change: the matcher finds their hosts.
    pub steady: Vec<(Term, Reason)>,
    /// The terms that a placement can turn true, which are asked of each candidate.
    pub fickle: Vec<(Term, Reason)>,
    /// Every term that a placement can change.
    pub tests: SmallVec<[HostTest; 1]>,
    pub order: Order,
    pub choices: SmallVec<[SmallVec<[Claim; 1]>; 1]>,
    /// Needs with the same one find the same hosts spent. With 0, only a lack of slots counts.
    pub appetite: u8,
    pub spread: Spread,
    pub shape: Option<Box<Shape>>,
    /// Whether it keeps other jobs from its hosts.
    pub is_exclusive: bool,
    /// Whether `slots` counts hosts, of which it takes every slot.
    pub takes_whole_hosts: bool,
    pub same: Vec<ResourceId>,
    /// The type's place, and what is asked of its units.
    pub units: Option<(usize, ComputeUnits)>,
    pub resident: Vec<(Text, Text)>,
    pub prefer: Vec<(Text, Text)>,
}

/// The reservation of one resource.
#[derive(Debug)]
pub struct Claim {
    pub resource: ResourceId,
    pub scope: Scope,
    /// What is held at the start: a later phase that needs more must find it free.
    pub peak: Amount,
    /// Empty unless the amount ever changes.
    pub phases: Vec<Phase>,
    pub threshold: Option<f64>,
}

/// A [`model::Phase`] in the ledger's amounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Phase {
    pub amount: Amount,
    pub seconds: Option<u32>,
    pub decays: bool,
}

/// One limit, as it applies to a bucket's user, queue and project.
pub struct Counter {
    pub id: u32,
    pub name: Text,
    pub counted: Counted,
    pub allowance: Allowance,
    pub hosts: CounterHosts,
    pub is_per_host: bool,
}

#[derive(Clone, Copy)]
pub enum Counted {
    Slots,
    Jobs,
    Resource(ResourceId),
}

#[derive(Clone, Copy, PartialEq)]
pub enum CounterHosts {
    All,
    List(ListId),
    /// Those that have a `JL/U`.
    WithUserLimit,
}

pub enum Allowance {
    Limit(Bound),
    /// The host's `JL/U`.
    UserLimit,
}

pub enum Verdict {
    Settled(bool),
    /// It depends on the host; the flag says, on its load.
    Open(HostTest, bool),
}

impl Need {
    /// Whether what it takes on one host can change what another may give, other than by using up a common total.
    pub fn is_entangled(&self, counters: &[Counter], schema: &Schema) -> bool {
        let is_limited = |claim: &Claim| {
            counters.iter().any(|counter| matches!(counter.counted, Counted::Resource(id) if id == claim.resource))
        };
        let depends_on_hosts = |claim: &Claim| match claim.scope {
            Scope::Job => !schema[claim.resource].shared || is_limited(claim),
            _ => schema[claim.resource].shared || is_limited(claim),
        };
        let is_tiled = !matches!(self.spread, Spread::AnyHosts | Spread::OneHost);
        let is_partial = |counter: &Counter| !counter.is_per_host && counter.hosts != CounterHosts::All;
        let is_bound = (is_tiled && self.units.is_some())
            || matches!(&self.spread, Spread::PerHost { by_kind, tile } if !by_kind.is_empty() || !matches!(tile, Some(Tile::Exactly(_))))
            || counters.iter().any(is_partial)
            || self.choices.iter().flatten().any(depends_on_hosts);
        is_bound
            && self.shape.is_none()
            && !self.takes_whole_hosts
            && *self.slots.end() > 1
            && self.spread != Spread::OneHost
    }

    /// Whether a host that cannot take it has no bearing on the choice of others, as it has in a group.
    #[inline]
    pub fn takes_hosts_singly(&self) -> bool {
        self.same.is_empty() && self.units.is_none()
    }
}

impl Claim {
    /// Whether a host with less than the peak can take no task.
    #[inline]
    pub fn is_on_every_host(&self) -> bool {
        self.scope != Scope::Job && self.peak > Amount::ZERO
    }

    /// How many times the amount is held by so many tasks on one host.
    #[inline]
    pub fn times(&self, tasks: u32, is_first_host: bool) -> i64 {
        match self.scope {
            Scope::Task => tasks.into(),
            Scope::Host => (tasks > 0).into(),
            Scope::Job => (tasks > 0 && is_first_host).into(),
        }
    }

    /// The same as an amount, and a further amount for each task.
    #[inline]
    pub fn cost(&self, is_first_host: bool) -> (Amount, Amount) {
        if self.scope == Scope::Task {
            (Amount::ZERO, self.peak)
        } else {
            (self.peak * self.times(1, is_first_host), Amount::ZERO)
        }
    }

    /// What is still held so long after the start.
    pub fn held_after(&self, mut seconds: u64) -> Amount {
        for (index, phase) in self.phases.iter().enumerate() {
            let Some(length) = phase.seconds.map(u64::from) else { return phase.amount };
            if seconds < length {
                let later = &self.phases[index + 1..];
                let mut held = phase.amount;
                if phase.decays {
                    let next = later.first().map_or(Amount::ZERO, |next| next.amount);
                    held += Amount::of((next - held).get() * seconds as f64 / length as f64);
                }
                return later.iter().map(|phase| phase.amount).fold(held, Amount::max);
            }
            seconds -= length;
        }
        if self.phases.is_empty() { self.peak } else { Amount::ZERO }
    }
}

impl Bucket {
    /// What the last of `shares` reserves: each claim, its host, and how many times over.
    #[inline]
    pub fn claims_of<'a>(&'a self, shares: &'a [Share]) -> impl Iterator<Item = (&'a Claim, &'a Share, i64)> {
        let (share, is_first_host) = (&shares[shares.len() - 1], Bucket::is_first_host(shares));
        let claims = self.needs[share.need as usize].choices[share.choice as usize].iter();
        claims.map(move |claim| (claim, share, claim.times(share.tasks, is_first_host)))
    }

    /// Whether the last of `shares` is the first of its need.
    #[inline]
    pub fn is_first_host(shares: &[Share]) -> bool {
        !matches!(shares, [.., before, last] if before.need == last.need)
    }

    /// Whether another job's start can make one of these fit.
    pub fn is_fickle(&self) -> bool {
        self.needs.iter().any(|need| !need.fickle.is_empty())
            || self.verdicts.iter().any(|verdict| matches!(verdict, Verdict::Open(_, true)))
    }
}
