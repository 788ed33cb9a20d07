//! A store that any release wrote opens whole.

use jobs::{
    State,
    protocol::{Filter, Listed},
};
use store::{Error, Listing, Store};

fn copy_of(fixture: &[u8]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("jobs.db"), fixture).unwrap();
    folder
}

/// The fixture was written by `sched run`, and is never written again.
#[test]
fn version_1_gives_every_job_as_it_was() {
    let folder = copy_of(include_bytes!("version-1.db"));
    let records = &Store::open(folder.path()).unwrap().records;
    let page = Listing::new(Filter { states: State::ALL.into(), ..Filter::default() }).page(records, 0, 100).unwrap();
    let lines = page.iter().flat_map(|Listed { submitted, jobs }| {
        jobs.iter()
            .map(move |(index, job, _)| format!("{}[{index}] {} {:?}", submitted.name(), job.word(), job.exit_code()))
    });
    let expected = [
        "true[0] DONE Some(0)",
        "limited[0] EXIT Some(140)",
        "array[1] EXIT Some(130)",
        "array[3] USUSP None",
        "array[5] PEND None",
        "script[0] PSUSP None",
    ];
    assert_eq!(lines.collect::<Vec<_>>(), expected);
    let (array, script) = (&page[2], &page[3].submitted);
    assert_eq!(array.jobs[1].1.dispatch().unwrap().1.reserved, [("mem".into(), 10.0)]);
    assert_eq!(
        (script.spec.memory_limit, script.spec.request.slots.clone(), script.project()),
        (Some(1024.0), Some(1..=2), "chip")
    );
    assert!(script.dependency.as_ref().is_some_and(|dependency| !dependency.holds() && dependency.is_possible()));
    assert_eq!(records.payload(script.batch).unwrap().unwrap().script.unwrap(), b"#BSUB -J script\ntrue\n");
    assert_eq!((records.last_number().unwrap(), records.closed_hosts().unwrap()), (4, vec!["m".into()]));
}

#[test]
fn a_later_releases_store_is_refused() {
    const USER_VERSION_BYTE: usize = 63;
    let mut later = *include_bytes!("version-1.db");
    later[USER_VERSION_BYTE] = 99;
    assert!(matches!(Store::open(copy_of(&later).path()), Err(Error::TooNew(99))));
}
