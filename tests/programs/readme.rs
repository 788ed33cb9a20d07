//! The README's commands, run from top to bottom by a user who is not root.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
};

use itertools::Itertools;

use crate::support::*;

/// The first is for building, and the others for using.
fn blocks() -> impl Iterator<Item = &'static str> {
    include_str!("../../README.md").split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0)
}

#[test]
fn ci_runs_the_commands_that_build() {
    for line in blocks().next().unwrap().lines() {
        let command = line.split('#').next().unwrap().trim();
        assert!(include_str!("../../.ci/run").lines().any(|line| line.trim().ends_with(command)), "{command}");
    }
}

#[test]
fn the_commands_that_follow_work_and_leave_nothing_behind() {
    let (sandbox, is_root) = (Sandbox::new(), nix::unistd::geteuid().is_root());
    let home = sandbox.folder.path();
    fs::set_permissions(home, fs::Permissions::from_mode(0o777)).unwrap();
    // The build folder may be closed to other users.
    let programs = ["lim-agent", "loadstone", "sched", "shmtool"].map(program);
    Ran::of(sandbox.command("install").args(["-D", "-t", "installed"]).args(programs)).succeeded();
    let script = blocks().skip(1).join("").replace("trial", &format!("{}.trial", sandbox.cluster));
    let mut shell = sandbox.command("bash");
    shell.args(["-ec", &format!("trap 'kill $(jobs -p) 2> /dev/null || true' EXIT\n{script}")]).env("HOME", home);
    shell.env("PATH", format!("{}/installed:/usr/bin:/bin", home.display()));
    is_root.then(|| shell.uid(NOBODY).gid(NOBODY));
    let ran = Ran::of(&mut shell).succeeded();
    assert!(ran.out.contains("\nhello\n") && ran.out.contains("Imported 1 host"), "{ran:#?}");
    eventually("nothing is left", || sandbox.files().is_empty().then_some(()));
}

#[test]
fn each_program_and_lsf_command_has_a_man_page_and_completions() {
    let sandbox = Sandbox::new();
    for name in ["lim-agent", "loadstone", "sched", "shmtool"] {
        sandbox.run(&[name, "manual", "share"]).succeeded();
    }
    for (file, text) in [
        ("man/man1/sched-plan.1", "job\\-order"),
        ("man/man1/bsub.1", "\\-pack FILE"),
        ("man/man1/lim-agent-import.1", "FILE"),
        ("bash-completion/completions/shmtool.bash", "explain"),
        ("bash-completion/completions/lim-agent.bash", " lim__agent__subcmd__import)"),
        ("bash-completion/completions/bsub.bash", " -nnodes "),
        ("zsh/vendor-completions/_bjobs", "noheader"),
        ("fish/vendor_completions.d/badmin.fish", "hclose"),
    ] {
        assert!(fs::read_to_string(sandbox.folder.path().join("share").join(file)).unwrap().contains(text), "{file}");
    }
}
