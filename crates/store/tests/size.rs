//! The store's files stay in proportion to what is kept.

use std::sync::atomic::{AtomicBool, Ordering};

use jobs::Payload;
use store::{Records, Store};

const MEGABYTE: u64 = 1 << 20;
const BATCHES: u32 = 100;

#[test]
fn the_log_is_bounded_beside_readers_and_free_pages_are_given_back() {
    let folder = tempfile::tempdir().unwrap();
    let megabytes = |name| folder.path().join(name).metadata().unwrap().len() / MEGABYTE;
    let store = Store::open(folder.path()).unwrap();
    let payload = Payload { environment: vec![1; MEGABYTE as usize], ..Payload::default() };
    let is_written = AtomicBool::new(false);
    let mut largest_log = 0;
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                let records = Records::open(folder.path()).unwrap();
                while !is_written.load(Ordering::Relaxed) {
                    records.payload(1).unwrap();
                }
            });
        }
        for batch in 1..=BATCHES {
            store.add_batch(batch, "user", batch.into(), &[], &payload).unwrap();
            store.commit().unwrap();
            largest_log = largest_log.max(megabytes("jobs.db-wal"));
        }
        is_written.store(true, Ordering::Relaxed);
    });
    assert!(largest_log < 30 && megabytes("jobs.db") > 80, "{largest_log}");

    for batch in 1..=BATCHES {
        store.drop_payload(batch).unwrap();
        store.shrink().unwrap();
        store.commit().unwrap();
    }
    drop(store);
    assert!(megabytes("jobs.db") < 15, "{}", megabytes("jobs.db"));
}
