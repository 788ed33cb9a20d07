//! Kills a busy writer a thousand times under a live reader and a second writer.
//!
//! It has its own `main` because it runs itself as the victim.

use std::{
    io::{Read, Write},
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use model::{Host, HostName, Kind, Resource, Schema, Snapshot, builtin};
use shm::Namespace;
use table::{Load, Moment, Reader, Writer};

const KILLS: usize = 1000;
const VICTIM: &str = "LOADSTONE_TEST_VICTIM";
const INTERVAL: Duration = Duration::from_secs(3600);

/// Long rows, so that a kill often lands inside one.
fn schema() -> Arc<Schema> {
    let mut schema = Schema::default();
    for index in 0..100 {
        schema.add(Resource { dynamic: true, ..Resource::new(&format!("index{index}"), Kind::Number) }).unwrap();
    }
    Arc::new(schema)
}

/// A host whose every number is `stamp`, and whose model spells it.
fn stamped(schema: &Schema, name: &HostName, stamp: u32) -> Host {
    let mut host = Host::new(name.clone());
    schema.ids(|resource| resource.kind == Kind::Number).into_iter().for_each(|id| host.set(id, f64::from(stamp)));
    host.set(builtin::MODEL, stamp.to_string().as_str());
    host
}

fn be_the_victim(names: &Namespace) -> ! {
    let (schema, steady) = (schema(), "steady".parse().unwrap());
    let mut writer = Writer::attach(names, schema.clone()).unwrap();
    writer.join(&stamped(&schema, &steady, 0), INTERVAL, Moment::now()).unwrap();
    let reports = [1.0, 2.0, 3.0].map(|stamp| {
        let mut load = Load::unknown(&schema);
        let places = schema.ids(|resource| resource.dynamic).into_iter().enumerate();
        places.filter(|(_, id)| *id != builtin::STATUS).for_each(|(place, _)| load.set(place, &stamp.into()));
        load
    });
    std::io::stdout().write_all(b"\n").unwrap();
    loop {
        reports.iter().cycle().take(100).for_each(|values| writer.report(&steady, values, Moment::now()).unwrap());
        // New names and strings use the lock, and now and then fill the tables and move them.
        let (visitor, stamp) = (format!("visitor{}", fastrand::u32(..200)).parse().unwrap(), fastrand::u32(..));
        writer.join(&stamped(&schema, &visitor, stamp), INTERVAL, Moment::now()).unwrap();
        writer.leave(&visitor).unwrap();
    }
}

fn assert_no_torn_row(snapshot: &Snapshot) {
    for host in snapshot.hosts() {
        for (is_dynamic, witness) in [(true, builtin::MEM), (false, builtin::NCPUS)] {
            let numbers =
                snapshot.schema().ids(|resource| resource.kind == Kind::Number && resource.dynamic == is_dynamic);
            assert!(
                numbers.into_iter().all(|id| snapshot.value(host, id) == snapshot.value(host, witness)),
                "{:?}",
                snapshot.host(host)
            );
        }
        assert_eq!(snapshot.value(host, builtin::MODEL).to_string(), snapshot.value(host, builtin::NCPUS).to_string());
    }
}

/// Kills victims, and returns how many died outside the lock and how many holding it.
fn kill_victims(names: &Namespace) -> [usize; 2] {
    let (schema, name, mut random) = (schema(), "survivor".parse().unwrap(), fastrand::Rng::with_seed(1));
    let mut survivor = Writer::attach(names, schema.clone()).unwrap();
    let mut reader = Reader::open(names).unwrap();
    let mut kill_one = |stamp: u32| {
        let mut victim = Command::new(std::env::current_exe().unwrap())
            .env(VICTIM, names.cluster())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        victim.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        (0..random.u32(1..4)).for_each(|_| assert_no_torn_row(reader.refresh().unwrap()));
        victim.kill().unwrap();
        assert_eq!(victim.wait().unwrap().code(), None, "the victim ended by itself");
        let held_the_lock =
            table::survey(names).unwrap().segments.iter().any(|segment| segment.lock_holder == Some(victim.id()));

        survivor.join(&stamped(&schema, &name, stamp), INTERVAL, Moment::now()).unwrap();
        let snapshot = reader.refresh().unwrap();
        assert_no_torn_row(snapshot);
        assert_eq!(snapshot.value(snapshot.roster.find("survivor").unwrap(), builtin::MEM), f64::from(stamp).into());
        assert_eq!(table::check(names).unwrap(), snapshot.host_count());
        held_the_lock
    };
    // On a busy machine a victim seldom gets as far as the lock, so it may take more.
    let mut deaths = [0; 2];
    for stamp in 0..20 * KILLS {
        deaths[usize::from(kill_one(stamp as u32))] += 1;
        if stamp + 1 >= KILLS && deaths.iter().all(|&count| count >= 10) {
            return deaths;
        }
    }
    panic!("the kills must land both inside and outside the lock: {deaths:?}");
}

fn main() {
    if let Ok(cluster) = std::env::var(VICTIM) {
        be_the_victim(&Namespace::new(&cluster, None).unwrap());
    }
    let names = Namespace::new(&format!("test-kills-{}", std::process::id()), None).unwrap();
    let outcome = std::panic::catch_unwind(|| kill_victims(&names));
    table::remove(&names).unwrap();
    let [outside, under_lock] = outcome.unwrap();
    println!(
        "{} writers killed, {under_lock} of them holding the lock: no torn row, nobody stuck",
        outside + under_lock
    );
}
