//! Each row of docs/limits.md, just past its limit, under a cap on memory and processor time.

use itertools::Itertools;

use crate::{batch::Farm, site::*, support::*};

/// Runs a line for the shell in which the programs are found by name, and gives the end of all that it prints.
#[track_caller]
fn is_refused(sandbox: &Sandbox, [seconds, megabytes]: [u32; 2], line: &str, cause: &str) {
    let script = format!(
        "PATH=\"$0:$PATH\"; ulimit -t {seconds}; ulimit -d {}; ({line}; echo status $?) 2>&1 | tail -n 6",
        megabytes << 10
    );
    let said = Ran::of(sandbox.command("sh").args(["-c", &script]).arg(program(""))).out;
    let is_an_error = ["1", "2", "255"].iter().any(|code| said.ends_with(&format!("status {code}\n")));
    assert!(is_an_error && said.contains(cause) && said.len() < 4000, "{line:.80}: expected `{cause}` in {said:.4000}");
}

const SMALL: [u32; 2] = [10, 600];
const LARGE: [u32; 2] = [120, 4000];

fn many(count: usize, between: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).join(between)
}

#[test]
fn an_inventory_past_a_limit_is_refused() {
    let sandbox = Sandbox::new();
    let resources = model::Schema::default().iter().len();
    for (csv, cause) in [
        (format!("host\n{}\n", "h".repeat(256)), "1 to 255 bytes"),
        (format!("host,{}\nh,1\n", "r".repeat(129)), "up to 128 letters"),
        (format!("host,rack\nh,{}\n", "x".repeat(4097)), "longer than 4096 bytes"),
        (
            format!("host,resources\nh,{}\n", many(16_385 - resources, " ", |at| format!("b{at}"))),
            "at most 16384 resources",
        ),
        (format!("host\n{}\n", many(1_000_001, "\n", |at| format!("h{at}"))), "at most 1000000 hosts"),
    ] {
        sandbox.write("hosts.csv", csv);
        is_refused(&sandbox, SMALL, "lim-agent import hosts.csv", cause);
    }
    is_refused(&sandbox, SMALL, "truncate -s 1073741825 huge; lim-agent import huge", "at most 1 GB");
    is_refused(&sandbox, LARGE, "lim-agent import - < /dev/zero", "at most 1 GB");
    assert!(sandbox.files().is_empty());
}

#[test]
fn a_requirement_or_a_plan_past_a_limit_is_refused() {
    let flags = many(257, ",", |at| format!("r{at}:dynamic"));
    let sandbox = Sandbox::with_hosts(&format!("host,{flags}\nh{}\n", ",1".repeat(257)));
    let requirement = |text: String| format!("-R '{text}'");
    for (options, cause) in [
        (requirement(format!("mem>1{}", "+1".repeat(((4 << 20) - 4) / 2))), "at most 4194304 bytes"),
        (requirement(format!("{}mem{}", "(".repeat(201), ")".repeat(201))), "more than 200 deep"),
        (requirement(format!("order[{}]", many(65, ":", |at| format!("r{at}")))), "at most 64 keys"),
        (requirement(format!("rusage[{}]", many(257, ":", |at| format!("r{at}=1")))), "at most 256 items"),
        (requirement(format!("rusage[{}]", many(257, "||", |at| format!("r{at}=1")))), "at most 256 branches"),
        (requirement(format!("resident[{}]", many(65, ":", |at| format!("l{at}=x")))), "at most 64 labels"),
        (requirement("rusage[mem=1000000000001]".into()), "at most 1000000000000"),
        ("-n 10000001".into(), "from 1 to 10000000"),
        ("-J a[1-1000001]".into(), "at most 1000000 elements"),
        (format!("-J a[{}]", many(20_001, ",", |at| (2 * at + 1).to_string())), "at most 20000 ranges"),
        ("-m 'h[1-1000001]'".into(), "more than 1000000 hosts"),
        ("-m 'a[1-1000000] b'".into(), "at most a million names"),
    ] {
        sandbox.write("jobs", format!("{options} true\n"));
        is_refused(&sandbox, SMALL, "sched plan jobs", cause);
    }
    is_refused(&sandbox, SMALL, "sched plan jobs --depth 10001", "1..=10000");
    is_refused(&sandbox, SMALL, "sched plan jobs --topology line:1000001", "at most 1000000 places");
    is_refused(&sandbox, SMALL, "sched plan jobs --topology mesh:65x65x65", "side of at most 64");
}

#[test]
fn a_configuration_past_a_limit_is_refused() {
    let groups = |rows: String| format!("Begin HostGroup\nGROUP_NAME GROUP_MEMBER\n{rows}\nEnd HostGroup\n");
    let batch = "conf/lsbatch/farm/configdir/lsb.hosts";
    for (file, text, cause) in [
        ("conf/lsf.conf", format!("A={}\nB=${{A}}${{A}}x\n", "x".repeat(1 << 15)), "more than 64 KB"),
        (batch, "#INCLUDE \"lsb.params\"\n".repeat(257), "more than 256 files"),
        (batch, groups(many(34, "\n", |at| format!("g{} (g{at})", at + 1))), "more than 32 deep"),
        (batch, groups("a (h[1-700000])\nb (a a a)".into()), "more than 2000000 names"),
    ] {
        let site = Site::new("", "");
        site.write("conf/lsbatch/farm/configdir/lsb.params", "");
        site.write(file, text);
        is_refused(&site, SMALL, "loadstone badmin ckconfig", cause);
    }
}

#[test]
fn a_submission_past_a_limit_is_refused() {
    let farm = Farm::new();
    farm.write("options", format!("-R '{}' true\n", many(200_000, " && ", |at| format!("mem > {at}"))));
    farm.write("command", format!("{}\n", "x".repeat(120_001)));
    for (line, cause) in [
        ("head -c 16777217 /dev/zero | loadstone bsub".into(), "at most 16 MB"),
        ("loadstone bsub -pack options".into(), "at most 2 MB"),
        ("loadstone bsub -pack command".into(), "at most 120000 bytes"),
        (format!("loadstone bsub -J {} true", "j".repeat(4095)), "at most 4094 bytes"),
        (
            format!("loadstone bsub -H true; loadstone bsub -w '{}1{}' true", "(".repeat(33), ")".repeat(33)),
            "more than 32 deep",
        ),
    ] {
        let line: String = line;
        is_refused(&farm, SMALL, &line, cause);
    }
    let environment = "ulimit -s 32768; for n in $(seq 43); do export V$n=$(printf %0100000d); done";
    is_refused(&farm, SMALL, &format!("{environment}; yes | head -c 16777216 | loadstone bsub"), "at most 20 MB");
}

#[test]
fn elims_past_a_limit_are_named() {
    let site = Site::new("", "");
    let strings = many(7, "", |at| format!("s{at} String 1 () (Long)\n"));
    site.write("conf/lsf.shared", SHARED.replace("End Resource", &format!("{strings}End Resource")));
    site.elim(
        "elim.a",
        &format!("echo 7 {}; exec sleep 600", many(7, " ", |at| format!("s{at} {}", "x".repeat(3600)))),
    );
    (0..32).for_each(|at| site.elim(&format!("elim.b{at:02}"), "exit 97"));
    let _master = site.start("m");
    site.await_log("m", "\"elim.b31\" is not run: a host has at most 32 ELIMs");
    site.await_log("m", "reports more than 24576 bytes of values");
}

#[test]
#[ignore = "it takes a minute and 2 GB"]
fn too_many_jobs_are_refused() {
    let (sandbox, farm) = (Sandbox::with_hosts("host\nh\n"), Farm::new());
    let arrays = |count| format!("{}true\n", "-H -J a[1-1000000] true\n".repeat(count));
    sandbox.write("jobs", arrays(10));
    is_refused(&sandbox, LARGE, "sched plan jobs", "at most 10000000 jobs");
    farm.write("jobs", arrays(20));
    is_refused(&farm, LARGE, "loadstone bsub -pack jobs > /dev/null", "at most 20000000 unfinished jobs");
}

#[test]
#[ignore = "it takes 5 GB"]
fn a_gigabyte_of_strings_or_of_unzipped_log_is_refused() {
    let sandbox = Sandbox::new();
    is_refused(&sandbox, LARGE, "head -c 1073741825 /dev/zero | gzip -1 | sched simulate -", "at most 1 GB");
    let write = |name| {
        format!(
            "(echo host,s:string; seq -f {name}%g 135000 | awk '{{printf \"%s,%4096s\\n\", $1, $1}}' | tr ' ' x) > {name}"
        )
    };
    is_refused(
        &sandbox,
        [120, 8000],
        &format!("{}; {}; lim-agent import a b", write("a"), write("b")),
        "1 GB together",
    );
}
