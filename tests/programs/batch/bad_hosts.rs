//! One bad host costs no work.

use super::*;

/// The hosts `m` and `h1` to `h3`, of four slots each.
fn four_hosts(settings: &str) -> (Farm, Vec<Daemon>) {
    let hosts = "Begin Host\nHOST_NAME MXJ\ndefault 4\nEnd Host\n";
    let farm = Farm::configured(&format!("LOADSTONE_REMOTE_ROOT=Y\n{settings}"), &[("lsb.hosts", hosts)]).started();
    farm.enroll("h[1-3]");
    let agents = ["h1", "h2", "h3"].map(|host| farm.start(host));
    for host in ["h1", "h2", "h3"] {
        farm.await_host(host, "ok");
    }
    (farm, agents.into())
}

fn count(farm: &Farm, state: &str) -> usize {
    farm.fields("stat", "-a").split(',').filter(|&found| found == state).count()
}

#[test]
fn a_job_that_never_started_goes_to_another_host_and_ends_only_when_none_can_start_it() {
    let (farm, _agents) = four_hosts("");
    farm.write("work/h2", "a file where the folder should be");
    farm.out("bsub -K -J 'a[1-200]' -cwd work/%H/job 'echo $LSB_JOBINDEX >> ../../../ran'");
    assert_eq!((count(&farm, "DONE"), farm.read("ran").lines().count()), (200, 200));
    assert!(farm.read("sched.log").contains("`h2`"), "{}", farm.read("sched.log"));

    let ran = farm.lsf("bsub -K -cwd work/h2/job true");
    assert!(ran.code == Some(126) && ran.err.contains("work/h2/job: Not a directory"), "{ran:?}");
    let history = farm.out("bhist -l 2");
    assert!(["<m>", "<h1>", "<h3>"].iter().all(|host| history.contains(host)), "{history}");
}

#[test]
fn a_host_on_which_jobs_fail_at_once_gets_no_more_of_them_and_says_why() {
    let port = free_port();
    let (farm, _agents) = four_hosts(&format!("LOADSTONE_METRICS_ADDRESS=127.0.0.1:{port}"));
    farm.submit(&format!("-J 'a[1-300]' '[ $LSB_HOSTS = h2 ] && exit 127; {UNTIL_GO}'"));
    eventually("the log says why", || farm.read("sched.log").contains("host `h2` gets no more jobs").then_some(()));
    assert!(farm.out("bhosts -l h2").contains("exit code 127"), "{}", farm.out("bhosts -l h2"));
    eventually("a metric shows it", || {
        crate::peers::scrape(port).contains("loadstone_users_barred{host=\"h2\"} 1").then_some(())
    });
    farm.write("go", "");
    farm.await_fields("stat", "", "");
    assert!((1..=20).contains(&count(&farm, "EXIT")), "{}", count(&farm, "EXIT"));

    farm.out("badmin hopen h2");
    assert!(!farm.out("bhosts -l h2").contains("exit code 127"));
}

#[test]
fn a_bad_host_is_found_after_and_among_jobs_that_fail_by_their_own_fault() {
    let (farm, _agents) = four_hosts("");
    farm.write(
        "job",
        format!("[ $LSB_HOSTS = h2 ] && exit 127; [ $(($LSB_JOBINDEX % $1)) = 0 ] && exit 1; {UNTIL_GO}"),
    );
    farm.lsf("bsub -K -J 'typo[1-60]' sh job 1");
    let job = farm.submit("-J 'mended[1-300]' sh job 2");
    eventually("the host is barred", || farm.read("sched.log").contains("host `h2` gets no more jobs").then_some(()));
    let lost = farm.fields("exit_code", &job).split(',').filter(|&code| code == "127").count();
    assert!(lost <= 40, "{lost}");
    farm.out("bkill 0");
}

#[test]
fn jobs_that_fail_everywhere_close_no_host() {
    let (farm, _agents) = four_hosts("");
    farm.lsf("bsub -K -J 'a[1-300]' exit 3");
    assert_eq!(count(&farm, "EXIT"), 300);
    farm.out("bsub -K -n 16 true");
    assert!(!farm.read("sched.log").contains("gets no more jobs"));
}

#[test]
fn a_second_agent_of_one_name_is_refused_while_the_first_lives() {
    let (farm, mut agents) = four_hosts("");
    farm.submit(&format!("-m h1 '{UNTIL_GO}'"));
    farm.await_fields("stat", "1", "RUN");
    let mut command = farm.on("h1", farm.command(program("lim-agent")));
    command.env("LOADSTONE_CLUSTER", format!("{}.twin", farm.cluster)).args(["run", "--host", "h1"]);
    let log = fs::File::create(farm.folder.path().join("twin.log")).unwrap();
    let _twin = Daemon(command.stderr(log).spawn().unwrap());
    for host in ["twin", "m", "h1"] {
        farm.await_log(host, "another agent");
    }
    farm.out("bsub -K -m h1 -J 'a[1-10]' true");
    farm.write("go", "");
    farm.await_fields("stat", "1", "DONE");

    agents.remove(0);
    eventually("the second has taken over", || (farm.lsf("bsub -K -m h1 true").code == Some(0)).then_some(()));
}

#[test]
fn a_stopped_supervisor_holds_up_neither_its_host_nor_its_job() {
    let mut farm = Farm::new();
    farm.submit(&format!("'echo $PPID > supervisor; {UNTIL_GO}; exit 4'"));
    let supervisor = farm.await_line("supervisor").parse().unwrap();
    send(supervisor, Signal::SIGSTOP);
    farm.master = None;
    farm.master = Some(farm.start("m"));
    farm.out("bsub -K true");
    assert_eq!(farm.fields("stat", "1"), "RUN");
    farm.write("go", "");
    send(supervisor, Signal::SIGCONT);
    farm.await_fields("stat exit_code", "1", "EXIT 4");
}
