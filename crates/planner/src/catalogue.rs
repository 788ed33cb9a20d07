//! The buckets, and the making of one from a job.

use std::{ops::RangeInclusive, sync::Arc};

use ahash::AHashMap;
use indexmap::IndexSet;
use itertools::Itertools;
use matcher::{HostTest, Term};
use model::{
    JOB_ATTRIBUTES, JobRequest, Text, Value, builtin,
    policy::{Consumers, Groups, Measure, NameList},
};
use resreq::{Condition, Context, Form, order::Order};
use smallvec::SmallVec;

use crate::{
    Admitted, BucketId, Refusal, Rules,
    amount::Amount,
    bucket::*,
    farm::{ListId, check_names},
    need::{self, ids, reads_load},
    world::World,
};

#[derive(PartialEq, Eq, Hash)]
struct Key {
    names: [Text; 3],
    combined: String,
    slots: Vec<Vec<RangeInclusive<u32>>>,
    hosts: Option<NameList>,
    is_exclusive: bool,
    run_limit: Option<u32>,
    handicap: u64,
}

/// What the matcher is asked: terms, an order, and lists of hosts.
type Select = (Vec<Term>, Order, [Option<ListId>; 2]);

#[derive(Default)]
pub struct Catalogue {
    pub buckets: Vec<Bucket>,
    pub selects: IndexSet<Select, ahash::RandomState>,
    /// By bucket.
    keys: IndexSet<Key, ahash::RandomState>,
    /// A limit, and those of the user, queue and project for which it is kept apart.
    counters: IndexSet<(usize, [Option<Text>; 3])>,
    /// What the first so many kinds of need reserve on every host.
    appetites: IndexSet<Vec<(model::ResourceId, Amount)>>,
    /// By the attributes that some `ACCEPT` reads.
    verdicts: AHashMap<String, Arc<[Verdict]>>,
}

impl Catalogue {
    pub fn get(&self, id: BucketId) -> &Bucket {
        &self.buckets[id.0 as usize]
    }

    pub fn bucket_for(&mut self, job: &Admitted, rules: &Rules, world: &mut World) -> Result<BucketId, Refusal> {
        let names = [job.user.clone(), job.queue.clone(), job.project.clone()];
        let (combined, slots, hosts) = (job.combined.to_string(), job.slots.clone(), job.hosts.clone());
        let key = Key {
            names,
            combined,
            slots,
            hosts,
            is_exclusive: job.is_exclusive,
            run_limit: job.run_limit,
            handicap: job.handicap,
        };
        if let Some(place) = self.keys.get_index_of(&key) {
            return Ok(BucketId(place as u32));
        }
        let (policy, queue) = (&rules.policy, rules.queue_or_blank(&job.queue));
        job.hosts.iter().try_for_each(|hosts| check_names(hosts, policy, &world.view))?;
        let counters = self.counters_for(&key.names, rules, world);
        let lists = [&job.hosts, &queue.hosts]
            .map(|names| names.as_ref().map(|names| world.farm.list_id(names, policy, &world.view)));
        let (mut needs, mut ways) = (SmallVec::<[Need; 1]>::new(), SmallVec::new());
        for ((form, delay), slots) in job.combined.forms().zip(&job.slots) {
            let (start, same) = (
                needs.len(),
                if let Form::Compound(compound) = form { ids(&compound.same, &rules.schema) } else { Vec::new() },
            );
            for (part, slots) in form.parts().zip(slots) {
                let need = need::compile(part, slots.clone(), job, rules, world)?;
                let terms = need.steady.iter().map(|(term, _)| term.clone()).collect();
                let select = self.selects.insert_full((terms, need.order.clone(), lists)).0 as u32;
                needs.push(Need { appetite: self.appetite_of(&need), select, ..need });
            }
            let is_entangled = needs.len() > start + 1 || needs[start].is_entangled(&counters, &rules.schema);
            ways.push(Way { delay_seconds: 60 * u64::from(delay), needs: start..needs.len(), same, is_entangled });
        }
        let first_way = &needs[..job.slots[0].len()];
        let memory = |need: &Need| {
            need.choices[0]
                .iter()
                .filter(|claim| claim.resource == builtin::MEM)
                .map(|claim| (claim.peak * claim.times(*need.slots.end(), true)).get())
                .sum::<f64>()
        };
        let [user, queue_name, project] = key.names.clone().map(Value::Text);
        let slots = first_way.iter().map(|need| f64::from(*need.slots.end())).sum::<f64>();
        // No requirement can spell a number this large, so it is as good as infinite.
        let numbers = [
            slots,
            first_way.iter().map(memory).sum::<f64>() / rules.units.memory,
            job.run_limit.map_or(9e199, |seconds| f64::from(seconds) / 60.0),
        ];
        let [slots, memory, run_limit] = numbers.map(Value::from);
        let attributes = [user, queue_name, project, slots, memory, run_limit];
        let bucket = Bucket {
            queue: policy.queues.get_index_of(&job.queue).unwrap_or_default(),
            priority: queue.priority,
            lists,
            handicap: job.handicap,
            run_limit: job.run_limit,
            draws_in_common: counters.iter().any(|counter| !counter.is_per_host)
                || needs
                    .iter()
                    .flat_map(|need| &need.choices)
                    .flatten()
                    .any(|claim| rules.schema[claim.resource].shared),
            counters,
            verdicts: verdicts(&mut self.verdicts, &attributes, rules, world),
            attributes,
            needs,
            ways,
        };
        self.buckets.push(bucket);
        Ok(BucketId(self.keys.insert_full(key).0 as u32))
    }

    /// As much of a bucket's request as matters once a job runs, and its combined requirement.
    pub fn request_of(&self, id: BucketId) -> (JobRequest, String) {
        let Key { names, combined, is_exclusive, run_limit, .. } = &self.keys[id.0 as usize];
        let [user, queue, project] = names.clone();
        let (queues, project, is_exclusive, run_limit) = (vec![queue], Some(project), *is_exclusive, *run_limit);
        (JobRequest { user, queues, project, is_exclusive, run_limit, ..JobRequest::default() }, combined.clone())
    }

    fn appetite_of(&mut self, need: &Need) -> u8 {
        let ([claims], true) = (&need.choices[..], need.takes_hosts_singly()) else { return 0 };
        let claims = claims.iter().filter(|claim| claim.is_on_every_host());
        let amounts: Vec<_> = claims.map(|claim| (claim.resource, claim.peak)).collect();
        if self.appetites.len() + 1 < crate::world::APPETITES {
            self.appetites.insert(amounts.clone());
        }
        self.appetites.get_index_of(&amounts).map_or(0, |index| index as u8 + 1)
    }

    /// Works the verdicts out again, for a farm with other `ACCEPT` expressions.
    pub fn forget_verdicts(&mut self, rules: &Rules, world: &World) {
        self.verdicts.clear();
        self.buckets
            .iter_mut()
            .for_each(|bucket| bucket.verdicts = verdicts(&mut self.verdicts, &bucket.attributes, rules, world));
    }

    fn counters_for(&mut self, names: &[Text; 3], rules: &Rules, world: &mut World) -> Vec<Counter> {
        let (policy, no_groups, mut counters) = (&rules.policy, Groups::new(), Vec::new());
        for (place, limit) in policy.limits.iter().enumerate() {
            let apart = |index: usize, consumers: &Consumers, groups| match consumers {
                Consumers::All => Some(None),
                Consumers::Together(list) => list.holds(&names[index], groups).then_some(None),
                Consumers::Each(list) => list.holds(&names[index], groups).then(|| Some(names[index].clone())),
            };
            let [Some(user), Some(queue), Some(project)] = [
                apart(0, &limit.users, &policy.user_groups),
                apart(1, &limit.queues, &no_groups),
                apart(2, &limit.projects, &no_groups),
            ] else {
                continue;
            };
            let counted = match &limit.measure {
                Measure::Slots => Counted::Slots,
                Measure::Jobs => Counted::Jobs,
                Measure::Resource(name) => Counted::Resource(ids(std::slice::from_ref(name), &rules.schema)[0]),
            };
            let hosts = match &limit.hosts {
                Consumers::All => CounterHosts::All,
                Consumers::Together(list) | Consumers::Each(list) => {
                    CounterHosts::List(world.farm.list_id(list, policy, &world.view))
                }
            };
            let (id, is_per_host) = (
                self.counters.insert_full((place, [user, queue, project])).0 as u32,
                matches!(limit.hosts, Consumers::Each(_)),
            );
            counters.push(Counter {
                id,
                name: limit.name.clone(),
                counted,
                allowance: Allowance::Limit(limit.bound.clone()),
                hosts,
                is_per_host,
            });
        }
        if rules.has_user_limits {
            let id = self.counters.insert_full((policy.limits.len(), [Some(names[0].clone()), None, None])).0 as u32;
            counters.push(Counter {
                id,
                name: "JL/U of the host".into(),
                counted: Counted::Slots,
                allowance: Allowance::UserLimit,
                hosts: CounterHosts::WithUserLimit,
                is_per_host: true,
            });
        }
        counters
    }
}

/// Each `ACCEPT` is evaluated once for all its hosts, and for all jobs that look alike to the hosts.
fn verdicts(
    known: &mut AHashMap<String, Arc<[Verdict]>>,
    attributes: &[Value],
    rules: &Rules,
    world: &World,
) -> Arc<[Verdict]> {
    let read = JOB_ATTRIBUTES.iter().zip(attributes).filter(|((name, _), _)| world.farm.attributes_read.contains(name));
    let work_out = || {
        let context = Context { schema: Some(&rules.two_sided_schema), units: rules.units, submitter: None };
        let value_of = |name: &str| {
            JOB_ATTRIBUTES.iter().position(|(attribute, _)| *attribute == name).map(|place| attributes[place].clone())
        };
        let verdict = |policy: &Condition| match policy.bound(&value_of, &context) {
            Condition::Constant(accepts) => Verdict::Settled(accepts),
            rest => Verdict::Open(HostTest::new(&rest, &rules.schema, rules.units), reads_load(&rest, &rules.schema)),
        };
        world.farm.policies.iter().map(verdict).collect()
    };
    known.entry(read.map(|(_, value)| value).join("\0")).or_insert_with(work_out).clone()
}
