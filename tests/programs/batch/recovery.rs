//! Daemons that die, hosts that fall silent, and a disk that fills.

use super::*;

fn counted(name: &str, code: u8) -> String {
    format!("'echo ran >> {name}; {UNTIL_GO}; exit {code}'")
}

#[test]
fn a_job_and_its_exit_status_outlive_both_daemons() {
    let mut farm = Farm::new();
    farm.submit(&format!("-n 2 {}", counted("first", 5)));
    farm.submit(&counted("second", 0));
    farm.await_line("first");
    farm.start_scheduler();
    assert_eq!(farm.fields("stat", ""), "RUN,PEND");
    (farm.scheduler, farm.master) = (None, None);
    farm.write("go", "");
    eventually("the job has ended", || {
        farm.supervisors().iter().all(|it| it.task_main_thread().unwrap().children().unwrap().is_empty()).then_some(())
    });
    let farm = farm.started();
    farm.await_fields("stat exit_code", "-a", "EXIT 5,DONE -");
    assert_eq!([farm.read("first"), farm.read("second")], ["ran\n"; 2]);
}

#[test]
fn wishes_made_while_the_agent_was_away_are_carried_out() {
    let mut farm = Farm::new();
    ["a", "b"].into_iter().for_each(|name| _ = (farm.submit(&counted(name, 0)), farm.await_line(name)));
    farm.master = None;
    ["bstop 1 2", "bkill 1"].into_iter().for_each(|line| _ = farm.out(line));
    farm.start_scheduler();
    farm.master = Some(farm.start("m"));
    farm.await_fields("stat", "-a", "EXIT,USUSP");
    farm.out("bkill 2");
    farm.await_fields("stat exit_code", "-a", "EXIT 130,EXIT 130");
    farm.start_scheduler();
    assert_eq!(farm.fields("stat", "-a"), "EXIT,EXIT");
}

#[test]
fn a_job_whose_supervisor_dies_is_lost_and_never_run_again() {
    let mut farm = Farm::new();
    let kill_supervisors = |farm: &Farm| {
        for supervisor in farm.supervisors() {
            send(supervisor.pid, Signal::SIGKILL);
        }
    };
    let lost = "TERM_UNKNOWN: job lost, because its host started again or its supervisor died";
    farm.write("daemon", format!("echo $$ > $1; {UNTIL_GO}"));
    farm.submit("'setsid -w sh daemon pid'");
    let pid = farm.await_line("pid");
    kill_supervisors(&farm);
    farm.await_fields("exit_reason", "1", lost);
    eventually("what it left is killed", || (!is_alive(&pid)).then_some(()));

    farm.submit("'echo ran >> unseen; sh daemon second'");
    let pid = farm.await_line("second");
    farm.master = None;
    kill_supervisors(&farm);
    farm.master = Some(farm.start("m"));
    farm.await_fields("exit_reason", "2", lost);
    eventually("what it left unseen is killed", || (!is_alive(&pid)).then_some(()));
    farm.out("bsub -K true");
    assert_eq!(farm.read("unseen"), "ran\n");
}

#[test]
fn a_silent_hosts_jobs_are_unknown_until_it_returns_or_they_are_removed() {
    let farm = Farm::configured("LOADSTONE_REMOTE_ROOT=Y", &[]).started();
    farm.enroll("h1");
    let agent = farm.start("h1");
    farm.await_host("h1", "ok");
    let submit = |command: &str| Ran::of(&mut farm.command_on("h1", &format!("bsub -m h1 {command}"))).succeeded();
    submit(&counted("kept", 0));
    submit(&format!("'echo $$ > removed; {UNTIL_GO}'"));
    let (_, pid) = (farm.await_line("kept"), farm.await_line("removed"));
    assert_eq!(
        Ran::of(&mut farm.command_on("h1", "bjobs -noheader -o 'stat from_host exec_host' 1")).out,
        "RUN h1 h1\n"
    );
    Ran::of(&mut farm.command_on("h1", "badmin hclose m")).refused_with("this is for administrators");

    agent.signal(Signal::SIGSTOP);
    farm.await_fields("stat", "", "UNKWN,UNKWN");
    farm.out("bkill 2");
    assert_eq!(farm.fields("stat", "2"), "ZOMBI");
    farm.out("bkill -r 2");
    assert_eq!(
        (farm.fields("stat", "2"), farm.out("bhosts -noheader -o 'status run' h1")),
        ("EXIT".into(), "unavail 1".into())
    );
    agent.signal(Signal::SIGCONT);
    farm.await_fields("stat", "1", "RUN");
    eventually("the removed job is killed", || (!is_alive(&pid)).then_some(()));
    farm.write("go", "");
    farm.await_fields("stat", "1", "DONE");
    assert_eq!(farm.read("kept"), "ran\n");
}

#[test]
fn with_the_disk_full_bsub_fails_and_nothing_acknowledged_is_lost() {
    let mut farm = Farm::configured("", &[]);
    // A small file system where one may be mounted, and otherwise a limit on the size of files.
    let mount = "mkdir -p state && mount -t tmpfs -o size=1m none state";
    let can_mount = Ran::of(farm.command("unshare").args(["-m", "sh", "-c", mount])).code == Some(0);
    let mut command = farm.command(if can_mount { "unshare" } else { "prlimit" });
    match can_mount {
        true => command.args(["-m", "sh", "-c", &format!("{mount} && exec \"$0\" \"$@\"")]),
        false => command.arg("--fsize=1000000:unlimited"),
    };
    command.arg(program("sched"));
    farm.master = Some(farm.start("m"));
    farm.start_scheduler_with(command);
    farm.await_host("m", "ok");

    let submit = || {
        Ran::of(
            farm.command_on("m", &format!("bsub 'echo $LSB_JOBID >> ran; {UNTIL_GO}'"))
                .env("BULK", "x".repeat(100_000)),
        )
    };
    let (accepted, refusal) = (0..1000).map(|count| (count, submit())).find(|(_, ran)| ran.code != Some(0)).unwrap();
    refusal.refused_with(if can_mount { "database or disk is full. Job not submitted." } else { "the job store" });
    assert_eq!(farm.fields("jobid", "").split(',').count(), accepted);
    farm.write("go", "");
    let pid = farm.scheduler.as_ref().unwrap().0.id().to_string();
    let store = farm.folder.path().join("state");
    match can_mount {
        true => Ran::of(farm.command("nsenter").args(["-m", "-t", &pid, "mount", "-o", "remount,size=50m"]).arg(store)),
        false => Ran::of(farm.command("prlimit").args(["--fsize=unlimited", "-p", &pid])),
    }
    .succeeded();
    farm.await_fields("stat", "-a", &vec!["DONE"; accepted].join(","));
    assert!(accepted > 2 && farm.read("ran").lines().count() == accepted);
}
