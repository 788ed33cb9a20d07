//! Which jobs a command or a dependency means.

use super::*;

#[test]
fn without_a_job_id_only_the_latest_submission_is_meant() {
    let farm = Farm::new();
    farm.out("badmin hclose m");
    for _ in 0..5 {
        farm.submit("-J name true");
    }
    let queue = farm.fields("queue", "1");
    let ran = farm.lsf(&format!("bkill -q {queue}")).succeeded();
    assert!(format!("{}{}", ran.out, ran.err).contains("4 earlier jobs match too"), "{ran:?}");
    farm.out("bkill -J name");
    farm.out(&format!("bstop -q {queue}"));
    assert_eq!(farm.fields("stat", "-a"), "PEND,PEND,PSUSP,EXIT,EXIT");
    farm.out("bkill -J name 0");
    assert_eq!(farm.fields("stat", "-a"), "EXIT,EXIT,EXIT,EXIT,EXIT");
}

#[test]
fn every_command_selects_by_the_name_and_hosts_that_bjobs_shows() {
    let farm = Farm::configured("LOADSTONE_REMOTE_ROOT=Y", &[]).started();
    farm.enroll("h1");
    let _agent = farm.start("h1");
    farm.submit("-H sleep 100");
    farm.submit("-H sleep 200");
    assert_eq!(farm.fields("jobid", "-J 'sleep 100'"), "1");
    farm.lsf("bkill -J sleep 0").refused_with("No matching job found");
    farm.out("bkill -J 'sleep 200' 0");
    assert_eq!(farm.fields("stat", "-a"), "PSUSP,EXIT");

    for host in ["m", "h1"] {
        let job = farm.submit(&format!("-n 4 '{UNTIL_GO}'"));
        farm.await_fields("jobid", &format!("-m {host}"), &job);
        farm.out(&format!("bkill -m {host} 0"));
        farm.await_fields("stat", &job, "EXIT");
    }
}

#[test]
fn a_dependency_on_a_name_means_all_its_jobs_or_by_a_setting_the_latest() {
    let farm = Farm::new();
    farm.submit(&format!("-J step '{UNTIL_GO}'"));
    farm.out("bsub -K -J step true");
    farm.submit("-w 'done(step)' true");
    farm.lsf("bsub -K -J bad false");
    farm.out("bsub -K -J bad true");
    farm.submit("-w 'done(bad)' true");
    farm.out("bsub -K true");
    assert_eq!(farm.fields("stat", "3 6"), "PEND,PEND");

    farm.batch_file("lsb.params", "Begin Parameters\nJOB_DEP_LAST_SUB = 1\nEnd Parameters\n");
    farm.out("badmin reconfig");
    farm.out("bsub -K -w 'done(step) && done(bad)' true");
    farm.write("go", "");
    farm.await_fields("stat", "3 6", "DONE,PEND");
}

#[test]
fn a_restart_changes_no_dependencys_outcome() {
    let mut farm = Farm::new();
    farm.submit(&format!("'{UNTIL_GO}'"));
    farm.await_fields("stat", "1", "RUN");
    farm.submit("-H -w '!done(1)' true");
    farm.write("go", "");
    farm.await_fields("stat", "1", "DONE");
    farm.start_scheduler();
    farm.out("bresume 2");
    farm.await_fields("stat", "2", "DONE");
}
