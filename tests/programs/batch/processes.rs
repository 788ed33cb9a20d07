//! A job's processes other than its first, and what they inherit.

use nix::{sys::stat::Mode, unistd::mkfifo};

use super::*;

#[test]
fn output_that_goes_through_another_process_is_whole() {
    let farm = Farm::new();
    farm.write("last", "#!/bin/bash\n#BSUB -J last[1-10]\nseq 100000 > >(sleep 0.1; cat > last.$LSB_JOBINDEX)\n");
    farm.write(
        "first",
        "#!/bin/bash\n#BSUB -J first[1-10]\nexec > >(tee first.$LSB_JOBINDEX > /dev/null)\nseq 100000\n",
    );
    for name in ["last", "first"] {
        farm.out(&format!("bsub -K {name}"));
        for index in 1..=10 {
            assert_eq!(farm.read(&format!("{name}.{index}")).lines().count(), 100_000, "{name} {index}");
        }
    }
}

#[test]
fn a_lines_background_jobs_are_awaited_and_leftovers_that_are_killed_are_named() {
    let parameters = "Begin Parameters\nJOB_TERMINATE_INTERVAL = 0\nEnd Parameters\n";
    let farm = Farm::configured("", &[("lsb.params", parameters)]).started();
    farm.submit(&format!("'({UNTIL_GO}; echo slow >> f) & echo fast >> f'"));
    farm.await_line("f");
    farm.out("bsub -K '(sleep 600 & until grep -q sleep /proc/$!/comm; do :; done)'");
    assert!(farm.out("bjobs -l 2").contains("LEFTOVER PROCESSES") && farm.out("bjobs -l 2").contains("sleep ("));
    assert_eq!(farm.fields("stat", "-a"), "RUN,DONE");
    farm.write("go", "");
    farm.await_fields("stat", "1", "DONE");
    assert_eq!(farm.read("f"), "fast\nslow\n");
}

#[test]
fn a_job_waits_for_the_other_end_of_a_fifo_and_can_be_killed_meanwhile() {
    let farm = Farm::new();
    let [input, output] = ["input", "output"].map(|name| farm.folder.path().join(name));
    for path in [&input, &output] {
        mkfifo(path, Mode::S_IRWXU).unwrap();
    }
    farm.submit("-i input -o output tr a-z A-Z");
    farm.await_fields("stat", "1", "RUN");
    farm.out("bsub -K true");
    let writer = std::thread::spawn(move || fs::write(input, "late\n").unwrap());
    assert_eq!(fs::read_to_string(output).unwrap(), "LATE\n");
    writer.join().unwrap();
    farm.await_fields("stat", "1", "DONE");

    farm.submit("-i input cat");
    farm.await_fields("stat", "3", "RUN");
    farm.out("bkill 3");
    farm.await_fields("exit_reason", "3", "TERM_OWNER: job killed by owner");
}

#[test]
fn a_job_gets_the_limit_on_open_files_that_the_agent_was_started_with() {
    let farm = Farm::with_agent_under("ulimit -Sn 200; exec \"$0\" \"$@\"");
    farm.out("bsub -K 'ulimit -Sn > limit'");
    assert_eq!(farm.read("limit"), "200\n");
}

#[test]
fn no_process_of_a_job_that_keeps_forking_is_missed() {
    let farm = Farm::new();
    farm.write("chain", "echo $$ >> pids; [ -e conf ] && { sh chain & }; exit\n");
    farm.submit(&format!("'sh chain; {UNTIL_GO}'"));
    eventually("it has forked for a while", || (farm.read("pids").lines().count() > 20).then_some(()));
    farm.out("bkill -s KILL 1");
    farm.await_fields("stat", "1", "EXIT");
    assert!(!farm.read("pids").lines().any(is_alive));
}

#[test]
fn the_working_folder_has_lsfs_patterns() {
    let farm = Farm::new();
    farm.out("bsub -K -P lab -J 'a[4]' -cwd run/%U/%P/%H/%JG/%J_%I touch here");
    let user = farm.fields("user", "1");
    assert!(farm.folder.path().join(format!("run/{user}/lab/m/1_4/here")).exists());
}
