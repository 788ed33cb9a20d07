//! One host update, lookup by name included, among 10,000 hosts in random order.

mod support;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use model::{Host, HostName, Schema, builtin};
use rusqlite::Connection;
use shm::{Draft, FileId, LOCK_WORDS, Lock};
use support::{Scratch, race};
use table::{Load, Moment, Writer};

const HOSTS: usize = 10_000;
/// Passes over the hosts in one timed call, which make the start of a thread negligible.
const PASSES: usize = 20;

/// A writer, and the hosts that it reports.
struct Agent {
    writer: Writer,
    names: Vec<HostName>,
    values: Load,
}

impl Agent {
    fn new(cluster: &Scratch, names: &[HostName]) -> Self {
        let mut writer = Writer::attach(&cluster.0, Arc::<Schema>::default()).unwrap();
        names
            .iter()
            .for_each(|name| writer.join(&Host::new(name.clone()), Duration::from_secs(5), Moment::now()).unwrap());
        let mut values = Load::unknown(&Schema::default());
        (0..=builtin::SLOTS.index()).for_each(|place| values.set(place, &(place as f64 + 0.5).into()));
        values.set(builtin::STATUS.index(), &"ok".into());
        let mut names = names.to_vec();
        fastrand::Rng::with_seed(1).shuffle(&mut names);
        Agent { writer, names, values }
    }

    /// Reports every host, with each report wrapped in `around`.
    #[inline(always)]
    fn pass(&mut self, mut around: impl FnMut(&mut dyn FnMut())) {
        let now = Moment::now();
        for name in &self.names {
            around(&mut || self.writer.report(name, std::hint::black_box(&self.values), now).unwrap());
        }
    }
}

fn sqlite_pass(database: &Connection, names: &[HostName], stamp: &mut f64) {
    let assignments: String = (0..12).map(|index| format!("v{index} = ?2 + {index}, ")).collect();
    let mut update =
        database.prepare_cached(&format!("UPDATE load SET {assignments} status = 'ok' WHERE host = ?1")).unwrap();
    *stamp += 1.0;
    names.iter().for_each(|name| assert_eq!(update.execute((name.as_str(), *stamp)), Ok(1)));
}

fn sqlite(names: &[HostName]) -> Connection {
    let (database, columns) = (Connection::open_in_memory().unwrap(), (0..12).map(|index| format!("v{index} REAL, ")));
    let create =
        format!("CREATE TABLE load (host TEXT PRIMARY KEY, {} status TEXT) WITHOUT ROWID", columns.collect::<String>());
    database.execute_batch(&format!("PRAGMA journal_mode = OFF; PRAGMA locking_mode = EXCLUSIVE; {create}")).unwrap();
    names
        .iter()
        .for_each(|name| assert_eq!(database.execute("INSERT INTO load (host) VALUES (?)", [name.as_str()]), Ok(1)));
    database
}

fn nanoseconds(time: Duration, updates: usize) -> f64 {
    time.as_nanos() as f64 / updates as f64
}

fn one_writer(names: &[HostName]) {
    let cluster = Scratch::new();
    let mut agent = Agent::new(&cluster, names);
    let (order, each, batched) = (agent.names.clone(), sqlite(names), sqlite(names));
    let (mut each_stamp, mut batched_stamp) = (0.5, 0.5);
    let [ours, each, batched] =
        race([&mut || agent.pass(|report| report()), &mut || sqlite_pass(&each, &order, &mut each_stamp), &mut || {
            let transaction = batched.unchecked_transaction().unwrap();
            sqlite_pass(&batched, &order, &mut batched_stamp);
            transaction.commit().unwrap();
        }])
        .map(|time| nanoseconds(time, HOSTS));
    println!("one writer, warm: {ours:.1} ns");
    println!(
        "  in-memory SQLite: {each:.0} ns ({:.1} times), or {batched:.0} ns in one transaction ({:.1} times)",
        each / ours,
        batched / ours
    );

    // About 20,000 reports a second with the thread asleep between them, as on a real master.
    let mut paced = |is_empty: bool| {
        let mut times = Vec::new();
        agent.pass(|report| {
            std::thread::sleep(Duration::from_nanos(1));
            let start = Instant::now();
            (!is_empty).then(report);
            times.push(start.elapsed());
        });
        nanoseconds(*times.select_nth_unstable(HOSTS / 2).1, 1)
    };
    println!("one writer, at a real pace: {:.0} ns", paced(false) - paced(true));
}

fn two_writers(names: &[HostName]) {
    let cluster = Scratch::new();
    let (_draft, segment) = Draft::create(&cluster.0, FileId::random(), "lock", LOCK_WORDS).unwrap();
    let lock = Lock::at(segment.writable());
    lock.initialise().unwrap();
    let (first, second) = names.split_at(HOSTS / 2);
    let agents = std::cell::RefCell::new([first, second].map(|names| Agent::new(&cluster, names)));
    let run = |is_locked: bool| {
        let work = |agent: &mut Agent| {
            (0..PASSES).for_each(|_| agent.pass(|report| if is_locked { lock.hold(report).unwrap() } else { report() }))
        };
        let [first, second] = &mut *agents.borrow_mut();
        std::thread::scope(|scope| {
            scope.spawn(|| work(first));
            work(second);
        });
    };
    let [ours, locked] =
        race([&mut || run(false), &mut || run(true)]).map(|time| nanoseconds(time, PASSES * HOSTS / 2));
    println!("two writers, each: {ours:.1} ns");
    println!("  under one segment-wide lock: {locked:.0} ns ({:.1} times)", locked / ours);
}

fn main() {
    let names: Vec<HostName> = (0..HOSTS).map(|host| format!("node-{host:06}").parse().unwrap()).collect();
    one_writer(&names);
    two_writers(&names);
}
