//! However a command is typed, its program gets the same signals, grace and environment, and gives the same status.

use itertools::iproduct;

use super::*;

const WRAPPERS: [&[&str]; 5] = [&[], &["env", "A=1"], &["nice"], &["cd", ".", "&&"], &["A=1"]];
const ARGUMENTS: [&[&str]; 6] = [&[], &["two words"], &["it's", "\"so\""], &["$HOME"], &["*.none", ""], &["$(false)"]];
const REDIRECTIONS: [&[&str]; 5] = [&[], &[">", "log"], &["2>&1"], &["&>", "log"], &["<", "/dev/null"]];
const LINES: usize = 24;

/// The words after `bsub` and its options, for a sample of the ways to run `./probe`.
fn generated_commands(farm: &Farm) -> Vec<Vec<String>> {
    let mut all: Vec<_> = iproduct!(WRAPPERS, ARGUMENTS, REDIRECTIONS).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut all);
    let mut commands = vec![vec!["./probe".to_string()]];
    for (place, (wrapper, arguments, redirection)) in all.into_iter().take(LINES).enumerate() {
        let quoted = shlex::try_join(arguments.iter().copied()).unwrap();
        let line = format!("{} ./probe {quoted} {}", wrapper.join(" "), redirection.join(" "));
        commands.push(match place % 3 {
            0 => [wrapper, &["./probe"], arguments, redirection].concat().into_iter().map(String::from).collect(),
            1 => vec![line],
            _ => {
                let script = format!("job{place}");
                farm.write(&script, format!("#BSUB -J script\n{line}\n"));
                vec![script]
            }
        });
    }
    commands
}

/// On its host, `-W 1/Slow` is four seconds. A job that got no grace would be killed at once.
fn farm_with_probe() -> Farm {
    let hosts = "Begin Host\nHOST_NAME MXJ\ndefault 100\nEnd Host\n";
    let parameters = "Begin Parameters\nJOB_TERMINATE_INTERVAL = 0\nEnd Parameters\n";
    let farm = Farm::configured("", &[("lsb.hosts", hosts), ("lsb.params", parameters)]);
    farm.write("conf/lsf.shared", SHARED.replace("Fast       4.0", "Slow 1.0 ()\nFast 15.0"));
    farm.write("conf/lsf.cluster.farm", "Begin Host\nHOSTNAME model\nm Fast\nEnd Host\n");
    farm.compile("probe");
    farm.started()
}

fn submit(farm: &Farm, options: &str, words: &[String]) -> String {
    let mut command = farm.command_on("m", &format!("bsub {options}"));
    command.args(words).envs([("a.b", "x y"), ("BASH_FUNC_module%%", "() {  true\n}")]);
    number_in(&Ran::of(&mut command).succeeded().out)
}

#[test]
fn every_form_keeps_its_environment_survives_a_handled_signal_and_gives_its_status() {
    let farm = farm_with_probe();
    let commands = generated_commands(&farm);
    let jobs: Vec<_> = commands.iter().map(|words| submit(&farm, "", words)).collect();
    for (job, words) in jobs.iter().zip(&commands) {
        assert_eq!(farm.await_line(&format!("{job}.variable")), "x y", "{words:?}");
        assert_eq!(farm.await_line(&format!("{job}.function")), "exported", "{words:?}");
        farm.out(&format!("bkill -s USR1 {job}"));
        assert_eq!(farm.await_line(&format!("{job}.signal")), "USR1", "{words:?}");
    }
    farm.write("go", "");
    farm.await_fields("exit_code", "-a", &vec!["7"; jobs.len()].join(","));
}

#[test]
fn every_form_dies_alike_of_a_signal_that_it_does_not_handle() {
    let farm = farm_with_probe();
    for (signal, code) in [("-s HUP", "129"), ("", "130")] {
        let jobs: Vec<_> = generated_commands(&farm).iter().map(|words| submit(&farm, "", words)).collect();
        for job in &jobs {
            farm.await_line(&format!("{job}.variable"));
        }
        farm.batch_file("lsb.params", "");
        farm.out(&format!("bkill {signal} 0"));
        farm.await_fields("exit_code", &jobs.join(" "), &vec![code; jobs.len()].join(","));
        farm.out("badmin reconfig");
    }
}

#[test]
fn every_form_has_time_to_save_at_its_run_limit_even_if_its_first_process_dies() {
    let farm = farm_with_probe();
    let mut commands = generated_commands(&farm);
    farm.write("own-shell", "#!/bin/bash\n#BSUB -J script\n./probe\necho went on > after\n");
    commands.extend([vec!["own-shell".to_string()], vec!["./probe; echo went on > after".to_string()]]);
    let jobs: Vec<_> = commands.iter().map(|words| submit(&farm, "-W 1/Slow", words)).collect();
    for (job, words) in jobs.iter().zip(&commands) {
        assert_eq!(farm.await_line(&format!("{job}.signal")), "USR2", "{words:?}");
    }
    assert_eq!(farm.fields("stat", "-a"), vec!["RUN"; jobs.len()].join(","));
    farm.write("go", "");
    farm.await_fields("stat", "-a", &vec!["EXIT"; jobs.len()].join(","));
    for (job, words) in jobs.iter().zip(&commands) {
        assert_eq!(farm.read(&format!("{job}.end")), "saved\n", "{words:?}");
        assert!(farm.fields("exit_reason", job).starts_with("TERM_RUNLIMIT"), "{words:?}");
    }
    assert_eq!(farm.read("after"), "");
}

#[test]
fn the_grace_after_the_run_limit_is_a_setting() {
    let farm = farm_with_probe();
    farm.batch_file("lsb.params", "Begin Parameters\nLOADSTONE_RUNLIMIT_GRACE = 0\nEnd Parameters\n");
    farm.out("badmin reconfig");
    farm.submit("-W 1/Slow ./probe");
    farm.await_fields("stat", "1", "EXIT");
    assert_eq!(farm.read("1.end"), "");
}

#[test]
fn redirections_separators_and_patterns_work_and_other_words_stay_text() {
    let farm = Farm::new();
    farm.write("in1.txt", "b\na\nc\n");
    for (command, file, contents) in [
        ("echo hi '1>f'", "f", "hi\n"),
        ("echo hi '&>' f", "f", "hi\n"),
        ("echo a '>f;' echo b '>>' f", "f", "a\nb\n"),
        ("echo a\\; echo b", "out", "a\nb\n"),
        ("ls 'in[12].txt'", "out", "in1.txt\n"),
        ("'sort in1.txt' '>' f", "f", "a\nb\nc\n"),
        ("'cd /tmp;' pwd", "out", "/tmp\n"),
        ("grep 'a\\|b' in1.txt", "out", "b\na\n"),
        ("printf %s, 'a  b' \"it's\" '$(id)'", "out", "a  b,it's,$(id),"),
        ("module load 'two words'", "out", "load two words\n"),
        ("bash -c 'module load x'", "out", "load x\n"),
    ] {
        farm.write("f", "");
        let mut bsub = farm.command_on("m", &format!("bsub -K -oo out {command}"));
        Ran::of(bsub.env("BASH_FUNC_module%%", "() {  echo \"$@\"\n}")).succeeded();
        let found = farm.read(file);
        assert!(found.contains(contents) && (file == "out" || found == contents), "{command}: {found}");
    }
}

#[test]
fn directives_go_on_after_a_backslash_take_an_en_dash_and_are_not_read_in_here_documents() {
    let farm = Farm::new();
    let script = "#!/bin/sh\n#BSUB –J driver \\\n  -P goes-on\ncat > child <<'END'\n#BSUB -W 0\nEND\nsleep 0.1\n";
    farm.write("driver.sh", script);
    farm.out("bsub -K ./driver.sh");
    assert_eq!(farm.fields("job_name proj_name stat", "1"), "driver goes-on DONE");
    assert_eq!(farm.read("child"), "#BSUB -W 0\n");
}
