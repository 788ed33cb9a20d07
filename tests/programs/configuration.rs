//! LSF's configuration files, `loadstone init`, and reconfiguration.

use nix::sys::signal::Signal;

use crate::{site::*, support::*};

pub const CLUSTER: &str = "\
Begin ClusterAdmins
Administrators = lsfadmin other
End ClusterAdmins
Begin Parameters
PRODUCTS=LSF_Base
End Parameters
Begin Host
HOSTNAME model type    server mem      r1m RESOURCES        RUNWINDOW
m        Fast  LINUX64 1      ()       999 (fs rack=r1)
h[1-2]   !     !       1      -        ()  (!bigmem)        ()
full     !     !       1      99999999 ()  ()
desk     !     !       0
End Host
Begin ResourceMap
RESOURCENAME LOCATION
seats        (4@[m h1] 2@[others ~full])
lic          [h1 h2 full]
End ResourceMap
";

#[test]
fn the_files_give_hosts_their_resources_pools_and_thresholds() {
    let site = Site::new("LSF_LOGDIR=/x\nLSF_LOCAL_RESOURCES=\"[resourcemap r9*rack]\"", CLUSTER);
    site.write("conf/lsbatch/farm/configdir/lsb.hosts", "Begin Host\nHOST_NAME MXJ\nFast 7\ndefault !\nEnd Host\n");
    site.enroll("full");
    site.enroll("h[1-3]");
    let _agents = ["m", "h1", "h3", "full"].map(|host| site.start(host));
    site.await_log("m", "not needed here: LSF_LOGDIR, PRODUCTS");
    site.await_matching("fs && rack == r1 && cpuf == 4 && slots == 7 && seats == 4 && type == LINUX64", "m");
    site.await_matching("bigmem && seats == 4", "h1");
    site.await_matching("rack == r9 && seats == 2", "h3");
    site.await_matching("status == busy && seats == 0 && !defined(seats)", "full");
    site.await_matching("status == unavail && (bigmem || !server)", "desk h2");
}

#[test]
fn a_host_is_locked_outside_its_run_window() {
    let (now, row) =
        (cli::minute_of_week(), |window| format!("Begin Host\nHOSTNAME RUNWINDOW\nm ({window})\nEnd Host\n"));
    let day = |later: u32| (now / 1440 + later) % 7;
    let site = Site::new("", &row(format!("{}:0:00-{}:0:00", day(3), day(4))));
    let _master = site.start("m");
    site.await_status("m", "lockW");
    site.write("conf/lsf.cluster.farm", row(format!("{}:0:00-{}:0:00", day(4), day(3))));
    site.run(&["loadstone", "lsadmin", "reconfig"]).succeeded();
    site.await_status("m", "ok");
}

#[test]
fn ckconfig_gives_the_file_the_line_and_the_cause() {
    let site = Site::new("", CLUSTER);
    assert!(site.run(&["loadstone", "lsadmin", "ckconfig", "-v"]).succeeded().out.contains("5 listed hosts"));
    for (file, sound, bad, cause) in [
        (
            "lsf.cluster.farm",
            "(fs rack",
            "(!fz rack",
            "lsf.cluster.farm:9: lsf.shared declares no resource called `fz`; did you mean `fs`?",
        ),
        ("lsf.cluster.farm", "desk ", "H2 ", "lsf.cluster.farm:12: host `H2` is listed twice"),
        ("lsf.cluster.farm", " r1m ", " rlm ", "lsf.cluster.farm:9: the column `rlm`"),
        ("lsf.cluster.farm", "4@[m", "[m", "lsf.cluster.farm:16: `seats` is static, so it needs a value"),
        ("lsf.cluster.farm", "others ~full", "h1", "host `h1` is in two instances of `seats`"),
        (
            "lsf.cluster.farm",
            "End Host\n",
            "",
            "lsf.cluster.farm:13: expected the End of the section that begins on line 7",
        ),
        (
            "lsf.cluster.farm",
            "PRODUCTS=LSF_Base",
            "LSF_HOST_ADDR_RANGE=10.x",
            "lsf.cluster.farm:5: LSF_HOST_ADDR_RANGE is `10.x`",
        ),
        ("lsf.cluster.farm", "PRODUCTS=LSF_Base", "#INCLUDE \"lsf.cluster.farm\"", "does one include itself?"),
        ("lsf.shared", "(Rack)", "(Rack", "lsf.shared:18: `(Rack` opens a bracket"),
        ("lsf.shared", "rack       String", "mem Numeric", "lsf.shared:18: there is already a resource called `mem`"),
    ] {
        let text = if file == "lsf.shared" { SHARED } else { CLUSTER };
        site.write(&format!("conf/{file}"), text.replace(sound, bad));
        let ran = site.run(&["loadstone", "lsadmin", "ckconfig"]);
        assert!(ran.code == Some(255) && ran.err.contains(cause), "{cause}: {ran:#?}");
        site.write(&format!("conf/{file}"), format!("\u{feff}{}", text.replace('\n', "\r\n")));
        site.run(&["loadstone", "lsadmin", "ckconfig"]).succeeded();
        site.write(&format!("conf/{file}"), text);
    }
}

#[test]
fn readers_see_one_configuration_or_the_other_and_a_bad_file_changes_nothing() {
    let cluster = |resources: &str| {
        format!("Begin Host\nHOSTNAME RESOURCES\nm ({resources})\nn[1-200] ({resources})\nEnd Host\n")
    };
    let site = Site::new("", &cluster("fs"));
    let master = site.start("m");
    std::thread::scope(|scope| {
        let changes = scope.spawn(|| {
            for resources in ["rack=a", "fs"].into_iter().cycle().take(21) {
                site.write("conf/lsf.cluster.farm", cluster(resources));
                site.run(&["loadstone", "lsadmin", "reconfig"]).succeeded();
            }
        });
        let mut reader = table::Reader::open(&shm::Namespace::new(&site.cluster, None).unwrap()).unwrap();
        while !changes.is_finished() {
            let snapshot = reader.refresh().unwrap();
            let counts =
                ["fs", "rack", "mem"].map(|name| snapshot.count_defined(snapshot.schema().find(name).unwrap()));
            assert!(
                [[201, 0, 1], [0, 201, 1]].contains(&counts)
                    || counts[2] == 0 && snapshot.age(model::HostIndex(0)) > Some(0.6),
                "{counts:?}"
            );
        }
    });
    site.write("conf/lsf.cluster.farm", cluster("!nope"));
    assert_eq!(site.run(&["loadstone", "lsadmin", "reconfig"]).code, Some(255));
    master.signal(Signal::SIGHUP);
    site.await_log("m", "the old configuration stays");
    site.await_matching("rack == a", "m");
    site.write("conf/lsf.cluster.farm", "Begin Host\nHOSTNAME RESOURCES\nm (fs)\nEnd Host\n");
    master.signal(Signal::SIGHUP);
    site.await_matching("status == any", "m");
    site.await_matching("fs", "m");
}

#[test]
fn init_makes_a_cluster_whose_commands_work_by_their_own_names() {
    let sandbox = Sandbox::new();
    let printed = sandbox.run(&["loadstone", "init", ".", "--slots", "9"]).succeeded().out;
    sandbox.run(&["loadstone", "init", "."]).failed_with("already holds");
    let in_shell = |script: &str| {
        Ran::of(sandbox.command("sh").args(["-c", &format!("{printed}{script}")]).env_remove("LOADSTONE_CLUSTER"))
    };
    assert_eq!(in_shell("lsadmin ckconfig").succeeded().out, "No errors found.\n");
    let _master =
        Daemon(sandbox.command(program("lim-agent")).arg("run").stderr(std::process::Stdio::null()).spawn().unwrap());
    eventually("the master has its slots", || {
        Some(in_shell("lsload -I slots -noheader").out).filter(|row| row.ends_with(" 9\n"))
    });
    assert!(
        in_shell("lsid")
            .succeeded()
            .out
            .contains(&format!("My cluster name is {}\nMy master name is ", sandbox.cluster))
    );
}

#[test]
fn likely_slips_are_named_with_their_place() {
    let hosts = "Begin Host\nHOSTNAME model\nh1 Fats\nEnd Host\n";
    let site = Site::new("", &format!("{hosts}Begin ResourceMap\nRESOURCENAME LOCATION\nlic [hl]\nEnd ResourceMap\n"));
    let report = site.run(&["loadstone", "lsadmin", "ckconfig"]).succeeded().out;
    for slip in [":3: lsf.shared has no model `Fats`", ":7: host `hl` is not in", "the master, `m`, is not a server"] {
        assert!(report.contains(slip), "{report}");
    }
}

#[test]
fn a_host_with_only_its_own_key_makes_no_second_authority() {
    let site = Site::new("", "");
    site.write("conf/tls/hosts/h1.pem", "");
    site.run(&["loadstone", "enroll", "h2"]).failed_with("run this on the master");
}

#[test]
fn a_setting_may_be_exported_on_its_own_line() {
    let site = Site::new("TOP=/opt; export TOP\nWORK=${TOP}/work", "");
    assert!(site.run(&["loadstone", "lsadmin", "showconf", "lim"]).succeeded().out.contains("WORK = /opt/work\n"));
}

#[test]
fn a_resource_that_lsf_shared_does_not_declare_is_only_a_warning() {
    let map = "Begin ResourceMap\nRESOURCENAME LOCATION\ntokens (4@[all])\nEnd ResourceMap\n";
    let site = Site::new("", &format!("Begin Host\nHOSTNAME RESOURCES\nm (mg fs)\nEnd Host\n{map}"));
    let _master = site.start("m");
    site.await_matching("fs", "m");
    site.await_log("m", "`mg`");
    site.await_log("m", "`tokens`");
}

#[test]
fn ego_define_ncpus_says_what_counts_as_a_cpu() {
    let site = Site::new("EGO_DEFINE_NCPUS=procs", "");
    site.elim("eslim.cpus", "echo 3 ncpus 64 nprocs 2 ncores 16");
    let _master = site.start("m");
    site.await_matching("ncpus == 2 && ncores == 16", "m");
    let lsf_conf = std::fs::read_to_string(site.folder.path().join("conf/lsf.conf")).unwrap();
    site.write("conf/lsf.conf", lsf_conf.replace("=procs", "=cores"));
    site.run(&["loadstone", "lsadmin", "reconfig"]).succeeded();
    site.await_matching("ncpus == 32", "m");
}
