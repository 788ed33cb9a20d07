//! Two accounts that every Linux has, on one cluster. Only root can be both.

use std::os::unix::{fs::PermissionsExt, process::CommandExt};

use nix::unistd::User;

use super::*;

const ALICE: &str = "daemon";
const BOB: &str = "nobody";

/// A cluster that anyone can reach, with copies of the programs and a folder `open` that anyone can write.
fn shared_farm(files: &[(&str, &str)]) -> Farm {
    let farm = Farm::configured("", files);
    farm.write("open/README", "");
    [("", 0o755), ("open", 0o1777)].into_iter().for_each(|(path, mode)| {
        fs::set_permissions(farm.folder.path().join(path), fs::Permissions::from_mode(mode)).unwrap()
    });
    Ran::of(farm.command("cp").args(["loadstone", "lim-agent"].map(program)).arg(".")).succeeded();
    farm.started()
}

fn command_as(farm: &Farm, user: &str, host: &str, program: &str) -> Command {
    let (user, mut command) =
        (User::from_name(user).unwrap().unwrap(), farm.on(host, farm.command(farm.folder.path().join(program))));
    command.uid(user.uid.as_raw()).gid(user.gid.as_raw()).env("SECRET", format!("{}'s", user.name));
    command
}

fn lsf_as(farm: &Farm, user: &str, host: &str, line: &str) -> Ran {
    Ran::of(command_as(farm, user, host, "loadstone").args(shlex::split(line).unwrap()))
}

#[test]
#[ignore = "needs root"]
fn a_user_cannot_signal_read_or_write_as_another() {
    let farm = shared_farm(&[]);
    let run = |user, line: &str| lsf_as(&farm, user, "m", line);
    run(
        ALICE,
        &format!("bsub -env all,KEY=hunter2 'true hunter2; echo $$ $(id -un) $(id -Gn) > open/who; {UNTIL_GO}'"),
    )
    .succeeded();
    let who = farm.await_line("open/who");
    let (pid, identity) = who.split_once(' ').unwrap();
    assert_eq!(identity, format!("{ALICE} {}", Ran::of(farm.command("id").args(["-Gn", ALICE])).out.trim()));

    for line in [
        "bkill 1",
        "bkill -s USR1 1",
        "bkill -r 1",
        "bstop 1",
        "bkill -u all 0",
        "bjobs -env 1",
        "bjobs -script 1",
        "badmin hclose m",
        "badmin reconfig",
    ] {
        run(BOB, line).refused_with("User permission denied");
    }
    for line in ["bjobs -u all -w", "bjobs -l 1", "bjobs -o all 1", "bhist -l 1", "bjobs -u all -J '*hunter*'"] {
        assert!(!run(BOB, line).succeeded().out.contains(if line.contains('*') { ALICE } else { "hunter2" }), "{line}");
    }
    assert!(run(ALICE, "bjobs -env 1").succeeded().out.contains("SECRET=daemon's"));

    farm.write("private", "root's\n");
    fs::set_permissions(farm.folder.path().join("private"), fs::Permissions::from_mode(0o600)).unwrap();
    std::os::unix::fs::symlink("../private", farm.folder.path().join("open/link")).unwrap();
    let attempts = [
        &format!("kill {pid}"),
        &format!("cat /proc/{pid}/environ"),
        "'kill -0 $PPID'",
        "cat state/farm/jobs.db",
        "-oo private true",
        "-o open/link true",
        "-e made true",
        "-cwd new/folder true",
        "-i private cat",
    ];
    attempts.into_iter().for_each(|attempt| {
        assert!(matches!(run(BOB, &format!("bsub -K {attempt}")).code, Some(1 | 126)), "{attempt}")
    });
    assert!(
        is_alive(pid)
            && farm.read("private") == "root's\n"
            && !["made", "new"].iter().any(|name| farm.folder.path().join(name).exists())
    );

    farm.out("bstop 1");
    run(ALICE, "bresume 1").refused_with("suspended by an administrator");
    farm.out("bkill 1");
    farm.await_fields("exit_reason", "1", "TERM_ADMIN: job killed by root or an administrator");
}

#[test]
#[ignore = "needs root"]
fn a_host_acts_only_for_its_users_and_root_only_on_the_master() {
    let farm = shared_farm(&[]);
    farm.enroll("h1");
    farm.run(&["loadstone", "enroll", "h2", "--users", ALICE]).succeeded();
    Ran::of(farm.command("chown").args([BOB, "conf/tls/hosts/h1.pem"])).succeeded();
    let _agents = [farm.start_with("h1", command_as(&farm, BOB, "h1", "lim-agent")), farm.start("h2")];
    ["h1", "h2"].into_iter().for_each(|host| farm.await_host(host, "ok"));

    Ran::of(&mut farm.command_on("h2", "bsub true")).refused_with("was not enrolled for user `root`");
    Ran::of(&mut farm.command_on("h2", "bjobs")).succeeded();
    lsf_as(&farm, BOB, "h2", "bsub true").refused_with("was not enrolled for user `nobody`");
    lsf_as(&farm, ALICE, "h2", "bsub -K -m h2 true").succeeded();
    lsf_as(&farm, BOB, "h1", "bsub -K -m h1 true").succeeded();
    for (user, host) in [(ALICE, "h1"), (BOB, "h2")] {
        let job = number_in(&lsf_as(&farm, user, "m", &format!("bsub -m {host} true")).out);
        assert!(farm.fields("pend_reason", &job).contains("does not run this user's jobs: 1 host"));
    }
    farm.enroll("h3");
    let _agent = farm.start("h3");
    Ran::of(&mut farm.command_on("h3", "bsub true")).refused_with("root is accepted only on the master");
}

#[test]
#[ignore = "needs root"]
fn one_users_commands_cannot_take_all_the_schedulers_files() {
    let mut farm = shared_farm(&[]);
    let mut limited = farm.command("sh");
    limited.args(["-c", "ulimit -n 64; exec \"$0\" \"$@\""]).arg(program("sched"));
    farm.start_scheduler_with(limited);
    farm.await_host("m", "ok");
    let (mut waiter, mut waiting) = (command_as(&farm, BOB, "m", "loadstone"), Vec::new());
    waiter.args(["bsub", "-K", "-H", "true"]).stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null());
    eventually("a command is refused", || {
        waiting.extend((waiting.len() < 200).then(|| Daemon(waiter.spawn().unwrap())));
        lsf_as(&farm, BOB, "m", "bjobs").err.contains("has 16 commands running").then_some(())
    });
    assert!(waiting.len() >= 16);
    farm.out("bjobs -u all");
}
