//! Configuration as real sites keep it.

use nix::unistd::{Group, User, getgid, getuid};

use super::*;

fn queue(settings: &str) -> String {
    format!("Begin Queue\nQUEUE_NAME = normal\n{settings}\nEnd Queue\n")
}

/// What `badmin ckconfig -v` makes of these files, with the cluster down.
fn checked(files: &[(&str, &str)]) -> Ran {
    let farm = Farm::configured("", files);
    let ran = farm.lsf("badmin ckconfig -v");
    Ran { err: format!("{}{}", ran.out, ran.err), ..ran }
}

#[test]
fn a_unix_group_stands_for_its_members() {
    // The slash marks a group, since this one may be named after its user.
    let group = Group::from_gid(getgid()).unwrap().unwrap().name + "/";
    let user = User::from_uid(getuid()).unwrap().unwrap().name;
    let queues = format!(
        "{}Begin Queue\nQUEUE_NAME = barred\nUSERS = all ~{group}\nEnd Queue\n",
        queue(&format!("USERS = {group}"))
    );
    let users = format!("Begin User\nUSER_NAME MAX_JOBS\n{group} 1\nEnd User\n");
    let farm = Farm::configured("", &[("lsb.queues", &queues), ("lsb.users", &users)]).started();
    farm.lsf("bsub -q barred true").refused_with("queue `barred` is not for user");
    farm.submit(&format!("-q normal -J 'a[1-2]' '{UNTIL_GO}'"));
    farm.await_fields("user stat", "", &format!("{user} RUN,{user} PEND"));
    assert!(farm.fields("pend_reason", "'1[2]'").contains("MAX_JOBS"));

    let ran = checked(&[("lsb.queues", &queue("USERS = all ~no-such-name"))]);
    assert!(ran.err.contains("`no-such-name` in USERS of queue normal"), "{ran:?}");
}

#[test]
fn batch_files_are_read_directly_in_lsb_confdir_and_an_empty_lsb_queues_is_reported() {
    let farm = Farm::configured("LSB_CONFDIR=etc", &[]);
    fs::remove_dir_all(farm.folder.path().join("conf/lsbatch")).unwrap();
    farm.write("conf/etc/lsb.queues", "Begin Queue\nQUEUE_NAME = flat\nEnd Queue\n");
    let farm = farm.started();
    assert_eq!(farm.out("bqueues -noheader -o queue_name"), "flat");
    checked(&[("lsb.queues", "# nothing\n")]).refused_with("lsb.queues");
}

#[test]
fn ckconfig_finds_with_the_cluster_down_what_would_close_a_queue() {
    checked(&[("lsb.queues", &queue("RES_REQ = select[bigmen]"))]).refused_with("bigmen");
    let farm = Farm::configured("", &[("lsb.queues", &queue("HOSTS = no-group"))]);
    farm.write("conf/lsf.cluster.farm", "Begin Host\nHOSTNAME\nm\nEnd Host\n");
    let ran = farm.lsf("badmin ckconfig").refused_with("no host or group");
    assert!(ran.out.contains("`no-group` in HOSTS"), "{ran:?}");
    let limit = "Begin Limit\nNAME = both\nUSERS = root\nPER_USER = all\nSLOTS = 1\nEnd Limit\n";
    checked(&[("lsb.resources", limit)]).refused_with("PER_USER");
}

#[test]
fn a_queue_with_a_hosts_run_limit_a_pending_limit_and_both_windows_is_open() {
    let settings = "RUNLIMIT = 10:00/m\nPEND_TIME_LIMIT = 20\nRUN_WINDOW = 0:00-12:00 12:00-0:00\n\
                    DISPATCH_WINDOW = 0:00-13:00 13:00-0:00";
    let farm = Farm::configured("", &[("lsb.queues", &queue(settings))]).started();
    farm.out("bsub -K -W 10/m true");
    assert_eq!(farm.out("bqueues -noheader -o status"), "Open:Active");
}

#[test]
fn what_would_change_behaviour_is_named_apart_from_what_does_not_matter() {
    let files =
        [("lsb.queues", &*queue("PRE_EXEC = check")), ("lsb.applications", "Begin Application\nEnd Application\n")];
    let farm = Farm::configured("LSF_LOGDIR=/x", &files);
    farm.elim("esub", "true");
    let ran = farm.lsf("badmin ckconfig -v").succeeded();
    let said = ran.out + &ran.err;
    let lines_with = |label| said.lines().filter(|line| line.contains(label)).collect::<String>();
    for name in ["PRE_EXEC", "lsb.applications", "esub"] {
        assert!(lines_with("not honoured").contains(name), "{name}: {said}");
    }
    assert!(!lines_with("not honoured").contains("LSF_LOGDIR"), "{said}");
    assert!(farm.started().out("bqueues -l").contains("(not honoured)"));
}
