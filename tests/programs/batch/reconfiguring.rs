//! What a reconfiguration may change, and what it may not.

use super::*;

fn queues(names: &[&str]) -> String {
    names.iter().map(|name| format!("Begin Queue\nQUEUE_NAME = {name}\nEnd Queue\n")).collect()
}

#[test]
fn a_submission_to_a_queue_that_was_removed_is_refused_and_changes_nothing() {
    let farm = Farm::configured("", &[("lsb.queues", &queues(&["normal", "old"]))]).started();
    farm.submit("-q old -P p -H true");
    farm.batch_file("lsb.queues", &queues(&["normal"]));
    farm.out("badmin reconfig");
    farm.submit(&format!("-q normal -n 2 '{UNTIL_GO}'"));
    farm.out("bkill 1");
    farm.lsf("bsub -q old -P p true").refused_with("No such queue");
    farm.submit("-q normal true");
    farm.await_fields("stat min_req_proc", "-a", "EXIT 1,RUN 2,PEND 1");
    farm.write("go", "");
    farm.await_fields("stat", "-a", "EXIT,DONE,DONE");
}

#[test]
fn a_running_job_keeps_exactly_what_it_was_given() {
    let mut farm = Farm::configured("", &[("lsb.hosts", "Begin Host\nHOST_NAME MXJ\ndefault 8\nEnd Host\n")]);
    farm.write("conf/lsf.cluster.farm", "Begin Host\nHOSTNAME RESOURCES\nm (bigmem)\nEnd Host\n");
    farm = farm.started();
    let most = (farm.record("m").unwrap()["values"]["mem"].as_f64().unwrap() * 0.6).round();
    farm.submit(&format!("-n 4 -R 'select[bigmem] rusage[mem={most}]' '{UNTIL_GO}'"));
    farm.submit(&format!("-R rusage[mem={most}MB] true"));
    let is_unchanged = |farm: &Farm| {
        farm.await_host("m", "ok");
        farm.out("bsub -K true");
        assert_eq!(farm.fields("stat", "1 2"), "RUN,PEND");
        assert!(farm.out("bjobs -l 1").contains(&format!("mem {most} Mbytes")), "{}", farm.out("bjobs -l 1"));
        assert_eq!(farm.out("bhosts -noheader -o run"), "4");
    };
    is_unchanged(&farm);

    farm.write("conf/lsf.cluster.farm", "");
    farm.write("conf/lsf.shared", SHARED.replace("bigmem", "other"));
    farm.out("lsadmin reconfig");
    farm.batch_file("lsb.params", "Begin Parameters\nRESOURCE_RESERVE_PER_TASK = Y\nEnd Parameters\n");
    farm.out("badmin reconfig");
    is_unchanged(&farm);

    farm.write("conf/lsf.conf", farm.read("conf/lsf.conf").replace("LIMITS=MB", "LIMITS=GB"));
    farm.start_scheduler();
    is_unchanged(&farm);
    farm.write("go", "");
    farm.await_fields("stat", "1 2", "DONE,DONE");
    farm.await_fields("stat", "", "");
    assert_eq!(farm.out("bhosts -noheader -o 'njobs reserved_mem'"), "0 0M");
}

#[test]
fn the_old_rules_stay_when_a_new_resource_meets_a_typo() {
    let farm = Farm::new();
    farm.submit("-H true");
    farm.batch_file("lsb.params", "Begin Parameters\nJOB_TERMINATE_INTERVAL = soon\nEnd Parameters\n");
    farm.write("conf/lsf.shared", SHARED.replace("End Resource", "fresh Boolean () () ()\nEnd Resource"));
    farm.write("conf/lsf.cluster.farm", "Begin Host\nHOSTNAME RESOURCES\nm (fresh)\nEnd Host\n");
    farm.out("lsadmin reconfig");
    farm.await_matching("fresh", "m");
    eventually("the resource is known", || (farm.lsf("bsub -K -R fresh true").code == Some(0)).then_some(()));
    farm.out("bkill 1");
    farm.lsf("badmin reconfig").refused_with("lsb.params:2");
}

#[test]
fn a_reservation_stays_when_the_files_are_read_again_or_a_host_joins() {
    let farm = Farm::new();
    farm.await_fields("stat", &farm.submit(&format!("-W 600 '{UNTIL_GO}'")), "RUN");
    farm.submit("-H -m m -n 2 -W 600 true");
    farm.submit("-m m -n 2 -W 600 true");
    let promise = || Some(farm.fields("estimated_start_time", "3")).filter(|time| time != "-");
    let promised = eventually("it has a reservation", promise);
    // This one is ahead in the queue, and would go first if the reservations were made afresh.
    farm.out("bresume 2");
    farm.out("badmin reconfig");
    farm.enroll("h1");
    let _agent = farm.start("h1");
    farm.await_host("h1", "ok");
    assert_eq!(eventually("it has one still", promise), promised);
}

#[test]
fn a_reservation_comes_back_with_an_agent_that_restarts() {
    let farm = Farm::configured("LOADSTONE_REMOTE_ROOT=Y", &[]).started();
    farm.enroll("h1");
    let agent = farm.start("h1");
    farm.await_host("h1", "ok");
    farm.await_fields("stat", &farm.submit(&format!("-m m -n 2 -W 60 '{UNTIL_GO}'")), "RUN");
    farm.submit("-n 4 -W 600 true");
    farm.submit("-m m -n 2 -W 600 true");
    let promises = || farm.fields("estimated_start_time", "2 3");
    let promised = eventually("both have reservations", || Some(promises()).filter(|times| !times.contains('-')));
    drop(agent);
    eventually("the second has moved up", || promised.starts_with(promises().split_once(',')?.1).then_some(()));
    let _agent = farm.start("h1");
    farm.await_fields("estimated_start_time", "2 3", &promised);
}
