//! The layouts of the LSF commands, on imported tables.

use crate::support::*;

const FARM: &str = "\
host,status,type,model,ncpus,maxmem,r15s,ut,pg,it,mem,scratch:dynamic,note:dynamic,seats,resources
a-very-long-host-name,ok,LINUX64,M1,8,24102,16,1,0,123456789,23552,0.25,two words,,fs !big
b,ok,X86_64,M2,1,2000000,0.04,0,12.34,1,603,100,,4,
c,unavail,X86_64,M2,,,,,,,,,,,
d,busy,X86_64,M2,1,1,0,0.5,0,0,1,,,,
";

#[track_caller]
fn assert_prints(sandbox: &Sandbox, words: &[&str], expected: &str) {
    assert_eq!(sandbox.run(&[&["loadstone"], words].concat()).succeeded().out, expected);
}

#[test]
fn lsload_keeps_its_columns_whatever_the_values() {
    let sandbox = Sandbox::with_hosts(FARM);
    let plain = "\
HOST_NAME       status  r15s   r1m  r15m   ut    pg  ls    it   tmp   swp   mem
b                   ok   0.0     -     -   0%  12.3   -     1     -     -  603M
a-very-long-hos     ok  16.0     -     - 100%   0.0   - 123456789     -     - 23.0G
d                 busy   0.0     -     -  50%   0.0   -     0     -     -    1M
c               unavail     -     -     -    -     -   -     -     -     -     -
";
    assert_prints(&sandbox, &["lsload"], plain);
    let long = sandbox.run(&["loadstone", "lsload", "-l"]).succeeded().out;
    assert!(
        long.lines().all(|line| line.split_whitespace().count() == 15) && long.contains("0.25 two_words"),
        "{long}"
    );
    assert_prints(
        &sandbox,
        &["lsload", "-R", "order[ut]", "-n", "1", "-I", "ut:mem", "-noheader"],
        "b                   ok   0%  603M\n",
    );
    assert_prints(
        &sandbox,
        &["lsload", "-E", "-R", "big", "-o", "host_name:3 r15s:-6 MEM delimiter='|'"],
        "HOS|  r15s|mem\na-v|   2.0|23552M\n",
    );
}

#[test]
fn lshosts_has_short_wide_long_and_json_forms() {
    let sandbox = Sandbox::with_hosts(FARM);
    let short = "\
HOST_NAME      type    model  cpuf ncpus maxmem maxswp server RESOURCES
a-very-long LINUX64       M1   1.0     8  23.5G      -    Yes (fs !big)
b            X86_64       M2   1.0     1  1953G      -    Yes ()
";
    assert_prints(&sandbox, &["lshosts", "B", "a-very-long-host-name"], short);
    assert_prints(
        &sandbox,
        &["lshosts", "-s"],
        "RESOURCE                                VALUE       LOCATION\nseats                                       4       b\n",
    );
    assert!(
        sandbox
            .run(&["loadstone", "lshosts", "-l", "b"])
            .succeeded()
            .out
            .contains("\nRESOURCES: ()\nRUN_WINDOWS:  (always open)\n")
    );
    let document: serde_json::Value =
        serde_json::from_str(&sandbox.run(&["loadstone", "lshosts", "-o", "HOST_NAME ncpus", "-json", "c"]).out)
            .unwrap();
    assert_eq!(
        document,
        serde_json::json!({"COMMAND": "lshosts", "HOSTS": 1, "RECORDS": [{"HOST_NAME": "c", "ncpus": ""}]})
    );
}

#[test]
fn our_own_output_imports() {
    let (sandbox, copy) = (Sandbox::with_hosts(FARM), Sandbox::new());
    copy.import(
        [["lsinfo", "-w"], ["lshosts", "-w"], ["lsload", "-l"]]
            .map(|[command, form]| sandbox.run(&["loadstone", command, form]).succeeded().out)
            .concat(),
    )
    .succeeded();
    assert_eq!(copy.matching("big && scratch == 0.25 && ut == 1 && ncpus == 8"), "a-very-long-host-name");
}

#[test]
fn failures_have_lsfs_exit_statuses() {
    let sandbox = Sandbox::with_hosts(FARM);
    for (words, code, cause) in [
        (&["lsload", "-R", "mem < 0"][..], 246, "Not enough host(s) currently eligible"),
        (&["lsload", "-R", "nosuch"], 246, "no resource is called"),
        (&["lshosts", "nobody"], 255, "no host called"),
        (&["lshosts", "-o", "nosuch"], 255, "not a valid field name"),
        (&["lsinfo", "-z"], 255, "the option -z is not supported"),
    ] {
        let ran = sandbox.run(&[&["loadstone"], words].concat());
        assert!(ran.code == Some(code) && ran.err.contains(cause), "{ran:#?}");
    }
    assert_eq!(
        sandbox.run(&["loadstone", "lsclusters"]).succeeded().out.lines().nth(1).unwrap().split(' ').next(),
        Some(&*sandbox.cluster)
    );
}
