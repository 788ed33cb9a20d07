//! What the ledger does between cycles.

use std::sync::Arc;

use model::{
    Host, JobId, JobRequest, Kind, Resource, Schema, Snapshot, Units, Value,
    builtin::*,
    policy::{Policy, Queue},
};
use planner::{Discipline, MemoryUse, Now, Planner, Rules};
use workers::Workers;

/// One host with 100 slots, 64 MB and 2 licences, and five jobs alike.
struct Case {
    planner: Planner,
    host: Host,
    schema: Arc<Schema>,
}

impl Case {
    fn new(requirement: &str) -> Self {
        let (mut schema, mut host) = (Schema::default(), Host::new("h".parse().unwrap()));
        let licences = schema.add(Resource { dynamic: true, ..Resource::new("lic", Kind::Number) }).unwrap();
        [(SLOTS, 100.0), (MAXSLOTS, 100.0), (MEM, 64.0), (MAXMEM, 64.0), (licences, 2.0)]
            .into_iter()
            .for_each(|(id, number)| host.set(id, number));
        host.values.extend([(STATUS, "ok".into()), (SERVER, Value::Flag(true))]);
        let (schema, policy) = (
            Arc::new(schema),
            Policy {
                queues: [("q".into(), Ok(Queue::default()))].into(),
                default_queues: vec!["q".into()],
                ..Policy::default()
            },
        );
        let rules = Arc::new(Rules::new(policy, Some(schema.clone()), Units::default()).unwrap());
        let mut planner =
            Planner::new(rules.clone(), Discipline::FirstFit, &Snapshot::of(schema.clone(), vec![host.clone()]));
        let bucket = planner
            .bucket_for(
                &rules
                    .admit(&JobRequest { requirements: vec![requirement.into()], ..JobRequest::default() }, None)
                    .unwrap(),
            )
            .unwrap();
        (0..5).for_each(|job| planner.submit(JobId(job), bucket, Now::default()));
        Case { planner, host, schema }
    }

    /// How many jobs start at this second, when the host reports so much memory and the first job uses so much.
    fn starts(&mut self, seconds: u64, free: f64, megabytes: f64) -> usize {
        self.host.set(MEM, free);
        let used = MemoryUse { job: JobId(0), host: self.host.name.as_str().into(), megabytes };
        self.planner.observe(&Snapshot::of(self.schema.clone(), vec![self.host.clone()]), vec![used]);
        self.planner.cycle(Now { seconds, minute_of_week: 0 }, &Workers::ALONE).len()
    }

    fn starts_at<const N: usize>(&mut self, times: [u64; N]) -> [usize; N] {
        times.map(|seconds| self.starts(seconds, 64.0, 0.0))
    }
}

#[test]
fn a_licence_is_held_until_its_checkout_can_show() {
    assert_eq!(Case::new("rusage[lic=1:duration=1]").starts_at([0, 59, 60]), [2, 0, 2]);
}

#[test]
fn a_decaying_amount_shrinks_and_a_rising_one_is_held_from_the_start() {
    assert_eq!(Case::new("rusage[mem=40:duration=10:decay=1]").starts_at([0, 239, 240]), [1, 0, 1]);
    assert_eq!(Case::new("rusage[mem=(40 10):duration=1]").starts_at([0, 59, 60]), [1, 0, 1]);
    assert_eq!(Case::new("rusage[mem=(10 40):duration=1]").starts_at([0, 60, 9999]), [1, 0, 0]);
}

#[test]
fn memory_in_use_is_not_charged_twice_and_reservations_never_pass_maxmem() {
    let mut case = Case::new("rusage[mem=20]");
    assert_eq!(case.starts(0, 30.0, 0.0), 1);
    assert_eq!(case.starts(1, 39.0, 0.0), 0);
    assert_eq!(case.starts(2, 20.0, 20.0), 1);
    assert_eq!(case.starts(3, 64.0, 20.0), 1);
    case.planner.release(JobId(1));
    assert_eq!(case.planner.cycle(Now::default(), &Workers::ALONE), [JobId(3)]);
}

#[test]
fn a_delayed_alternative_waits_for_its_minute() {
    assert_eq!(Case::new("{rusage[mem=64]} || {rusage[lic=1]}@2").starts_at([0, 119, 120]), [1, 0, 2]);
}
