//! How many more of a job's tasks one host can take. Placing and explaining ask the same function.

use model::HostIndex;
use resreq::span::{Spread, Tile};

use crate::{
    amount::Amount,
    bucket::{Bucket, Claim, Counter, Need, Verdict},
    share::Share,
    world::World,
};

/// Why a host cannot take enough.
#[derive(Clone, Copy)]
pub enum Obstacle<'a> {
    Closed,
    OtherUser,
    UserBarred,
    NotListed,
    Select,
    NoComputeUnit,
    NotAccepted,
    RunsExclusiveJob,
    NotEmpty,
    Resident(&'a model::Text),
    /// So many are free.
    Slots(u32),
    /// So much is needed, and so much is free.
    Claim(&'a Claim, Amount, Amount),
    Limit(&'a Counter, Amount, Amount),
}

impl World {
    /// The tasks that `ptile` puts on a host.
    pub fn tile(&self, spread: &Spread, host: HostIndex) -> u32 {
        let Spread::PerHost { tile, by_kind } = spread else { return 1 };
        let is_of = |kind: &str| self.view.model_and_type(host).contains(&Some(kind));
        match (by_kind.iter().find(|(kind, _)| is_of(kind)), tile) {
            (Some((_, tasks)), _) | (None, Some(Tile::Exactly(tasks))) => *tasks,
            _ => self.hosts[host.index()].slots.max(1),
        }
    }

    /// The fewest tasks that a host must take to be of any use.
    pub fn fewest_on(&self, Need { spread, slots, takes_whole_hosts, .. }: &Need, host: HostIndex) -> u32 {
        match spread {
            _ if *takes_whole_hosts => self.hosts[host.index()].slots,
            Spread::OneHost => *slots.start(),
            Spread::Block(block) => *block,
            Spread::PerHost { .. } => slots.start().saturating_sub(1) % self.tile(spread, host) + 1,
            _ => 1,
        }
        .max(1)
    }

    /// The tasks of a part that a host could take of a job that has none yet, under any branch of its rusage.
    #[inline]
    pub fn best_room(&self, bucket: &Bucket, need: usize, host: HostIndex) -> u32 {
        if self.hosts[host.index()].free() == 0 {
            return 0;
        }
        let room = |choice: usize| {
            let share = Share {
                host: Some(host),
                tasks: 1,
                need: need as u32,
                choice: choice as u16,
                is_exclusive: bucket.needs[need].is_exclusive,
            };
            self.room(
                bucket,
                &share.after_another()[usize::from(*bucket.needs[need].slots.end() == 1)..],
                host,
                self.fewest_on(&bucket.needs[need], host),
            )
            .unwrap_or(0)
        };
        (0..bucket.needs[need].choices.len()).map(room).max().unwrap_or(0)
    }

    /// The tasks that would fit in the last of `shares`, which is not yet posted, if that is at least `fewest`.
    #[inline]
    pub fn room<'a>(
        &self,
        bucket: &'a Bucket,
        shares: &[Share],
        host: HostIndex,
        fewest: u32,
    ) -> Result<u32, Obstacle<'a>> {
        let (share, earlier, state) = (shares[shares.len() - 1], &shares[..shares.len() - 1], self.hosts[host.index()]);
        let (need, require) =
            (&bucket.needs[share.need as usize], |holds: bool, obstacle| if holds { Ok(()) } else { Err(obstacle) });
        require(state.is_open, Obstacle::Closed)?;
        if let Some(access) = self.access.get(host.index()) {
            let user = &bucket.consumer.user;
            require(access.users.as_ref().is_none_or(|users| users.contains(user)), Obstacle::OtherUser)?;
            // A bar is lifted in time, so it does not count on an idle cluster.
            let is_exempt = self.is_idle || bucket.ignores_bars;
            require(is_exempt || !access.barred_users.contains(user), Obstacle::UserBarred)?;
        }
        require(
            bucket.lists.iter().flatten().all(|&list| self.farm.list(list).hosts.contains(host)),
            Obstacle::NotListed,
        )?;
        let must_test = !self.is_idle && (state.is_changed || !need.fickle.is_empty());
        require(!must_test || need.tests.iter().all(|test| test.passes(&self.view, host)), Obstacle::Select)?;
        require(
            need.units.as_ref().is_none_or(|(kind, _)| self.farm.units[*kind][host.index()].is_some()),
            Obstacle::NoComputeUnit,
        )?;
        let is_accepted = match &bucket.verdicts[self.farm.policy_of[host.index()] as usize] {
            Verdict::Settled(accepts) => *accepts,
            Verdict::Open(test, reads_load) => (self.is_idle && *reads_load) || test.passes(&self.view, host),
        };
        require(is_accepted, Obstacle::NotAccepted)?;
        let own = || earlier.iter().filter(|before| before.host == Some(host));
        require(
            state.locks == 0 || state.locks as usize == own().filter(|before| before.is_exclusive).count(),
            Obstacle::RunsExclusiveJob,
        )?;
        require(
            !share.is_exclusive
                || state.foreign + state.used == 0
                || state.foreign + state.used == own().map(|before| before.tasks).sum(),
            Obstacle::NotEmpty,
        )?;
        for (label, value) in &need.resident {
            let is_other = self
                .residents
                .get(&(host, label.clone()))
                .is_some_and(|resident| resident.holders.iter().any(|(held, _)| held != value));
            let own_other = own()
                .flat_map(|before| &bucket.needs[before.need as usize].resident)
                .any(|(own, held)| own == label && held != value);
            require(!is_other && !own_other, Obstacle::Resident(label))?;
        }

        let mut tasks = state.free();
        require(tasks >= fewest, Obstacle::Slots(tasks))?;
        let mut narrow = |free: Amount, (fixed, each): (Amount, Amount)| {
            let needed = fixed + each * fewest.into();
            tasks = if each == Amount::ZERO { tasks } else { tasks.min((free - fixed).holds(each)) };
            if needed <= free || needed == Amount::ZERO { Ok(()) } else { Err((needed, free.max(Amount::ZERO))) }
        };
        for claim in &need.choices[share.choice as usize] {
            let stock = self.stocks[claim.resource.index()].as_ref().expect("a bucket stocks what it claims");
            narrow(stock.free(host), claim.cost(Bucket::is_first_host(shares)))
                .map_err(|(needed, free)| Obstacle::Claim(claim, needed, free))?;
            if let Some((threshold, level)) =
                claim.threshold.filter(|_| !self.is_idle).map(|threshold| (threshold, stock.level(stock.account(host))))
            {
                require(
                    if stock.is_rising { level <= threshold } else { level >= threshold },
                    Obstacle::Claim(claim, Amount::of(threshold), Amount::of(level)),
                )?;
            }
        }
        for counter in &bucket.counters {
            if let Some(free) = self.counter_room(counter, Some(host)) {
                narrow(free, self.counter_cost(bucket, counter, shares))
                    .map_err(|(needed, free)| Obstacle::Limit(counter, needed, free))?;
            }
        }
        Ok(tasks)
    }
}
