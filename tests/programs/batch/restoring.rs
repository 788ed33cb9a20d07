//! Each job runs once, whatever happens to the files under the daemons.

use super::*;

const STORE: &str = "state/farm/jobs.db";

#[test]
fn a_job_that_ends_while_the_configuration_is_away_is_not_run_again() {
    let mut farm = Farm::new();
    farm.submit("'echo $$ >> ran; until [ -e go ] || [ ! -e state ]; do sleep 0.02; done'");
    let pid = farm.await_line("ran");
    farm.master = None;
    let [conf, away] = ["conf", "away"].map(|name| farm.folder.path().join(name));
    fs::rename(&conf, &away).unwrap();
    farm.write("go", "");
    eventually("its supervisor has given up", || (!is_alive(&pid) && farm.supervisors().is_empty()).then_some(()));
    fs::rename(&away, &conf).unwrap();
    farm.master = Some(farm.start("m"));
    farm.await_fields("stat", "1", "DONE");
    assert_eq!(farm.read("ran").lines().count(), 1);
}

#[test]
fn a_job_whose_supervisors_files_are_deleted_runs_once_and_can_be_killed() {
    let mut farm = Farm::new();
    farm.submit(&format!("'echo $$ >> ran; {UNTIL_GO}'"));
    let pid = farm.await_line("ran");
    farm.master = None;
    for file in farm.files().into_iter().filter(|file| file.to_string_lossy().contains(&spool_role("m"))) {
        fs::remove_file(file).unwrap();
    }
    farm.master = Some(farm.start("m"));
    farm.out("bsub -K true");
    farm.out("bkill 1");
    farm.await_fields("exit_reason", "1", "TERM_OWNER: job killed by owner");
    assert!(farm.read("ran").lines().count() == 1 && !is_alive(&pid));
}

#[test]
fn an_older_store_is_noticed_and_nothing_runs_twice_or_beyond_the_slots() {
    let mut farm = Farm::new();
    farm.out("badmin hclose m");
    farm.submit("'echo first >> ran'");
    let [store, copy] = [STORE, "copy.db"].map(|name| farm.folder.path().join(name));
    farm.scheduler.take().unwrap().stop();
    fs::copy(&store, &copy).unwrap();
    farm.start_scheduler();
    farm.out("badmin hopen m");
    farm.await_fields("stat", "1", "DONE");
    farm.submit(&format!("-n 2 'echo second >> ran; {UNTIL_GO}; echo ends >> ran'"));
    eventually("it runs", || farm.read("ran").contains("second").then_some(()));

    farm.scheduler.take().unwrap().stop();
    fs::copy(&copy, &store).unwrap();
    farm.start_scheduler();
    farm.out("badmin hopen m");
    assert_eq!(farm.submit("'echo third >> ran'"), "3");
    assert_eq!(farm.fields("stat", "-a"), "PSUSP,PEND");
    assert_eq!(farm.out("bhosts -noheader -o run"), "2");
    assert!(farm.read("sched.log").contains("the job store is older"));
    farm.write("go", "");
    farm.await_fields("stat", "-a", "PSUSP,DONE");
    assert_eq!(farm.read("ran"), "first\nsecond\nends\nthird\n");
    farm.out("bresume 1");
    farm.await_fields("stat", "1", "DONE");
}

#[test]
fn no_job_is_acknowledged_once_the_store_is_deleted() {
    let farm = Farm::new();
    farm.out("bsub -K true");
    fs::remove_file(farm.folder.path().join(STORE)).unwrap();
    farm.lsf("bsub true").refused_with("jobs.db");
}
