//! `bsub`

use std::fs::File;

use super::*;

#[test]
fn a_script_is_taken_from_input_or_a_file_as_windows_saves_it_too() {
    let farm = Farm::new();
    let script = "#!/usr/bin/env bash\n#BSUB-J 'my job'  # a comment\n#BSUB -o out.%J -n 2\necho \"${BASH_VERSION:+bash} $LSB_JOBNAME:$1\"\n";
    let windows = format!("\u{feff}{}", script.replace('\n', "\r\n"));
    for text in [script, &windows] {
        let ran =
            Ran::of(farm.command_on("m", "bsub -K").stdin(File::open(farm.write("script", text)).unwrap())).succeeded();
        assert!(ran.out.ends_with("> is submitted to default queue <normal>.\n"));
        assert!(farm.read(&format!("out.{}", number_in(&ran.out))).contains("follows:\n\nbash my job:\n"));
    }
    let job = farm.submit("-H -J other script '$(id) x'");
    fs::remove_file(farm.folder.path().join("script")).unwrap();
    assert_eq!(farm.out(&format!("bjobs -script {job}")), script.trim_end());
    farm.out(&format!("bresume {job}"));
    farm.await_fields("stat exec_host", &job, "DONE m:m");
    assert!(farm.read(&format!("out.{job}")).contains("bash other:$(id) x\n"));
}

#[test]
fn a_bad_submission_is_refused_with_its_cause() {
    let farm = Farm::new();
    farm.write("bare.sh", "#BSUB n 2\ntrue\n");
    for (options, cause) in [
        ("-R 'rusage=[mem=20MB]' true", "^"),
        ("-R \"select[hname!='']\" true", "Bad resource requirement syntax"),
        ("-R \"rusage[mem=7000 && hname!='h']\" true", "Bad resource requirement syntax"),
        ("-q none true", "none: No such queue"),
        ("-m nowhere true", "nowhere: Bad host name"),
        ("-Is sh", "-Is is not supported"),
        ("-w 'done(99)' true", "99: No matching job found"),
        ("-w 'numdone(1, >2)' true", "cannot read `numdone"),
        ("-J 'a[3-1]' true", "ranges rise"),
        ("-R rusage[mem=abc] true", "Error in rusage section"),
        ("bare.sh", "bare.sh:1: `n` is not an option"),
        ("", "No command is specified"),
    ] {
        assert!(farm.lsf(&format!("bsub {options}")).refused_with(cause).err.ends_with(". Job not submitted.\n"));
    }
    assert_eq!(farm.lsf("bjobs -a").succeeded().err, "No job found\n");
}

#[test]
fn a_bad_line_of_a_pack_harms_no_other() {
    let farm = Farm::new();
    farm.write("pack", "-J one true\r\n\r\n# a comment\n-q none true\n-J 'x\nbsub -J 'two[1-2]' exit 4\n");
    let ran = farm
        .lsf("bsub -pack pack")
        .refused_with("pack:4: none: No such queue")
        .refused_with("pack:5: a quote is never closed");
    assert_eq!(ran.out.lines().map(number_in).collect::<Vec<_>>(), ["1", "2"]);
    farm.await_fields("job_name stat exit_code", "-a", "one DONE -,two[1] EXIT 4,two[2] EXIT 4");
}

#[test]
fn a_packs_lines_wait_for_earlier_ones_and_a_script_finds_what_lies_beside_it() {
    let farm = Farm::new();
    farm.elim("step", "#BSUB -n 2 -w first\necho $LSB_HOSTS $(dirname $0) >> order");
    farm.write("pack", "-H -J first 'echo first >> order'\nconf/elims/step\n");
    farm.out("bsub -pack pack");
    farm.out("bresume 1");
    farm.await_fields("stat", "-a", "DONE,DONE");
    farm.out("bsub -K conf/elims/step");
    assert_eq!(
        farm.read("order"),
        format!("first\nm m {0}/conf/elims\nm m {0}/conf/elims\n", farm.folder.path().display())
    );
}

#[test]
fn an_array_runs_each_index_and_no_more_at_once_than_its_limit() {
    let farm = Farm::new();
    let job = farm.submit(&format!("-J 'a[2-6:2,9]%1' '{UNTIL_GO}; echo $LSB_JOBINDEX/$LSB_JOBINDEX_END >> seen'"));
    farm.await_fields("stat", &job, "RUN,PEND,PEND,PEND");
    assert!(farm.fields("pend_reason", &format!("{job}[4]")).contains("running element limit"));
    assert_eq!(farm.out(&format!("bkill {job}[4]")), format!("Job <{job}[4]> is being terminated"));
    farm.write("go", "");
    farm.await_fields("stat", &job, "DONE,EXIT,DONE,DONE");
    assert_eq!(farm.read("seen"), "2/9\n6/9\n9/9\n");
}

#[test]
fn a_dependency_holds_a_job_back_through_a_restart() {
    let mut farm = Farm::new();
    let first = farm.submit(&format!("-J 'first[1-2]' '{UNTIL_GO}; exit $((LSB_JOBINDEX * 3 - 3))'"));
    let cases = [
        ("ended(first)", "DONE"),
        (&format!("{first}[1] && exit(\"fir*[2]\", > 2)"), "DONE"),
        (&format!("done({first}) || (exit({first}[2], 3) && !exit({first}[1]))"), "DONE"),
        ("done(first)", "PEND"),
        ("exit(first[2], != 3)", "PEND"),
    ];
    let jobs = cases.map(|(condition, _)| farm.submit(&format!("-w '{condition}' true"))).join(" ");
    assert_eq!(farm.fields("pend_reason", &jobs), ["Job dependency condition not satisfied;"; 5].join(","));
    farm.start_scheduler();
    farm.write("go", "");
    farm.await_fields("stat", &jobs, &cases.map(|(_, state)| state).join(","));
    assert_eq!(farm.fields("pend_reason", "-p"), ["Dependency condition invalid or never satisfied;"; 2].join(","));
    farm.out(&format!("bsub -K -w 'started({first})' true"));
}

#[test]
fn up_gives_a_working_cluster_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let mut up = sandbox.command(program("loadstone"));
    up.args(["up", "my farm", "--slots", "1"])
        .stdout(File::create(sandbox.write("paste", "")).unwrap())
        .stderr(std::process::Stdio::null());
    let up = Daemon(up.spawn().unwrap());
    eventually("it is up", || {
        fs::read_to_string(sandbox.folder.path().join("paste")).unwrap().contains("PATH").then_some(())
    });
    let script =
        format!(". ./paste; bsub -K -oo out echo hello; grep -x hello out; ! '{}' run", program("sched").display());
    let ran = Ran::of(sandbox.command("sh").args(["-ec", &script])).succeeded();
    assert!(ran.out.ends_with("hello\n") && ran.err.contains("another `sched run` has the job store"), "{ran:?}");
    up.stop();
    eventually("its files are gone", || sandbox.files().is_empty().then_some(()));
    Ran::of(sandbox.command("sh").args(["-c", ". ./paste; bsub true"])).refused_with("has no scheduler here");
}

#[test]
fn a_script_that_would_not_do_what_it_seems_to_is_named() {
    let farm = Farm::new();
    farm.write("crlf", "#!/bin/sh\r\ntrue\r\n");
    farm.write("pack", "true\r\n./crlf\r\n\x1a");
    assert_eq!(farm.lsf("bsub -pack pack").refused_with("pack:2: ./crlf was saved on Windows").out.lines().count(), 1);
    farm.write("lower", "#bsub -J lost\n#BSUB\u{a0}-H\ntrue\n");
    assert!(farm.lsf("bsub lower").succeeded().err.contains("only #BSUB counts"));
    let utf16 = std::fs::File::open(farm.write("utf16", "t\0r\0u\0e\0")).unwrap();
    Ran::of(farm.command_on("m", "bsub").stdin(utf16)).refused_with("save it as UTF-8");
    farm.batch_file("lsb.queues.txt", "");
    farm.lsf("badmin ckconfig").refused_with("take the .txt off");
}
