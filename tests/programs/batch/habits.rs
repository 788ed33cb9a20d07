//! The options, variables and shells that LSF's users bring.

use super::*;

#[test]
fn an_option_of_lsfs_that_is_not_honoured_is_refused_by_its_own_name() {
    let farm = Farm::new();
    for line in ["bjobs -sum", "bjobs -psum", "bjobs -rusage", "bhosts -gpu", "bqueues -alloc", "bkill -app a 0"] {
        let option = line.split(' ').nth(1).unwrap();
        farm.lsf(line).refused_with(&format!("the option {option} is not supported"));
    }
}

#[test]
fn lsfs_variables_are_honoured() {
    let queues = "Begin Queue\nQUEUE_NAME = normal\nEnd Queue\nBegin Queue\nQUEUE_NAME = other\nEnd Queue\n";
    let farm = Farm::configured("LSB_BJOBS_CONSISTENT_EXIT_CODE=Y", &[("lsb.queues", queues)]).started();
    let with = |name: &str, value: &str, line: &str| Ran::of(farm.command_on("m", line).env(name, value));
    assert!(with("BSUB_CHK_RESREQ", "1", "bsub -R mem>1 true").succeeded().out.contains("valid"));
    with("BSUB_CHK_RESREQ", "1", "bsub -R men>1 true").refused_with("men");
    farm.lsf("bjobs -a").refused_with("No job found");

    with("LSB_DEFAULTQUEUE", "other", "bsub -H true").succeeded();
    with("LSB_DEFAULTPROJECT", "lab", "bsub -H -q normal true").succeeded();
    assert_eq!(with("LSB_BJOBS_FORMAT", "queue proj_name", "bjobs -noheader").out, "other default\nnormal lab\n");
    let quiet = with("BSUB_QUIET", "1", "bsub -H true").succeeded();
    assert_eq!(quiet.out + &quiet.err, "");
    let on_stderr = with("BSUB_STDERR", "y", "bsub -H true").succeeded();
    assert!(on_stderr.out.is_empty() && on_stderr.err.starts_with("Job <4>"), "{on_stderr:?}");
}

#[test]
fn nnodes_alone_asks_for_whole_hosts() {
    let farm = Farm::new();
    for _ in 0..2 {
        farm.submit(&format!("-nnodes 1 '{UNTIL_GO}'"));
    }
    farm.await_fields("stat", "", "RUN,PEND");
    assert_eq!(farm.out("bhosts -noheader -o run"), "2");
}

#[test]
fn bsub_and_a_plan_pass_over_a_queue_whose_memory_limit_is_too_low() {
    let queues = "Begin Queue\nQUEUE_NAME = normal\nMEMLIMIT = 100\nEnd Queue\nBegin Queue\nQUEUE_NAME = big\nQJOB_LIMIT = 1\nEnd Queue\n";
    let farm = Farm::configured("", &[("lsb.queues", queues)]).started();
    assert!(farm.out("bsub -H -q 'normal big' -M 2GB true").contains("queue <big>"));
    farm.write("jobs", "-q 'normal big' -M 2GB true\n".repeat(2));
    let plan = farm.json(&["loadstone", "sched", "plan", "jobs"]);
    assert!(plan[1]["pending"].to_string().contains("QJOB_LIMIT"), "{plan:?}");
}

#[test]
#[ignore = "needs tcsh and zsh"]
fn a_cluster_can_be_set_up_from_shells_that_have_a_sched_of_their_own() {
    for (shell, dialect) in [("tcsh", "csh"), ("zsh", "sh")] {
        let sandbox = Sandbox::new();
        let printed = sandbox.run(&["loadstone", "init", "a b", "--shell", dialect]).succeeded().out;
        sandbox.write(
            "script",
            format!("{printed}\n{} sched --version\nlsadmin ckconfig\n", program("loadstone").display()),
        );
        let ran = Ran::of(sandbox.command(shell).args(["-f", "-e", "script"])).succeeded();
        assert!(ran.out.starts_with("sched ") && ran.out.contains("No errors found"), "{ran:?}");
    }
}
