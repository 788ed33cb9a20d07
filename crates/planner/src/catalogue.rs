//! The buckets, and the making of one from a job.

use std::{ops::RangeInclusive, sync::Arc};

use ahash::AHashMap;
use indexmap::IndexSet;
use itertools::Itertools;
use matcher::{HostTest, Term};
use model::{
    Consumer, JOB_ATTRIBUTES, Text, Value, builtin,
    policy::{Consumers, Groups, Measure, NameList},
};
use resreq::{Condition, Context, Form, order::Order};
use smallvec::SmallVec;

use crate::{
    Admitted, BucketId, Refusal, Rules,
    allocation::Demand,
    amount::Amount,
    bucket::*,
    farm::check_names,
    need::{self, ids, reads_load},
    run_limit::{NamedLimit, RunLimits},
    world::World,
};

/// All that tells one bucket from another.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    /// For jobs that wait, and that this planner starts.
    Request {
        consumer: Consumer,
        combined: String,
        slots: Vec<Vec<RangeInclusive<u32>>>,
        hosts: Option<NameList>,
        avoided_hosts: Vec<Text>,
        ignores_bars: bool,
        is_exclusive: bool,
        takes_whole_hosts: bool,
        run_limits: Vec<NamedLimit>,
        handicap: u64,
    },
    /// For jobs that an earlier planner started.
    Allocation { consumer: Consumer, demands: Vec<Demand>, run_limit: Option<u32> },
}

/// What the matcher is asked: terms, an order, and lists of hosts.
type Select = (Vec<Term>, Order, HostLists);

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
        let consumer = Consumer { user: job.user.clone(), queue: job.queue.clone(), project: job.project.clone() };
        let key = Key::Request {
            consumer: consumer.clone(),
            combined: job.combined.to_string(),
            slots: job.slots.clone(),
            hosts: job.hosts.clone(),
            avoided_hosts: job.avoided_hosts.clone(),
            ignores_bars: job.ignores_bars,
            is_exclusive: job.is_exclusive,
            takes_whole_hosts: job.takes_whole_hosts,
            run_limits: job.run_limits.clone(),
            handicap: job.handicap,
        };
        if let Some(place) = self.keys.get_index_of(&key) {
            return Ok(BucketId(place as u32));
        }
        let policy = &rules.policy;
        let queue = rules.queue(&job.queue)?;
        job.hosts.iter().try_for_each(|hosts| check_names(hosts, policy, &world.view))?;
        let run_limits = RunLimits::new(&job.run_limits, &world.reported)?;
        let run_limit = run_limits.longest(&world.reported);
        let counters = self.counters_for(&consumer, rules, world);
        let untried = (!job.avoided_hosts.is_empty()).then(|| NameList::all_but(&job.avoided_hosts));
        let lists = [&job.hosts, &queue.hosts, &untried]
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
        let slots = first_way.iter().map(|need| f64::from(*need.slots.end())).sum::<f64>();
        let memory = first_way.iter().map(memory).sum::<f64>() / rules.units.memory;
        let attributes = attributes(&consumer, slots, memory, run_limit);
        self.buckets.push(Bucket {
            queue: policy.queues.get_index_of(&job.queue).unwrap_or_default(),
            priority: queue.priority,
            lists,
            ignores_bars: job.ignores_bars || lists[0].is_some_and(|asked| world.farm.list(asked).hosts.count() == 1),
            handicap: job.handicap,
            run_limit,
            run_limits,
            draws_in_common: draws_in_common(&counters, &needs, rules),
            counters,
            verdicts: verdicts(&mut self.verdicts, &attributes, rules, world),
            attributes,
            consumer,
            needs,
            ways,
        });
        Ok(BucketId(self.keys.insert_full(key).0 as u32))
    }

    /// The bucket of a running job that holds these demands. No job ever waits in it.
    pub fn bucket_of_demands(
        &mut self,
        consumer: &Consumer,
        demands: Vec<Demand>,
        run_limit: Option<u32>,
        rules: &Rules,
        world: &mut World,
    ) -> BucketId {
        let (place, is_new) = self.keys.insert_full(Key::Allocation { consumer: consumer.clone(), demands, run_limit });
        if is_new && let Key::Allocation { demands, .. } = &self.keys[place] {
            let needs: SmallVec<_> = demands.iter().map(Demand::as_part).collect();
            for claim in needs.iter().flat_map(|need: &Need| &need.choices[0]) {
                world.stock_up(claim.resource);
            }
            let counters = self.counters_for(consumer, rules, world);
            let attributes = attributes(consumer, 0.0, 0.0, run_limit);
            self.buckets.push(Bucket {
                queue: 0,
                priority: 0,
                lists: HostLists::default(),
                ignores_bars: false,
                handicap: 0,
                run_limit,
                run_limits: RunLimits::default(),
                draws_in_common: draws_in_common(&counters, &needs, rules),
                counters,
                verdicts: verdicts(&mut self.verdicts, &attributes, rules, world),
                attributes,
                consumer: consumer.clone(),
                needs,
                ways: SmallVec::new(),
            });
        }
        BucketId(place as u32)
    }

    /// The bucket here that asks for the same as one of `other`'s.
    pub fn counterpart(&self, other: &Catalogue, bucket: BucketId) -> Option<BucketId> {
        Some(BucketId(self.keys.get_index_of(&other.keys[bucket.0 as usize])? as u32))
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

    fn counters_for(&mut self, consumer: &Consumer, rules: &Rules, world: &mut World) -> Vec<Counter> {
        let policy = &rules.policy;
        let is_user = |list: &NameList| rules.lists_user(list, &consumer.user);
        let is_queue = |list: &NameList| list.holds(&consumer.queue, &Groups::new());
        let is_project = |list: &NameList| list.holds(&consumer.project, &Groups::new());
        let mut counters = Vec::new();
        for (place, limit) in policy.limits.iter().enumerate() {
            let apart = |consumers: &Consumers, name: &Text, is_in: &dyn Fn(&NameList) -> bool| match consumers {
                Consumers::All => Some(None),
                Consumers::Together(list) => is_in(list).then_some(None),
                Consumers::Each(list) => is_in(list).then(|| Some(name.clone())),
            };
            let [Some(user), Some(queue), Some(project)] = [
                apart(&limit.users, &consumer.user, &is_user),
                apart(&limit.queues, &consumer.queue, &is_queue),
                apart(&limit.projects, &consumer.project, &is_project),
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
            let id =
                self.counters.insert_full((policy.limits.len(), [Some(consumer.user.clone()), None, None])).0 as u32;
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

/// A job as `ACCEPT` sees it, in the order of [`JOB_ATTRIBUTES`].
fn attributes(consumer: &Consumer, slots: f64, memory: f64, run_limit: Option<u32>) -> [Value; JOB_ATTRIBUTES.len()] {
    // No requirement can spell a number this large, so it is as good as infinite.
    let minutes = run_limit.map_or(9e199, |seconds| f64::from(seconds) / 60.0);
    let Consumer { user, queue, project } = consumer.clone();
    [Value::Text(user), Value::Text(queue), Value::Text(project), slots.into(), memory.into(), minutes.into()]
}

fn draws_in_common(counters: &[Counter], needs: &[Need], rules: &Rules) -> bool {
    let mut claims = needs.iter().flat_map(|need| &need.choices).flatten();
    counters.iter().any(|counter| !counter.is_per_host) || claims.any(|claim| rules.schema[claim.resource].shared)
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
