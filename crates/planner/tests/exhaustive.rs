//! A job that is left pending really does not fit: the planner against a trial of every assignment of tasks to hosts.

use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;
use model::{
    Host, JobId, JobRequest, Kind, Resource, Schema, Snapshot, Units, Value,
    bookkeeping::Note,
    builtin::*,
    policy::{Bound, Consumers, Limit, ListItem, Measure, NameList, Policy, Queue},
};
use planner::{Discipline, Now, Planner, Rules};
use workers::Workers;

const HOSTS: usize = 4;
const SCOPES: [&str; 3] = ["job", "host", "task"];

/// Hosts 0 and 1 are one rack and one compute unit, and hosts 2 and 3 another. The limit is on hosts 1 and 2.
#[derive(Debug)]
struct Farm {
    slots: [u32; HOSTS],
    memory: [u32; HOSTS],
    licences: u32,
    limit: u32,
}

#[derive(Debug)]
struct Part {
    slots: u32,
    barred: usize,
    /// Amounts, with their scopes.
    memory: (u32, usize),
    licences: (u32, usize),
    section: &'static str,
}

impl Part {
    fn random(rng: &mut Rng) -> Self {
        let sections = ["", "", "span[hosts=1]", "span[ptile=2]", "span[stripe=1]", "same[rack]", "cu[maxcus=1]"];
        let more = [
            "cu[usablecuslots=2] span[ptile=2]",
            "cu[type=rack] span[hosts=1]",
            "cu[pref=bestfit] span[ptile=2]",
            "resident[db=a]",
            "resident[db=b]",
        ];
        Part {
            slots: rng.u32(1..5),
            barred: rng.usize(..2 * HOSTS),
            memory: (rng.u32(..4), rng.usize(..3)),
            licences: (rng.u32(..2), rng.usize(..3)),
            section: rng.choice([&sections[..], &more].concat()).unwrap(),
        }
    }

    fn text(&self) -> String {
        let [memory, licences] =
            [self.memory, self.licences].map(|(amount, scope)| format!("{amount}/{}", SCOPES[scope]));
        format!("select[hname != h{}] rusage[mem={memory}:lic={licences}] {}", self.barred, self.section)
    }

    /// Each way to lay the part out: its tasks by host, and which host is its first.
    fn layouts(&self) -> Vec<(Vec<u32>, usize)> {
        let is_right = |tasks: &Vec<u32>| {
            let (used, racks) = (tasks.iter().filter(|&&tasks| tasks > 0), [tasks[0] + tasks[1], tasks[2] + tasks[3]]);
            let is_tiled =
                tasks.iter().all(|&tasks| tasks <= 2) && used.clone().filter(|&&tasks| tasks == 1).count() < 2;
            let lies_right = match self.section {
                "span[hosts=1]" | "cu[type=rack] span[hosts=1]" => used.count() == 1,
                "span[ptile=2]" | "cu[pref=bestfit] span[ptile=2]" => is_tiled,
                "span[stripe=1]" => tasks.iter().all(|&tasks| tasks <= 1),
                "same[rack]" | "cu[maxcus=1]" => racks.contains(&0),
                "cu[usablecuslots=2] span[ptile=2]" => is_tiled && !racks.contains(&1),
                _ => true,
            };
            lies_right
                && tasks.iter().sum::<u32>() == self.slots
                && tasks.get(self.barred).is_none_or(|&tasks| tasks == 0)
        };
        let all = (0..HOSTS).map(|_| 0..=self.slots).multi_cartesian_product().filter(is_right);
        all.cartesian_product(0..HOSTS).filter(|(tasks, first)| tasks[*first] > 0).collect()
    }
}

fn fits(farm: &Farm, parts: &[Part], layouts: &[&(Vec<u32>, usize)]) -> bool {
    let on = |host: usize, amount: fn(&Part) -> (u32, usize)| {
        let held = |(part, (tasks, first)): (&Part, &&(Vec<u32>, usize))| {
            amount(part).0 * [u32::from(host == *first), tasks[host].min(1), tasks[host]][amount(part).1]
        };
        parts.iter().zip(layouts).map(held).sum::<u32>()
    };
    let holds = |host: usize| {
        let present = parts.iter().zip(layouts).filter(|(_, (tasks, _))| tasks[host] > 0).map(|(part, _)| part.section);
        on(host, |_| (1, 2)) <= farm.slots[host]
            && on(host, |part| part.memory) <= farm.memory[host]
            && present.filter(|section| section.starts_with("resident")).all_equal()
    };
    (0..HOSTS).all(holds)
        && (0..HOSTS).map(|host| on(host, |part| part.licences)).sum::<u32>() <= farm.licences
        && on(1, |_| (1, 2)) + on(2, |_| (1, 2)) <= farm.limit
}

fn planner(farm: &Farm) -> (Arc<Rules>, Planner) {
    let mut schema = Schema::default();
    let rack = schema.add(Resource::new("rack", Kind::Number)).unwrap();
    let licences = schema.add(Resource { shared: true, ..Resource::new("lic", Kind::Number) }).unwrap();
    let (pool, schema) = (Note::Pool(licences).declare(&mut schema).unwrap(), Arc::new(schema));
    let host = |index: usize| {
        let (slots, memory) = (farm.slots[index], farm.memory[index]);
        let numbers = [(SLOTS, slots), (MAXSLOTS, slots), (MEM, memory), (MAXMEM, memory), (licences, farm.licences)];
        let mut host = Host::new(format!("h{index}").parse().unwrap());
        numbers.into_iter().chain([(pool, 0), (rack, index as u32 / 2)]).for_each(|(id, n)| host.set(id, f64::from(n)));
        host.values.extend([(STATUS, "ok".into()), (SERVER, Value::Flag(true))]);
        host
    };
    let list = |hosts: [&str; 2]| {
        NameList(hosts.map(|name| ListItem { name: name.into(), is_excluded: false, preference: 0 }).into())
    };
    let limit = Limit::new("middle", Measure::Slots, Bound::Fixed(farm.limit.into()));
    let policy = Policy {
        queues: [("q".into(), Ok(Queue::default()))].into(),
        default_queues: vec!["q".into()],
        host_groups: [("left".into(), list(["h0", "h1"])), ("right".into(), list(["h2", "h3"]))].into(),
        compute_units: [("rack".into(), vec!["left".into(), "right".into()])].into(),
        limits: Vec::from_iter(
            (farm.limit < 6).then(|| Limit { hosts: Consumers::Together(list(["h1", "h2"])), ..limit }),
        ),
        ..Policy::default()
    };
    let rules = Arc::new(Rules::new(policy, Some(schema.clone()), Units::default()).unwrap());
    (rules.clone(), Planner::new(rules, Discipline::FirstFit, &Snapshot::of(schema, (0..HOSTS).map(host).collect())))
}

#[test]
fn a_job_starts_if_and_only_if_some_assignment_of_its_tasks_fits() {
    let mut outcomes = [0; 2];
    for seed in 0..std::env::var("LOADSTONE_TEST_SEEDS").map_or(4000, |count| count.parse().unwrap()) {
        let mut rng = Rng::with_seed(seed);
        let (slots, memory) = ([(); HOSTS].map(|()| rng.u32(..5)), [(); HOSTS].map(|()| rng.u32(..9)));
        let farm = Farm { slots, memory, licences: rng.u32(1..7), limit: rng.choice([2, 3, 5, 99, 99, 99]).unwrap() };
        let parts = (0..rng.usize(1..4)).map(|_| Part::random(&mut rng)).collect_vec();
        let text = match &parts[..] {
            [part] => part.text(),
            _ => parts.iter().map(|part| format!("{}*{{{}}}", part.slots, part.text())).join(" + "),
        };
        let ((rules, mut planner), slots) = (planner(&farm), parts.iter().map(|part| part.slots).sum());
        let request =
            JobRequest { requirements: vec![text.clone()], slots: Some(slots..=slots), ..JobRequest::default() };
        let bucket = planner.bucket_for(&rules.admit(&request, None).unwrap()).unwrap();
        planner.submit(JobId(1), bucket, Now::default());
        let starts = !planner.cycle(Now::default(), &Workers::ALONE).is_empty();

        let layouts = parts.iter().map(Part::layouts).collect_vec();
        let can_start = layouts.iter().multi_cartesian_product().any(|layouts| fits(&farm, &parts, &layouts));
        assert_eq!(starts, can_start, "seed {seed}: {text} on {farm:?}: {:?}", planner.hosts_of(JobId(1)));
        assert!(
            starts || planner.explainer(Now::default()).pending(&planner, bucket, false).can_never_run,
            "seed {seed}"
        );
        planner.release(JobId(1));
        assert!(planner.is_ledger_empty(), "seed {seed}");
        outcomes[usize::from(starts)] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 1000), "{outcomes:?}");
}
