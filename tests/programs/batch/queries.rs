//! What clients read.

use serde_json::{Value, json};

use super::*;

#[test]
fn bjobs_answers_in_the_forms_that_clients_parse() {
    let farm = Farm::new();
    assert_eq!(farm.lsf("bjobs").succeeded().err, "No unfinished job found\n");
    let running = farm.submit(&format!(
        "-J 'run (uuid)' -n 2 -R rusage[mem=200] -R '((mem > 1) && mem > 2) span[hosts=1]' '{UNTIL_GO}'"
    ));
    let pending = farm.submit("-R bigmem true");
    farm.await_fields("jobid", "-r", &running);
    assert_eq!(farm.out("bjobs -noheader -o \"jobid stat exec_host delimiter='^'\""), "1^RUN^m:m\n2^PEND^-");
    assert_eq!(farm.out("bjobs -noheader '-o stat' -aJ '*(uuid)*'"), "RUN");
    assert!(
        farm.out("bjobs -w")
            .starts_with("JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME\n1 ")
    );
    assert!(
        farm.out("bjobs -p").ends_with(
            "\n There are no suitable hosts for the job;\n Job's resource requirements not satisfied: 1 host;"
        )
    );
    let long = farm.out(&format!("bjobs -l {running}"));
    assert!(
        long.contains(
            "2 Processors Requested, Requested Resources <rusage[mem=200] ((mem > 1) && mem > 2) span[hosts=1]>"
        ),
        "{long}"
    );
    assert!(
        long.contains("Combined: select[mem > 2 && type == ") && long.contains("] rusage[mem=200] span[hosts=1]\n"),
        "{long}"
    );

    let document: Value =
        serde_json::from_str(&farm.out(&format!("bjobs -json -o 'JOBID exit_code' {pending} 9"))).unwrap();
    let records = json!([{"JOBID": "2", "EXIT_CODE": ""}, {"JOBID": "9", "ERROR": "Job <9> is not found"}]);
    assert_eq!(document, json!({"COMMAND": "bjobs", "JOBS": 2, "RECORDS": records}));
    assert_eq!(farm.lsf("bjobs 1 9").succeeded().err, "Job <9> is not found\n");
    Ran::of(farm.command_on("m", "bjobs 1 9").env("LSB_BJOBS_CONSISTENT_EXIT_CODE", "Y")).refused_with("not found");

    assert_eq!(farm.out("bqueues -noheader -o 'queue_name:3 njobs pend run status'"), "nor 3 1 2 Open:Active");
    assert_eq!(
        farm.out("bhosts -noheader -w -R '!bigmem'").split_whitespace().collect::<Vec<_>>(),
        ["m", "closed_Full", "-", "2", "2", "2", "0", "0", "0"]
    );
    let words: Vec<_> = farm.out("badmin showstatus").split_whitespace().map(String::from).collect();
    assert_eq!([11, 17, 25, 35, 39, 55].map(|place| words[place].as_str()), ["1/1", "2/2", "1", "1", "1", "1"]);
    assert!(farm.out("badmin showconf mbd").lines().skip(1).all(|line| line.contains(" = ")));
    assert!(farm.out("bparams -a").contains("RESOURCE_RESERVE_PER_TASK = N"));
}

#[test]
fn a_forgotten_job_is_not_found_but_its_history_is() {
    let farm =
        Farm::configured("", &[("lsb.params", "Begin Parameters\nCLEAN_PERIOD = 0\nEnd Parameters\n")]).started();
    assert_eq!(farm.lsf("bsub -K -J 'two words' -P chip -W 5 exit 7").code, Some(7));
    let forgotten = eventually("it is forgotten", || Some(farm.lsf("bjobs 1")).filter(|ran| ran.out.is_empty()));
    forgotten.refused_with("Job <1> is not found");
    let long = farm.out("bhist -l -n2 1");
    assert!(
        ["Exited with exit code 7", "Project <chip>", "RUNLIMIT 5.0 min"].iter().all(|words| long.contains(words)),
        "{long}"
    );
    assert_eq!(farm.out("bhist 1").lines().last().unwrap().split_whitespace().count(), 10);
    assert!(farm.out("bacct -l 1").contains("Completed <exit>"));
    farm.lsf("bacct -d").refused_with("No matching job found");
}

#[test]
fn a_listing_longer_than_a_page_has_every_job_once() {
    let farm = Farm::new();
    farm.submit("-H -J 'a[1-4500]' true");
    farm.out("bkill 1[1990-2010:2]");
    let indices =
        |options| farm.fields("jobindex", options).split(',').map(|index| index.parse().unwrap()).collect::<Vec<u32>>();
    assert_eq!(indices("-a"), Vec::from_iter(1..=4500));
    assert_eq!(
        indices("-s"),
        Vec::from_iter((1..=4500).filter(|index| !(1990..=2010).contains(index) || index % 2 == 1))
    );
}

#[test]
fn the_scheduler_shows_its_buckets_patterns_and_counts() {
    let port = free_port();
    let farm = Farm::configured(&format!("LOADSTONE_METRICS_ADDRESS=127.0.0.1:{port}"), &[]).started();
    farm.write(
        "pack",
        (1..=20).map(|n| format!("-J 'a[1-2]' -R 'bigmem && !fs && ncpus > {n}' true\n")).collect::<String>(),
    );
    farm.out("bsub -pack pack");
    eventually("a whole cycle has seen them", || {
        farm.json(&["shmtool", "patterns"]).into_iter().find(|pattern| pattern["uses"] == 20)
    });
    let buckets = farm.json(&["shmtool", "buckets"]);
    assert!(
        buckets.len() == 20 && buckets.iter().all(|bucket| bucket["waiting"] == 2 && bucket["hosts"] == 0),
        "{buckets:?}"
    );
    assert!(farm.json(&["shmtool", "cycle"])[0]["phases_ms"]["commit"].is_number());
    eventually("Prometheus sees them", || {
        crate::peers::scrape(port).contains("\nloadstone_jobs_pending 40\n").then_some(())
    });
    let perfmon: Value = serde_json::from_str(&farm.out("badmin perfmon view -json")).unwrap();
    assert!(
        perfmon["record"]
            .as_array()
            .unwrap()
            .iter()
            .any(|metric| metric["name"] == "Jobs submitted" && metric["total"] == 40.0)
    );
}

#[test]
fn a_plan_and_an_explanation_leave_out_what_running_jobs_have() {
    let farm = Farm::new();
    let most = farm.record("m").unwrap()["values"]["mem"].as_f64().unwrap() * 0.6;
    farm.await_fields("stat", &farm.submit(&format!("-R rusage[mem={most}] '{UNTIL_GO}'")), "RUN");
    farm.write("jobs", format!("-n 2 -W 1 a\n-R rusage[mem={most}] b\nc\n"));
    let plan = farm.json(&["sched", "plan", "jobs", "--policy", "first-fit"]);
    assert_eq!(Vec::from_iter(plan.iter().map(|job| job["hosts"].is_object())), [false, false, true]);
    assert_eq!(farm.json(&["shmtool", "explain", "slots == 1"])[0]["matching"], 1);
}

#[test]
fn a_plan_and_an_explanation_know_running_jobs_labels_limits_and_ends() {
    let limit = "Begin Limit\nNAME = one\nPROJECTS = chip\nJOBS = 1\nEnd Limit\n";
    let farm = Farm::configured("", &[("lsb.resources", limit)]).started();
    farm.await_fields("stat", &farm.submit(&format!("-W 10 -P chip -R resident[db=nr] '{UNTIL_GO}'")), "RUN");
    let plan = |job: &str| {
        farm.write("jobs", format!("{job} true\n"));
        farm.json(&["sched", "plan", "jobs"]).remove(0)
    };
    assert!(plan("-R resident[db=nr]")["hosts"].is_object());
    assert!(plan("-R resident[db=hg38]")["pending"].to_string().contains("db"));
    assert!(plan("-P chip")["pending"].to_string().contains("limit reached (one)"));
    assert!((500..=600).contains(&plan("-n 2")["reservation"]["start_seconds"].as_u64().unwrap()));
    assert!(farm.json(&["shmtool", "explain", "resident[db=hg38]"])[0]["job"]["pending"].is_array());
    farm.out("badmin hclose m");
    assert!(plan("")["pending"].to_string().contains("Closed by LSF administrator"));
}

#[test]
fn a_plan_on_any_host_is_under_the_rules_in_force_or_says_that_there_are_none() {
    let queue = "Begin Queue\nQUEUE_NAME = one\nQJOB_LIMIT = 1\nDISPATCH_WINDOW = 0:00-12:00 12:00-0:00\nEnd Queue\n";
    let mut farm = Farm::configured("", &[("lsb.queues", queue)]).started();
    farm.enroll("h1");
    let _agent = farm.start("h1");
    farm.await_host("h1", "ok");
    farm.batch_file("lsb.queues", "Begin Queue\nQUEUE_NAME = other\nEnd Queue\n");
    farm.write("jobs", "-m h1 first\nsecond\n");
    farm.write("requests", "hname == h1\n");
    let plan = farm.run_on("h1", &["sched", "plan", "jobs", "--json", "--repeat", "2"]).succeeded().records();
    assert!(plan[0]["hosts"]["h1"] == 1 && plan[1]["pending"].to_string().contains("QJOB_LIMIT"), "{plan:?}");
    assert_eq!(farm.run_on("h1", &["sched", "match", "requests", "--json"]).succeeded().records()[0]["count"], 1);
    farm.scheduler = None;
    for host in ["m", "h1"] {
        assert!(farm.run_on(host, &["sched", "plan", "jobs"]).succeeded().err.contains("no scheduler runs"));
    }
}

#[test]
fn the_tables_and_the_scheduler_agree_on_mxj_however_it_is_given() {
    let farm = Farm::new();
    let cpus = farm.record("m").unwrap()["values"]["ncpus"].to_string();
    let groups = "Begin HostGroup\nGROUP_NAME GROUP_MEMBER\nrack (M h1)\nrest (all ~rack)\nEnd HostGroup\n";
    for (rows, slots) in
        [("rest 5\nrack 77", "77"), ("default 99\nrack !", &cpus), ("h* 5\nM* 78", "78"), ("rack 5\nm 79", "79")]
    {
        farm.batch_file("lsb.hosts", &format!("Begin Host\nHOST_NAME MXJ\n{rows}\nEnd Host\n{groups}"));
        farm.out("badmin reconfig");
        assert_eq!(farm.out("bhosts -noheader -o max"), slots);
        assert_eq!(farm.record("m").unwrap()["values"]["maxslots"].to_string(), slots);
    }
    for rows in ["default 1", "default many"] {
        farm.batch_file("lsb.hosts", &format!("Begin Host\nHOST_NAME MXJ\n{rows}\nEnd Host\n"));
        farm.out("lsadmin reconfig");
        assert_eq!(farm.record("m").unwrap()["values"]["maxslots"], 79);
        assert_eq!(farm.json(&["shmtool", "explain", "-n", "79", "mem > 0"])[0]["job"]["hosts"]["m"], 79);
    }
}

#[test]
fn a_host_refuses_more_commands_than_its_link_can_carry() {
    let (farm, mut limited) = (Farm::new(), Command::new("sh"));
    farm.enroll("h1");
    limited.args(["-c", "ulimit -Sn 256; exec \"$0\" \"$@\""]).arg(program("lim-agent"));
    limited.env("LSF_ENVDIR", farm.folder.path().join("conf"));
    let (_agent, most) = (farm.start_with("h1", limited), 2040.min(cli::raise_file_limit().unwrap() / 2));
    farm.await_host("h1", "ok");
    let names = shm::Namespace::new(&format!("{}.h1", farm.cluster), None).unwrap();
    let connect = |_| eventually("the agent takes a call", || names.connect(cli::TUNNEL_SOCKET));
    let mut callers = Vec::from_iter((1..most).map(connect));
    let ask = || Ran::of(&mut farm.command_on("h1", "bqueues"));
    ask().succeeded();
    eventually("a command is refused", || {
        callers.push(connect(0));
        ask().err.contains(&format!("this host has {most} commands running")).then_some(())
    });
    drop(callers);
    eventually("there is room again", || (ask().code == Some(0)).then_some(()));
}

#[test]
fn a_job_far_back_on_a_full_farm_is_told_so_in_a_plain_sentence() {
    let farm = Farm::new();
    farm.submit(&format!("-J 'a[1-5000]' '{UNTIL_GO}'"));
    farm.await_fields("stat", "'1[2]'", "RUN");
    let reason = farm.fields("pend_reason", "'1[5000]'");
    assert!(reason.contains("all 2 slots are in use") && !reason.contains("allows 0"), "{reason}");
}
