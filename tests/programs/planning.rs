//! `sched plan`

use itertools::Itertools;
use serde_json::json;

use crate::{site::Site, support::*};

const FARM: &str = "\
host,type,ncpus,mem,maxmem,rack,gpu,accept
a1,X,4,64G,64G,a,0,
a2,X,3,32G,32G,a,0,
b1,Y,4,16G,16G,b,2,
b2,Y,4,8G,8G,b,2,
";

/// Each job's hosts, such as `a1:2 b1:1`, or its reasons, or its error.
fn plan_with(sandbox: &Sandbox, jobs: &[&str], options: &[&str]) -> Vec<String> {
    sandbox.write("jobs", jobs.iter().map(|job| format!("{job} true\n")).join(""));
    let brief = |record: serde_json::Value| match (record["hosts"].as_object(), record["pending"].as_array()) {
        (Some(hosts), _) => hosts.iter().map(|(host, slots)| format!("{host}:{slots}")).join(" "),
        (_, Some(reasons)) => {
            let mut reasons =
                reasons.iter().map(|line| format!("{} x{} {}", line["reason"], line["hosts"], line["detail"]));
            format!("{} {}", if record["can_never_run"] == true { "never" } else { "busy" }, reasons.join("; "))
        }
        _ => record["error"].to_string(),
    };
    sandbox.run(&[&["sched", "plan", "jobs", "--json"], options].concat()).records().into_iter().map(brief).collect()
}

/// Each job's outcome is its expected hosts, or holds the expected words.
#[track_caller]
fn assert_plan(sandbox: &Sandbox, cases: &[(&str, &str)]) {
    let outcomes = plan_with(sandbox, &cases.iter().map(|(job, _)| *job).collect_vec(), &[]);
    for ((job, expected), outcome) in cases.iter().zip_eq(outcomes) {
        assert!(
            if outcome.contains('"') {
                expected.split("...").all(|words| outcome.contains(words))
            } else {
                outcome == *expected
            },
            "{job}: {outcome}"
        );
    }
}

fn configured(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("conf/lsf.shared", "Begin Cluster\nClusterName\nfarm\nEnd Cluster\n");
    files.iter().for_each(|(name, text)| drop(sandbox.write(&format!("conf/lsbatch/farm/configdir/{name}"), text)));
    sandbox.import(FARM).succeeded();
    sandbox
}

#[test]
fn memory_is_reserved_within_the_cycle_and_the_reason_names_it() {
    let sandbox = Sandbox::with_hosts("host,ncpus,mem,maxmem\nh,64,64G,64G\n");
    let job = "-R rusage[mem=30GB]";
    assert_plan(
        &sandbox,
        &[
            (job, "h:1"),
            (job, "h:1"),
            (
                job,
                "busy \"Job requirements for reserving resource (mem) not satisfied\" x1 \"needs 30 GB, largest host allows 4 GB",
            ),
        ],
    );
    let sandbox = Sandbox::with_hosts("host,ncpus,mem,maxmem\nh,64,1T,1T\n");
    assert_plan(
        &sandbox,
        &[
            ("-n 24 -R 'rusage[mem=400GB] span[hosts=1]'", "h:24"),
            ("-n 24 -R 'rusage[mem=400GB/task] span[hosts=1]'", "never...(mem)...needs 9600 GB"),
        ],
    );
    sandbox.write("jobs", "-n 6 -M 2GB -R rusage[mem=128/task] true\n");
    let expected = json!({"line": 1, "hosts": {"h": 6}, "reserved": {"mem": 768}, "memory_limit": 2048});
    assert_eq!(sandbox.json(&["sched", "plan", "jobs", "--repeat", "3"]), [expected]);
}

#[test]
fn spans_forms_and_host_lists_place_all_or_nothing() {
    let sandbox = Sandbox::with_hosts(FARM);
    for case in [
        ("-n 5 -R span[ptile=4]", "a1:4 a2:1"),
        ("-n 9 -R 'span[ptile=4] order[ncpus]'", "a1:4 b1:4 b2:1"),
        ("-n 6 -R span[block=2]", "a1:4 a2:2"),
        ("-n 6 -R span[stripe]", "a1:2 a2:2 b1:1 b2:1"),
        ("-n 2,9 -R span[hosts=1]", "a1:4"),
        ("-n 8 -R same[rack]", "b1:4 b2:4"),
        ("-n 5 -m 'b2+2 a*'", "b2:4 a1:1"),
        ("-n 4 -R '1*{gpu > 0} + {order[-mem]}'", "b1:1 b2:3"),
        ("-R '{1*{mem < 9G} + 1*{order[mem]}} same[rack]'", "b2:1 b1:1"),
        ("-R '{mem > 1T} || {2*{type == Y}}'", "b1:2"),
        ("-R 'rusage[mem=1T || gpu=2]'", "b1:1"),
        ("-n 3 -R rusage[gpu=1/task]", "b1:2 b2:1"),
        ("-n 5 -R span[hosts=1]", "never \"Job slot limit reached\" x4 \"needs 5 slots, largest host allows 4 slots"),
        ("-n 16", "never \"Not enough job slot(s)\" x4 \"needs 16 slots, these hosts together allow 15"),
        (
            "-n 9 -m '~a2' -R same[rack]",
            "never...spanning requirement\" x3 \"needs 9 slots, largest group of like hosts allows 8...Not specified in job submission\" x1",
        ),
        ("-n 3 -R '1*{1} + 1*{1}'", "add up to 2"),
        ("-R '4*{ncpus > 3} + 7*{rack == a}'", "b1:4 a1:4 a2:3"),
        ("-m a1 -R '1*{resident[db=a]} + 1*{resident[db=b]}'", "never...fit alone, but not together"),
        ("-R 'mem > 1T'", "never...requirements not satisfied\" x4"),
        ("-R '4*{ncpus > 3 && mem > 9G} + 4*{rack == b} + 4*{hname == a1}'", "b1:4 b2:4 a1:4"),
        ("-R '4*{ncpus > 3 && mem > 9G} + 5*{rack == b} + 4*{hname == a1}'", "never...fit alone, but not together"),
        (
            "-R '1*{rusage[gpu=2/task]} + 2*{rusage[gpu=2/task]}'",
            "never...(gpu)...needs 6 gpu, these hosts together allow 4",
        ),
        ("-m nobody", "Bad host name"),
    ] {
        assert_plan(&sandbox, &[case]);
    }
    let spreading = "-R 'order[!slots]'";
    assert_plan(
        &sandbox,
        &[
            (spreading, "a1:1"),
            (spreading, "b1:1"),
            ("-x -R order[slots]", "b2:1"),
            ("-m b2", "Running an exclusive job"),
            ("-x -m a1", "exclusive execution"),
        ],
    );
}

#[test]
fn a_narrow_part_after_many_general_ones_is_placed_on_a_large_farm() {
    let hosts = (0..1000).map(|host| format!("h{host:04},8,{}\n", if host < 20 { "x" } else { "" })).join("");
    let sandbox = Sandbox::with_hosts(&format!("host,ncpus,resources\n{hosts}"));
    let jobs = [
        format!("-R '{}160*{{x}}'", "5*{span[hosts=1]} + ".repeat(200)),
        "-R '25*{span[ptile=5]} + 100*{select[x] span[ptile=5]}'".into(),
    ];
    for job in jobs {
        assert!(plan_with(&sandbox, &[&job], &[])[0].starts_with("h0020:5 "), "{job:.40}");
    }
}

#[test]
fn two_databases_never_share_a_host_and_prefer_follows_one() {
    let one_host = Sandbox::with_hosts("host,ncpus\nh,8\n");
    assert_plan(
        &one_host,
        &[
            ("-R resident[db=nr]", "h:1"),
            ("-R resident[db=nt]", "busy...resident value (db)"),
            ("-R resident[db=nr]", "busy...Reserved for a job ahead of it"),
        ],
    );
    assert_plan(
        &Sandbox::with_hosts(FARM),
        &[("-m b2 -R resident[db=nr]", "b2:1"), ("-R prefer[db=nr]", "b2:1"), ("-R prefer[db=nt]", "a1:1")],
    );
}

#[test]
fn a_host_must_accept_the_job_too() {
    let sandbox = Sandbox::with_hosts(
        "host,ncpus,mem,accept\na,9,100,job.project == chip || job.runlimit <= 30\nb,9,100,job.mem * 2 < mem && job.slots == 1\nc,9,1,job.nope\n",
    );
    let (short, memory) = ("-W 30", "-R rusage[mem=40]");
    assert_plan(
        &sandbox,
        &[
            ("-P chip", "a:1"),
            (short, "a:1"),
            (memory, "b:1"),
            (memory, "busy...ACCEPT"),
            ("-n 2 -W 31", "ACCEPT expression does not take the job\" x3"),
        ],
    );
    assert!(
        sandbox.run(&["sched", "plan", "jobs"]).err.contains("host `c`, and any other with its ACCEPT, takes no job")
    );
}

#[test]
fn fifo_waits_behind_a_busy_job_but_not_behind_an_impossible_one() {
    let (sandbox, jobs) = (Sandbox::with_hosts(FARM), ["-n 99", "-n 10", "-n 10", "-J 'a[1-2]'"]);
    let starts = |policy| {
        plan_with(&sandbox, &jobs, &["--policy", policy]).iter().map(|outcome| !outcome.contains('"')).collect_vec()
    };
    assert_eq!(
        [starts("fifo"), starts("first-fit")],
        [[false, true, false, false, false], [false, true, false, true, true]]
    );
    assert!(plan_with(&sandbox, &jobs, &["--policy", "fifo"])[3].contains("A job ahead of it"));
}

const QUEUES: &str = "\
Begin Queue\nQUEUE_NAME = low\nPRIORITY = 10\nRES_REQ = \"select[type == X] rusage[mem=1000:duration=5]\"\nRUNLIMIT = 10 1:00\nFAIRSHARE = USER_SHARES[[default,1]]\nEnd Queue
Begin Queue\nQUEUE_NAME = high\nPRIORITY = 90\nHOSTS = racka ~a2 b2+1\nUJOB_LIMIT = 6\nEnd Queue
Begin Queue\nQUEUE_NAME = staff\nUSERS = admins\nmem = 20G\nEXCLUSIVE = CU[rack]\nEnd Queue
Begin Queue\nQUEUE_NAME = broken\nQJOB_LIMT = 1\nEnd Queue
Begin Queue\nQUEUE_NAME = endless
Begin Queu\nQUEUE_NAME = slip\nEnd Queue
QUEUE_NAME = headless\nEnd Queue
Begin Queue\nQUEUE_NAME = any\nEXCLUSIVE = CU\nEnd Queue
";
const HOSTS: &str = "Begin ComputeUnit\nNAME MEMBER TYPE\nracka (a[1-2]) rack\nrackb (b*) rack\nEnd ComputeUnit\n";
const PARAMETERS: &str = "Begin Parameters\nDEFAULT_QUEUE = low\nCOMPUTE_UNIT_TYPES = rack\nEnd Parameters\n";

fn with_queues(more: &[(&str, &str)]) -> Sandbox {
    let users = "Begin UserGroup\nGROUP_NAME GROUP_MEMBER\nadmins (ann bo)\nEnd UserGroup\n";
    configured(
        &[&[("lsb.queues", QUEUES), ("lsb.hosts", HOSTS), ("lsb.params", PARAMETERS), ("lsb.users", users)], more]
            .concat(),
    )
}

#[test]
fn queues_order_merge_and_limit_jobs_and_a_bad_line_or_queue_harms_no_other() {
    let sandbox = with_queues(&[]);
    let cases = [
        ("-n 5", "a1:2 a2:3"),
        ("-q high -n 6", "b2:4 a1:2"),
        ("-q high", "busy...Job slot limit reached...Not usable to the queue\" x2"),
        ("", "Queue's resource requirements not satisfied\" x2"),
        ("-q staff", "is not for user"),
        ("-q broken", "lsb.queues:22: QJOB_LIMT is not supported"),
        ("-q nope", "No such queue"),
        ("-W 61", "RUNLIMIT of 60 minutes"),
        ("-x", "EXCLUSIVE = Y"),
        ("-R rusage[mem=2000]", "may not reserve more `mem`"),
        ("-app x", "-app is not supported"),
    ];
    assert_plan(&sandbox, &cases);
    sandbox.run(&["sched", "plan", "jobs"]).failed_with("not honoured: FAIRSHARE");
    assert_plan(&sandbox, &[cases[1], ("-q high", "busy...UJOB_LIMIT of queue high")]);
    assert!(
        plan_with(&sandbox, &["-q staff -n 8"], &["--user", "ann"])[0]
            .contains("The available memory (mem) is low\" x2")
    );
    let combined =
        sandbox.run(&["shmtool", "normalize", "-q", "low", "type == any && mem > 5 rusage[mem=10]"]).succeeded().out;
    assert_eq!(combined, "select[mem > 5 && type == X] rusage[mem=10:duration=5]\n");
    sandbox.write("conf/lsf.conf", "LSB_RESREQ_LINT=reject\n");
    assert_plan(&sandbox, &[("-R 'type == Y'", "can never be true"), ("-R affinity[core]", "a1:1")]);
    sandbox.run(&["sched", "plan", "jobs"]).failed_with("line 2: affinity: not applied");
}

#[test]
fn compute_units_are_chosen_as_asked() {
    let sandbox = with_queues(&[]);
    for case in [
        ("-q any -n 8 -R cu[maxcus=1]", "b1:4 b2:4"),
        ("-q any -n 8 -R cu[type=rack]", "a1:4 a2:3 b1:1"),
        ("-q any -n 8 -R cu[usablecuslots=3]", "a1:4 a2:1 b1:3"),
        ("-q any -n 9 -R cu[balance]", "a1:4 a2:1 b1:4"),
        ("-q any -R cu[pref=maxavail]", "b1:1"),
        ("-q any -n 1,99 -R cu[pref=bestfit]", "a1:4 a2:3 b1:4 b2:4"),
        ("-q any -n 8 -R cu[pref=bestfit]", "b1:4 b2:4"),
    ] {
        assert_plan(&sandbox, &[case]);
    }
    assert_plan(
        &sandbox,
        &[("-q any -m a2", "a2:1"), ("-q any -R cu[excl]", "b1:1"), ("-q any -m b2", "Running an exclusive job")],
    );
}

#[test]
fn limits_from_every_file_are_one_mechanism() {
    let limits = "Begin Limit\nNAME = perproject\nPER_PROJECT = all ~free\nJOBS = 1\nEnd Limit\nBegin Limit\nNAME PER_HOST MEM\nhalf (b1) 50%\nEnd Limit\n";
    let hosts = "Begin Host\nHOST_NAME MXJ JL/U ACCEPT\na1 2 () ()\nY ! 3 (job.queue == normal)\nEnd Host\n";
    let sandbox = configured(&[
        ("lsb.resources", limits),
        ("lsb.hosts", hosts),
        ("lsb.users", "Begin User\nUSER_NAME MAX_JOBS\ndefault 9\nEnd User\n"),
    ]);
    let cases = [
        ("-n 8", "a1:2 a2:3 b1:3"),
        ("", "Resource limit reached (perproject)"),
        ("-P free -m b1", "JL/U of the host"),
        ("-P free -m b1 -R rusage[mem=9G]", "never...(half)...needs 9 GB, largest host allows 8 GB"),
        ("-P free -n 2", "MAX_JOBS of user default"),
    ];
    assert_plan(&sandbox, &cases);
    assert_plan(&sandbox, &[cases[0], ("-P free", "b2:1")]);
    assert_plan(&sandbox, &[("-m b* -n 7", "never...JL/U of the host...together allow 6 slots")]);
}

#[test]
fn a_pool_on_a_live_cluster_is_given_out_once() {
    let site = Site::new("", "Begin ResourceMap\nRESOURCENAME LOCATION\nlic [all]\nEnd ResourceMap\n");
    site.write("conf/lsbatch/farm/configdir/lsb.hosts", "Begin Host\nHOST_NAME MXJ\ndefault 9\nEnd Host\n");
    site.elim("elim.lic", "echo 1 lic 2; exec sleep 600");
    site.enroll("h1");
    let _agents = [site.start("m"), site.start("h1")];
    site.await_matching("lic == 2", "h1 m");
    let [here, there] = ["m", "h1"].map(|host| format!("-m {host} -R rusage[lic=1:duration=1]"));
    assert_plan(&site, &[(&here, "m:1"), (&there, "h1:1"), (&there, "busy...reserving resource (lic)...needs 1 lic")]);
}

#[test]
fn explain_covers_the_other_sections() {
    let record =
        Sandbox::with_hosts(FARM).json(&["shmtool", "explain", "-n", "8", "type == X rusage[mem=40G]"]).remove(0);
    assert_eq!(
        [&record["matching"], &record["terms"][1]],
        [&json!(1), &json!({"term": "rusage[mem=40960]", "alone": 1, "first_to_fail": 1})]
    );
    assert_eq!(record["job"]["can_never_run"], true);
}

#[test]
fn a_job_that_would_break_a_reservation_is_tried_on_other_hosts() {
    let sandbox = Sandbox::with_hosts("host,ncpus,rack\nh0,2,a\nh1,3,b\nh2,2,a\n");
    let jobs = ["-W 30", "-n 4 -W 90 -R same[rack]", "-n 4 -W 90", "-n 3"];
    assert_eq!(plan_with(&sandbox, &jobs, &[])[3], "h1:3");
}

#[test]
fn a_job_is_not_said_to_wait_for_a_reservation_when_it_would_not_fit_anyway() {
    let sandbox = Sandbox::with_hosts("host,ncpus,big:boolean\nh0,2,1\nh1,1,1\nh2,1,0\nh3,2,0\n");
    let jobs = ["-n 3 -W 30 -m 'h1 h2 h3'", "-R '2*{select[type == any]} + 2*{select[big]}'", "-n 2 -W 90"];
    let outcomes = plan_with(&sandbox, &jobs, &[]);
    assert!(!outcomes[1].contains("Reserved") && outcomes[1].starts_with("busy"), "{outcomes:?}");
}

#[test]
fn a_job_may_go_on_in_the_next_line_or_be_quoted_by_a_spreadsheet() {
    let sandbox = Sandbox::with_hosts(FARM);
    sandbox.write("jobs", "-n 2 \\\r\n  -m b1 true\r\n\"-n 3 -R \"\"rack == b\"\" true\"\r\n\"echo a; echo b\"\r\n");
    let records = sandbox.json(&["sched", "plan", "jobs"]);
    let placed = records.iter().map(|record| json!([record["line"], record["hosts"]])).collect_vec();
    assert_eq!(placed, [json!([1, {"b1": 2}]), json!([3, {"b1": 2, "b2": 1}]), json!([4, {"a1": 1}])]);
}

#[test]
fn an_import_has_the_pools_of_the_configuration() {
    let site =
        Site::new("", "Begin ResourceMap\nRESOURCENAME LOCATION\nseats (3@[a1 a2])\nlic [all]\nEnd ResourceMap\n");
    site.import("host,ncpus,lic\na1,4,1\na2,4,1\nb1,4,1\n").succeeded();
    let jobs = ["-R rusage[seats=2]", "-R rusage[seats=2]", "-R rusage[lic=1]", "-R rusage[lic=1]"];
    let outcomes = plan_with(&site, &jobs, &["--policy", "first-fit"]);
    assert_eq!(outcomes.iter().map(|outcome| outcome.starts_with("busy")).collect_vec(), [false, true, false, true]);
    site.import("host,lic\na1,1\na2,5\n").failed_with("`lic` is one pool, but 1 on `a1` and 5 on `a2`");
    site.write(
        "conf/lsf.cluster.farm",
        "Begin ResourceMap\nRESOURCENAME LOCATION\nseats 2@[default]\nEnd ResourceMap\n",
    );
    site.import("host\na1\na2\n").succeeded();
    assert_eq!(plan_with(&site, &jobs[..2], &[]), ["a1:1", "a2:1"]);
}

#[test]
fn a_drain_of_whole_hosts_lets_in_jobs_that_end_before_it_can_be_over() {
    let sandbox = Sandbox::with_hosts("host\nh1\nh2\nh3\n");
    let outcomes = plan_with(&sandbox, &["-m h1", "-m h2 -W 60", "-x -n 3", "-W 61", "-W 60"], &[]);
    assert!(outcomes[3].starts_with("busy") && outcomes[4] == "h3:1", "{outcomes:?}");
}
