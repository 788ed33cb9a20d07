//! `bkill`, `bstop`, `bresume` and `badmin`

use super::*;

#[test]
fn a_job_is_stopped_resumed_signalled_and_killed() {
    let farm = Farm::new();
    let job = farm.submit(&format!("-J talker 'trap \"echo got > usr1\" USR1; echo $$ > pid; {UNTIL_GO}'"));
    let process = procfs::process::Process::new(farm.await_line("pid").parse().unwrap()).unwrap();
    for (command, state, is_stopped) in [("bstop", "USUSP", true), ("bresume", "RUN", false)] {
        farm.out(&format!("{command} {job}"));
        assert_eq!(farm.fields("stat", &job), state);
        eventually(command, || ((process.stat().unwrap().state == 'T') == is_stopped).then_some(()));
    }
    farm.lsf(&format!("bresume {job}")).refused_with("Job is not suspended");
    assert_eq!(farm.out(&format!("bkill -s SIGUSR1 {job}")), format!("Job <{job}> is being signaled"));
    farm.await_line("usr1");
    farm.out("bkill -J 'talk*'");
    farm.await_fields("stat exit_code", &job, "EXIT 130");
    farm.lsf(&format!("bkill {job} 99"))
        .refused_with("Job has already finished")
        .refused_with("Job <99>: No matching job found");
    farm.lsf("bkill").refused_with("must be specified");

    let held = farm.submit("-H true");
    assert_eq!(farm.fields("stat", &held), "PSUSP");
    farm.out("bkill -d 0");
    assert_eq!(farm.fields("stat exec_host", &held), "DONE -");
}

#[test]
fn interrupting_a_waiting_bsub_kills_its_job() {
    let farm = Farm::new();
    let mut command = farm.command_on("m", &format!("bsub -K 'echo > started; {UNTIL_GO}'"));
    let mut bsub = Daemon(
        command
            .stdout(fs::File::create(farm.write("said", "")).unwrap())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap(),
    );
    ["said", "started"].into_iter().for_each(|name| _ = farm.await_line(name));
    bsub.signal(nix::sys::signal::Signal::SIGTERM);
    assert_eq!(bsub.0.wait().unwrap().code(), Some(130));
}

#[test]
fn a_closed_host_stays_closed_through_a_restart() {
    let mut farm = Farm::new();
    assert_eq!(farm.out("badmin hclose m"), "Close <m> ...... done");
    let job = farm.submit("true");
    farm.start_scheduler();
    farm.await_host("m", "closed_Adm");
    assert_eq!(farm.fields("pend_reason", &job), "Closed by LSF administrator: 1 host;");
    farm.out("badmin hopen all");
    farm.await_fields("stat", &job, "DONE");
    farm.lsf("badmin hclose nowhere").refused_with("Bad host name");
}

#[test]
fn reconfiguring_keeps_running_jobs_charged_and_pending_jobs_waiting() {
    let queue =
        |name| format!("Begin Queue\nQUEUE_NAME = {name}\nMEMLIMIT = 500 1GB\nRES_REQ = rusage[mem=7]\nEnd Queue\n");
    let farm = Farm::configured("", &[("lsb.queues", &queue("old"))]).started();
    farm.lsf("bsub -M 2GB true").refused_with("MEMLIMIT of 1024 MB");
    let (running, pending) = (farm.submit(&format!("-n 2 '{UNTIL_GO}'")), farm.submit("true"));
    farm.await_fields("stat memlimit", &running, "RUN 500 Mbytes");
    farm.batch_file("lsb.queues", "Begin Limit\nEnd");
    farm.lsf("badmin reconfig").refused_with("the old configuration stays");
    farm.batch_file("lsb.queues", &queue("new"));
    farm.out("badmin reconfig");
    assert_eq!(farm.out("bhosts -noheader -o 'run reserved_mem'"), "2 7M");
    assert!(farm.fields("pend_reason", &pending).contains("old: No such queue"));

    // A new resource makes new tables, which the scheduler follows by itself.
    farm.batch_file("lsb.queues", &queue("old"));
    farm.write("conf/lsf.shared", SHARED.replace("End Resource", "fresh Boolean () () (New)\nEnd Resource"));
    farm.out("lsadmin reconfig");
    farm.write("go", "");
    farm.await_fields("stat", "-a", "DONE,DONE");
    farm.out("bsub -K -R '!fresh' true");
    assert_eq!(farm.out("bhosts -noheader -o 'run reserved_mem'"), "0 0M");
}
