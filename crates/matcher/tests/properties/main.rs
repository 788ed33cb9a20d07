//! The matcher and the normaliser against a plain evaluator.

mod plain;
mod random;

use matcher::{Buckets, Matcher, Options, VectorWidth};
use model::{Host, HostIndex, Snapshot, Units};
use plain::{Expression, Judge};
use random::Random;
use resreq::{Context, Requirement, Submitter, order::Order};
use workers::Workers;

struct Farm {
    /// In name order, like the snapshot's.
    hosts: Vec<Host>,
    snapshot: Snapshot,
}

impl Farm {
    fn new(random: &mut Random, count: usize) -> Self {
        let schema = random::schema();
        let mut hosts = random.hosts(&schema, count);
        let snapshot = Snapshot::of(schema, hosts.clone());
        hosts.sort_by_key(|host| host.name.as_str().to_lowercase());
        Farm { hosts, snapshot }
    }

    fn context(&self, from: Option<&str>) -> Context<'_> {
        let submitter = from.map(|host_type| Submitter { host_type: Some(host_type.into()), model: None });
        Context { schema: Some(self.snapshot.schema()), units: Units::default(), submitter }
    }

    fn plain_answer(&self, select: &Expression, order: &[String], from: Option<&str>) -> Vec<HostIndex> {
        let judge = |host: HostIndex| Judge { schema: self.snapshot.schema(), host: &self.hosts[host.index()] };
        let named = plain::named(self.snapshot.schema(), select);
        let selected = self.snapshot.hosts().filter(|&host| judge(host).selects(select, &named, from));
        let mut keyed: Vec<_> = selected.map(|host| (judge(host).sort_key(order), host)).collect();
        keyed.sort_by(|a, b| a.partial_cmp(b).unwrap());
        keyed.into_iter().map(|(_, host)| host).collect()
    }

    fn fast_answers(&self, requirements: &[Requirement], options: Options, threads: usize) -> Vec<Vec<HostIndex>> {
        let mut buckets = Buckets::new(self.snapshot.roster.schema.clone(), Units::default());
        let parts = requirements.iter().flat_map(Requirement::parts);
        let ids: Vec<_> = parts
            .map(|part| buckets.add(part.select.clone(), part.order.as_ref().unwrap_or(&Order::default())).unwrap())
            .collect();
        let (mut matcher, workers) = (Matcher::new(buckets, options), Workers::new(threads).unwrap());
        // Whatever an earlier cycle on other hosts left behind must not show.
        matcher.cycle(&Farm::new(&mut Random(fastrand::Rng::with_seed(0)), 700).snapshot, &workers);
        let matches = matcher.cycle(&self.snapshot, &workers);
        let answer = |id| {
            let hosts: Vec<_> = matches.hosts(id).collect();
            assert_eq!(hosts.len(), matches.count(id));
            hosts
        };
        ids.into_iter().map(answer).collect()
    }
}

fn vector_widths() -> Vec<VectorWidth> {
    let best = VectorWidth::new();
    let mut widths = vec![best, VectorWidth::baseline()];
    #[cfg(target_arch = "x86_64")]
    widths.extend(
        [best.as_avx2().map(VectorWidth::Avx2), best.as_sse4_2().map(VectorWidth::Sse4_2)].into_iter().flatten(),
    );
    widths
}

fn assert_same_answers(farm: &Farm, jobs: &[(Expression, Vec<String>)], settings: &[(Options, usize)]) {
    let texts: Vec<_> =
        jobs.iter().map(|(select, order)| format!("select[{select}] order[{}]", order.join(":"))).collect();
    let requirements: Vec<_> = texts.iter().map(|text| resreq::read(text, &farm.context(None)).unwrap()).collect();
    let expected: Vec<_> = jobs.iter().map(|(select, order)| farm.plain_answer(select, order, None)).collect();
    for &(options, threads) in settings {
        for ((found, expected), text) in
            farm.fast_answers(&requirements, options, threads).iter().zip(&expected).zip(&texts)
        {
            assert_eq!(found, expected, "{text} on {} hosts, {threads} threads, {options:?}", farm.hosts.len());
        }
    }
}

#[test]
fn the_matcher_equals_the_plain_evaluator_at_every_width_and_thread_count() {
    let mut settings = Vec::new();
    for (vector_width, head) in vector_widths().into_iter().zip([16, 0, 1, 70]) {
        settings.extend([1, 2, 5].map(|threads| (Options { vector_width, head, ..Options::default() }, threads)));
    }
    settings.push((
        Options { share_patterns: false, fewest_hosts_first: false, short_circuit_sort: false, ..Options::default() },
        1,
    ));
    for (seed, (hosts, buckets)) in
        [(0, 50), (1, 300), (63, 600), (64, 300), (513, 600), (1100, 400), (13_001, 20)].into_iter().enumerate()
    {
        let mut random = Random(fastrand::Rng::with_seed(seed as u64));
        let farm = Farm::new(&mut random, hosts);
        // A few common orders and shared terms, and many rare ones.
        let (orders, shared) = ([random.order(), random.order()], [0, 0, 1].map(|depth| random.select(depth, hosts)));
        let job = |_| {
            let select = Expression::Binary(
                Box::new(random.select(3, hosts)),
                random.pick(&["&&", "&&", "||"]),
                Box::new(random.pick(&shared)),
            );
            (select, if random.0.u32(..5) == 0 { random.order() } else { random.pick(&orders) })
        };
        assert_same_answers(&farm, &(0..buckets).map(job).collect::<Vec<_>>(), &settings);
    }
}

#[test]
fn an_order_too_rare_for_a_ranking_gives_the_same_best_hosts() {
    for (seed, (hosts, orders)) in [(512, 20), (3000, 8), (25_000, 3)].into_iter().enumerate() {
        let mut random = Random(fastrand::Rng::with_seed(seed as u64));
        let farm = Farm::new(&mut random, hosts);
        let orders = Vec::from_iter((0..orders).flat_map(|_| vec![random.order(); 8]));
        let jobs = Vec::from_iter(orders.into_iter().map(|order| (random.select(1, hosts), order)));
        assert_same_answers(&farm, &jobs, &[1, 16].map(|head| (Options { head, ..Options::default() }, 2)));
    }
}

#[test]
fn thresholds_that_all_differ_are_exact_on_ladders_of_every_height() {
    for (count, hosts) in [(5, 70), (32, 70), (33, 70), (90, 13_001), (1089, 70), (11_000, 70), (90_000, 3)] {
        let mut random = Random(fastrand::Rng::with_seed(count));
        let farm = Farm::new(&mut random, hosts);
        let job = |step| {
            let bound = Expression::Number((step * step) as f64 / (count * count) as f64 * 5000.0);
            (
                Expression::Binary(Box::new(Expression::Name("mem")), random.pick(&[">", ">="]), Box::new(bound)),
                vec!["ut".into(), "fine".into()],
            )
        };
        assert_same_answers(&farm, &(0..count).map(job).collect::<Vec<_>>(), &[(Options::default(), 2)]);
    }
}

#[test]
fn normalising_keeps_the_hosts_is_idempotent_and_reads_back() {
    let mut random = Random(fastrand::Rng::with_seed(7));
    let farm = Farm::new(&mut random, 150);
    let (mut requirements, mut expected) = (Vec::new(), Vec::new());
    for _ in 0..3000 {
        let (select, from) = (random.select(4, 150), random.pick(&[None, Some("X")]));
        let text = format!("select[{select}]");
        // What is printed without a submitter must still mean the same to a job that has one.
        let printed = resreq::read(&text, &farm.context(random.pick(&[None, from]))).unwrap().to_string();
        let read_back =
            resreq::read(&printed, &farm.context(from)).unwrap_or_else(|error| panic!("{printed}: {error}"));
        assert_eq!(resreq::read(&printed, &farm.context(None)).unwrap().to_string(), printed, "from {text}");
        assert_eq!(resreq::read(&read_back.to_string(), &farm.context(from)).unwrap(), read_back, "from {text}");
        requirements.push(read_back);
        expected.push((farm.plain_answer(&select, &[], from), text));
    }
    for ((found, (expected, text)), normal) in
        farm.fast_answers(&requirements, Options::default(), 1).iter().zip(expected).zip(requirements.iter())
    {
        assert_eq!(*found, expected, "{text} as {normal}");
    }
}

#[test]
fn an_explanation_adds_up_and_its_remedy_works() {
    let mut random = Random(fastrand::Rng::with_seed(11));
    let farm = Farm::new(&mut random, 90);
    let mut remedies = 0;
    for _ in 0..300 {
        let select = random.select(3, 90);
        let requirement = resreq::read(&format!("select[{select}]"), &farm.context(None)).unwrap();
        let condition = requirement.parts().next().unwrap().select.clone();
        let explanation = matcher::explain(&farm.snapshot, Units::default(), condition).unwrap();
        assert_eq!(explanation.matching, farm.plain_answer(&select, &[], None).len(), "{select}");
        assert_eq!(explanation.matching + explanation.terms.iter().map(|term| term.first_to_fail).sum::<usize>(), 90);
        assert_eq!(
            explanation.remedy.as_ref().is_some_and(|remedy| remedy.hosts > 0),
            explanation.matching == 0,
            "{select}"
        );
        remedies += usize::from(explanation.matching == 0);
    }
    assert!(remedies > 10);
}

#[test]
fn sorted_hosts_answer_a_threshold_as_a_look_at_each_does() {
    use resreq::{Comparison::*, Condition, Number, Quantity};
    for (seed, count) in [(1, 0), (2, 5), (3, 64), (4, 700)] {
        let Farm { snapshot, .. } = Farm::new(&mut Random(fastrand::Rng::with_seed(seed)), count);
        for left in ["mem", "r1m", "scratch", "ncpus"].map(|name| Quantity::Resource(name.into())) {
            let sorted = matcher::Thresholds::new(&snapshot, Units::default(), &left);
            let bounds =
                matcher::measure(&snapshot, Units::default(), &left).into_iter().take(20).chain([-1.0, 0.0, 1e9]);
            for (bound, comparison) in
                itertools::iproduct!(bounds.filter_map(Number::new), [Less, AtMost, Equal, Different, AtLeast, Greater])
            {
                let term = matcher::Term::Written(Condition::Compare {
                    left: left.clone(),
                    comparison,
                    right: Quantity::Constant(bound),
                });
                assert_eq!(
                    sorted.passing(comparison, bound.get()),
                    matcher::passing(&snapshot, Units::default(), &term),
                    "{term:?}"
                );
            }
        }
    }
}
