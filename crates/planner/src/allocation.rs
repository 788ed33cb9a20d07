//! Between a running job's place in the ledger and its stored [`Allocation`].
//!
//! A job that an earlier planner started gets a bucket that is made from its allocation alone, with a part for each
//! distinct [`Demand`]. So the ledger charges and releases exactly what was stored, whatever the rules have become.

use indexmap::{IndexMap, IndexSet};
use model::{Allocation, HostAllocation, JobId, Label, ReservedAmount, ResourceId, Schema, Text, policy::Scope};
use resreq::{order::Order, span::Spread};

use crate::{
    Planner,
    amount::Amount,
    bucket::{Claim, Need, Phase},
    share::{Running, Share, Shares},
};

/// What a job holds on one host, apart from its slots.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Demand {
    amounts: Vec<HeldAmount>,
    resident: Vec<Label>,
    preferred: Vec<Label>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct HeldAmount {
    resource: ResourceId,
    peak: Amount,
    phases: Vec<Phase>,
}

impl Demand {
    /// A resource that can no longer be reserved has no account to charge, and no other job can ask for it.
    fn of(host: &HostAllocation, schema: &Schema) -> Self {
        let mut amounts = Vec::new();
        for reserved in &host.amounts {
            let Some(resource) = schema.find(&reserved.resource).filter(|&id| schema[id].consumable) else { continue };
            let phases = reserved.phases.iter().map(|phase| Phase {
                amount: Amount::of(phase.amount),
                seconds: phase.seconds,
                decays: phase.decays,
            });
            amounts.push(HeldAmount { resource, peak: Amount::of(reserved.amount), phases: phases.collect() });
        }
        Demand { amounts, resident: host.resident.clone(), preferred: host.preferred.clone() }
    }

    /// A part that is never placed, only charged.
    pub fn as_part(&self) -> Need {
        let claims = self.amounts.iter().map(|held| Claim {
            resource: held.resource,
            scope: Scope::Host,
            peak: held.peak,
            phases: held.phases.clone(),
            threshold: None,
        });
        let pairs = |labels: &[Label]| labels.iter().map(|label| (label.name.clone(), label.value.clone())).collect();
        Need {
            slots: 0..=u32::MAX,
            select: 0,
            steady: Vec::new(),
            fickle: Vec::new(),
            tests: Default::default(),
            order: Order::default(),
            choices: [claims.collect()].into(),
            appetite: 0,
            spread: Spread::AnyHosts,
            shape: None,
            is_exclusive: false,
            takes_whole_hosts: false,
            same: Vec::new(),
            units: None,
            resident: pairs(&self.resident),
            prefer: pairs(&self.preferred),
        }
    }
}

impl Planner {
    /// All that a running job holds.
    pub fn allocation_of(&self, job: JobId) -> Option<Allocation> {
        let running = self.running.get(&job)?;
        let bucket = self.bucket(running.bucket);
        let schema = self.world.reported.schema();
        let mut hosts = IndexMap::<Text, HostAllocation>::new();
        for (place, share) in running.shares.iter().enumerate() {
            let name: Text = match share.host {
                Some(host) => self.world.view.name(host).as_str().into(),
                None => self.absent_hosts[&job][place].clone(),
            };
            let host = hosts.entry(name.clone()).or_insert(HostAllocation { host: name, ..HostAllocation::default() });
            host.is_exclusive |= share.is_exclusive;
            if share.tasks == 0 {
                continue;
            }
            host.tasks += share.tasks;
            for (claim, _, times) in bucket.claims_of(&running.shares[..=place]) {
                if times > 0 {
                    host.amounts.push(reserved_amount(claim, times, schema));
                }
            }
            let part = &bucket.needs[share.need as usize];
            add_labels(&mut host.resident, &part.resident);
            add_labels(&mut host.preferred, &part.prefer);
        }
        Some(Allocation { consumer: bucket.consumer.clone(), hosts: hosts.into_values().collect() })
    }

    /// Charges the allocation of a job that an earlier planner started.
    pub fn resume(&mut self, job: JobId, allocation: &Allocation, started: u64, run_limit: Option<u32>) {
        let mut demands = IndexSet::new();
        let mut shares = Shares::new();
        for host in &allocation.hosts {
            let (part, _) = demands.insert_full(Demand::of(host, &self.rules.schema));
            let is_exclusive = host.is_exclusive;
            shares.push(Share { host: None, tasks: host.tasks, need: part as u32, choice: 0, is_exclusive });
        }
        let demands = demands.into_iter().collect();
        let bucket =
            self.catalogue.bucket_of_demands(&allocation.consumer, demands, run_limit, &self.rules, &mut self.world);
        self.note_bucket(bucket);
        let until = self.backfill.as_ref().map_or(0, |backfill| backfill.end_of(run_limit, started));
        let hosts = allocation.hosts.iter().map(|host| host.host.clone()).collect();
        self.settle(job, Running { bucket, shares, submitted: started, started, until }, hosts);
        self.fresh = None;
    }
}

fn reserved_amount(claim: &Claim, times: i64, schema: &Schema) -> ReservedAmount {
    let phases = claim.phases.iter().map(|phase| model::Phase {
        amount: (phase.amount * times).get(),
        seconds: phase.seconds,
        decays: phase.decays,
    });
    ReservedAmount {
        resource: schema[claim.resource].name.clone(),
        amount: (claim.peak * times).get(),
        phases: phases.collect(),
    }
}

fn add_labels(labels: &mut Vec<Label>, pairs: &[(Text, Text)]) {
    for (name, value) in pairs {
        let label = Label { name: name.clone(), value: value.clone() };
        if !labels.contains(&label) {
            labels.push(label);
        }
    }
}
