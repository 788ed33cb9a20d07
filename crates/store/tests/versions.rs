//! A store that any release wrote opens whole. The fixtures were written by `sched run`, and are never written again.

use jobs::{
    AttemptEnd, State, Suspension,
    protocol::{Filter, Listed},
};
use model::Kilobytes;
use store::{Error, Listing, Store, Viewer};

fn copy_of(fixture: &[u8]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("jobs.db"), fixture).unwrap();
    folder
}

/// Opens it twice, so that what is read has been through the disk in the new form.
fn migrated(folder: &tempfile::TempDir) -> (Store, Vec<Listed>) {
    drop(Store::open(folder.path()).unwrap());
    let store = Store::open(folder.path()).unwrap();
    let filter = Filter { states: State::ALL.into(), ..Filter::default() };
    let page = Listing::new(filter, Viewer::Administrator, 0).page(&store.records, 100).unwrap();
    (store, page.submissions)
}

fn summary(submissions: &[Listed]) -> Vec<String> {
    let mut lines = Vec::new();
    for Listed { submitted, jobs } in submissions {
        for listed in jobs {
            lines.push(format!(
                "{}[{}] {} {:?}",
                submitted.name(),
                listed.index,
                listed.job.word(),
                listed.job.exit_code()
            ));
        }
    }
    lines
}

#[test]
fn version_1_gives_every_job_as_it_was() {
    let folder = copy_of(include_bytes!("version-1.db"));
    let (store, submissions) = migrated(&folder);
    let expected = [
        "true[0] DONE Some(0)",
        "limited[0] EXIT Some(140)",
        "array[1] EXIT Some(130)",
        "array[3] USUSP None",
        "array[5] PEND None",
        "script[0] PSUSP None",
    ];
    assert_eq!(summary(&submissions), expected);
    let suspended = &submissions[2].jobs[1].job;
    assert_eq!(suspended.suspensions(), [Suspension::Owner]);
    assert_eq!(suspended.dispatch().unwrap().allocation.totals()[0], 10.0);
    let script = &submissions[3].submitted;
    assert_eq!(script.effective.memory_limit, Some(Kilobytes(1 << 20)));
    assert_eq!(script.spec.request.slots, Some(1..=2));
    assert_eq!(script.project(), "chip");
    assert!(script.dependency.as_ref().is_some_and(|dependency| !dependency.holds() && dependency.is_possible()));
    assert_eq!(store.records.payload(script.batch).unwrap().unwrap().script.unwrap(), b"#BSUB -J script\ntrue\n");
    assert_eq!(store.records.last_number().unwrap(), 4);
    assert_eq!(store.records.closed_hosts().unwrap(), ["m"]);
}

#[test]
fn version_1_keeps_attempts_allocations_environments_and_accounts() {
    let folder = copy_of(include_bytes!("version-1-events.db"));
    let (store, submissions) = migrated(&folder);
    let expected = [
        "unstarted[0] EXIT None",
        "failed[0] EXIT Some(3)",
        "paused[0] DONE Some(0)",
        "wide[0] RUN None",
        "late[1] RUN None",
        "late[2] PEND None",
        "held[0] PSUSP None",
        "forgiven[0] DONE None",
    ];
    assert_eq!(summary(&submissions), expected);
    let job = |number: usize| &submissions[number - 1].jobs[0].job;
    assert!(matches!(job(1).attempts().next().unwrap().end, Some(AttemptEnd::NotStarted(_))));
    assert!(job(1).exit_reason("root").unwrap().contains("missing: No such file"));
    let wide = &job(4).dispatch().unwrap().allocation;
    let parts = wide.hosts.iter().map(|part| (part.host.as_str(), part.tasks, part.amounts[0].amount));
    assert_eq!(parts.collect::<Vec<_>>(), [("m", 3, 30.0), ("h1", 1, 10.0)]);
    assert_eq!(wide.consumer, submissions[3].submitted.consumer());

    let held = &submissions[5].submitted;
    assert_eq!(held.spec.command, "echo 'two words'");
    assert_eq!(held.spec.environment, ["all", "EXTRA=1"]);
    let environment = store.records.payload(held.batch).unwrap().unwrap().environment;
    assert!(environment.split(|&byte| byte == 0).any(|variable| variable == b"KEPT=yes"));
    let mut dependencies_met = Vec::new();
    let visit = |active: store::ActiveRecord| {
        dependencies_met.push(active.is_dependency_met);
        Ok::<_, Error>(())
    };
    store.records.for_each_active(visit).unwrap();
    assert_eq!(dependencies_met, [true; 3]);

    // The job slept for two seconds, of which it was suspended for one.
    let query = "SELECT user || ' ' || queue || ' ' || project || ' ' || status || ' ' || slots || ' ' ||
        round(run_seconds) || ' ' || round((end_time - start_time) / 1e3) FROM accounting WHERE number = 3";
    let connection = rusqlite::Connection::open(folder.path().join("jobs.db")).unwrap();
    let row: String = connection.query_one(query, [], |row| row.get(0)).unwrap();
    assert_eq!(row, "root normal default DONE 1 1.0 2.0");
}

#[test]
fn a_damaged_store_of_version_1_is_left_as_it_was() {
    let folder = copy_of(include_bytes!("version-1.db"));
    let connection = rusqlite::Connection::open(folder.path().join("jobs.db")).unwrap();
    connection.execute("UPDATE jobs SET events = x'c1' WHERE number = 3", []).unwrap();
    assert!(matches!(Store::open(folder.path()), Err(Error::Damaged(3, _))));
    assert_eq!(connection.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));
    assert_eq!(connection.query_one("SELECT count(*) FROM submissions", [], |row| row.get(0)), Ok(4));
}

#[test]
fn a_later_releases_store_is_refused() {
    const USER_VERSION_BYTE: usize = 63;
    let mut later = *include_bytes!("version-1.db");
    later[USER_VERSION_BYTE] = 99;
    assert!(matches!(Store::open(copy_of(&later).path()), Err(Error::TooNew(99))));
}
