//! Daemons whose wall clock is stepped. libfaketime does that when the file `clock` changes, and leaves the machine's
//! clock alone.

use std::{path::Path, process::Command, time::Instant};

use nix::sys::signal::Signal;

use crate::{
    batch::{Farm, UNTIL_GO},
    site::*,
    support::*,
};

fn with_fake_clock(site: &Site, name: &str) -> Command {
    let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(Path::new(&library).exists(), "{library} is missing");
    site.write("clock", "+0");
    let mut command = site.command(program(name));
    command.envs([
        ("LD_PRELOAD", &*library),
        ("FAKETIME_TIMESTAMP_FILE", "clock"),
        ("FAKETIME_NO_CACHE", "1"),
        ("DONT_FAKE_MONOTONIC", "1"),
    ]);
    command
}

/// A daemon under libfaketime, which leaves two files behind when it is killed.
struct Faked(Daemon);

impl Drop for Faked {
    fn drop(&mut self) {
        let child = &mut self.0.0;
        child.kill().and_then(|()| child.wait()).ok();
        for name in ["faketime_shm", "sem.faketime_sem"] {
            std::fs::remove_file(format!("/dev/shm/{name}_{}", child.id())).ok();
        }
    }
}

#[test]
#[ignore = "needs libfaketime"]
fn a_step_of_the_clock_changes_no_hosts_status() {
    let site = Site::new("", "");
    site.enroll("h1");
    let hosts = ["m", "h1"];
    let commands = hosts.map(|host| (host, with_fake_clock(&site, "lim-agent")));
    let [_master, member] = commands.map(|(host, command)| Faked(site.start_with(host, command)));
    let age = |host| site.record(host).and_then(|record| record["age_seconds"].as_f64()).unwrap();
    site.await_matching("status == ok", "h1 m");
    for step in ["-1y", "+1y"] {
        site.write("clock", step);
        let stepped = Instant::now();
        eventually("both have reported since the step", || {
            hosts.iter().all(|host| stepped.elapsed().as_secs_f64() > age(host) + 0.3).then_some(())
        });
        site.await_matching("status == ok", "h1 m");
    }
    member.0.signal(Signal::SIGSTOP);
    site.await_status("h1", "unavail");
}

#[test]
#[ignore = "needs libfaketime"]
fn a_run_time_is_true_whatever_the_schedulers_clock_does() {
    let mut farm = Farm::new();
    farm.start_scheduler_with(with_fake_clock(&farm, "sched"));
    let _scheduler = Faked(farm.scheduler.take().unwrap());
    let seconds = |job: &str| farm.fields("run_time", job).split(' ').next().unwrap().parse::<u64>().unwrap();
    let store = rusqlite::Connection::open(farm.folder.path().join("state/farm/jobs.db")).unwrap();
    for step in ["-1y", "+60d"] {
        farm.write("clock", "+0");
        std::fs::remove_file(farm.folder.path().join("go")).ok();
        let job = farm.submit(&format!("'{UNTIL_GO}'"));
        eventually("it has run for two seconds", || (seconds(&job) >= 2).then_some(()));
        farm.write("clock", step);
        farm.write("go", "");
        let query = "SELECT run_seconds, end_time - start_time FROM accounting WHERE number = ? AND status = 'DONE'";
        let read = |row: &rusqlite::Row| Ok((row.get::<_, f64>(0)?, row.get::<_, i64>(1)?));
        let (run_seconds, millis) = eventually("it has ended", || store.query_row(query, [&job], read).ok());
        assert!((1.0..100.0).contains(&run_seconds) && (1000..100_000).contains(&millis), "{run_seconds} {millis}");
    }
}
