//! What a job finds when it runs, and how it is ended.

use super::*;

#[test]
fn a_job_has_its_submitters_folder_mask_and_environment_and_lsfs_variables() {
    let farm = Farm::new();
    let show = "echo $KEPT,$DROPPED,$SET,$LSB_JOBID,$LSB_HOSTS,$LSB_MCPU_HOSTS,$LSB_MAX_NUM_PROCESSORS,${PWD##*/},$(umask); cat; echo oops >&2";
    farm.write("sub/in", "input\n");
    let mut command = farm.command("sh");
    command
        .args(["-c", "umask 027; exec \"$@\"", "sh"])
        .arg(program("loadstone"))
        .envs([("KEPT", "a b"), ("DROPPED", "x")]);
    let options = [
        "bsub",
        "-K",
        "-n2",
        "-cwd",
        "sub",
        "-i",
        "in",
        "-o",
        "logs/",
        "-e",
        "err",
        "-env",
        "all,~DROPPED,SET='1,2'",
        show,
    ];
    Ran::of(command.args(options)).succeeded();
    let out = farm.read("sub/logs/1.out");
    assert!(out.starts_with("Sender: ") && out.contains("follows:\n\na b,,1,2,1,m m,m 2,2,sub,0027\ninput\n"), "{out}");
    assert_eq!((farm.read("sub/err").as_str(), farm.mode("sub/err")), ("oops\n", 0o640));
    Ran::of(farm.command_on("m", "bsub -K -env none 'test -z \"$KEPT\" && ls'").env("KEPT", "1")).succeeded();
}

#[test]
fn a_job_gets_none_of_the_files_that_the_agent_was_started_with() {
    let farm = Farm::with_agent_under("exec \"$0\" \"$@\" 7> private");
    farm.out("bsub -K test ! -e /proc/self/fd/7");
}

#[test]
fn names_paths_and_arguments_stay_text() {
    let (farm, odd) = (Farm::new(), "a b'\"$(touch hacked)`touch hacked`;\x1b[31m");
    let mut command = farm.command_on("m", "bsub -K");
    Ran::of(command.args(["-J", odd, "-cwd", odd, "-o", odd, "-P", odd, "printf", "%s|", odd, "", "$LSB_JOBID"]))
        .succeeded();
    assert!(farm.read(&format!("{odd}/{odd}")).contains(&format!("\n{odd}||1|")));
    assert_eq!(fs::read_dir(farm.folder.path().join(odd)).unwrap().count(), 1);
    for query in ["bjobs -a -w", "bjobs -l 1", "bjobs -o all 1", "bhist -w 1", "bacct -l", "bjobs -json -o job_name 1"]
    {
        assert!(farm.out(query).contains("$(touch") && !farm.out(query).contains('\x1b'), "{query}");
    }
}

#[test]
fn a_job_that_cannot_start_says_why() {
    let farm = Farm::new();
    for (options, code, cause) in [
        ("-i missing", 126, "missing: No such file"),
        ("-o /dev/null/out", 126, "/dev/null/out: Not a directory"),
        ("no-such-program", 127, ""),
    ] {
        let ran = farm.lsf(&format!("bsub -K {options} true"));
        assert!(ran.code == Some(code) && ran.err.contains(cause), "{ran:?}");
    }
}

#[test]
fn no_process_outlives_its_job_even_if_it_left_its_session() {
    let farm =
        Farm::configured("", &[("lsb.params", "Begin Parameters\nJOB_TERMINATE_INTERVAL = 0\nEnd Parameters\n")])
            .started();
    farm.write("daemon", format!("trap '' INT TERM; echo $$ > $1; {UNTIL_GO}"));
    farm.out("bsub -K '(setsid sh daemon left &); until [ -s left ]; do sleep 0.01; done'");
    assert!(!is_alive(&farm.await_line("left")));

    let job = farm.submit("'(setsid sh daemon hidden &); exec sh daemon stubborn'");
    let pids = ["hidden", "stubborn"].map(|name| farm.await_line(name));
    farm.out(&format!("bkill {job}"));
    farm.await_fields("stat exit_code exit_reason", &job, "EXIT 137 TERM_OWNER: job killed by owner");
    assert!(!pids.iter().any(|pid| is_alive(pid)));
}

#[test]
fn limits_end_a_job_and_its_use_is_reported() {
    let farm = Farm::new();
    let late = farm.submit("-W 0 sleep 30");
    farm.await_fields(
        "exit_code exit_reason",
        &late,
        "140 TERM_RUNLIMIT: job killed after reaching its run time limit",
    );
    let hog = format!("'dd if=/dev/zero bs=60M count=1 2> /dev/null | {UNTIL_GO}'");
    let (over, within) =
        (farm.submit(&format!("-M 30 {hog}")), farm.submit(&format!("-M 1GB -R rusage[mem=100/task] {hog}")));
    farm.await_fields("exit_reason", &over, "TERM_MEMLIMIT: job killed after reaching its memory usage limit");
    let megabytes =
        || farm.fields("mem", &within).strip_suffix(" Mbytes")?.parse().ok().filter(|size| (60..90).contains(size));
    eventually("its memory is reported", megabytes);
    let long = farm.out(&format!("bjobs -l {within}"));
    assert!(long.contains("MEMLIMIT 1024 Mbytes") && long.contains("RESERVED IN ALL:\n mem 100 Mbytes"), "{long}");
    farm.write("go", "");
    farm.await_fields("stat", &within, "DONE");
}

#[test]
fn output_that_was_given_no_file_is_kept_and_silence_leaves_none() {
    let farm = Farm::new();
    farm.out("bsub -K -J 'a[7]' 'echo said; echo warned >&2'");
    farm.out("bsub -K true");
    assert_eq!(farm.read("lsf-1.7.out"), "said\nwarned\n");
    assert!(!farm.folder.path().join("lsf-2.out").exists());
}
