//! `shmtool` on sound tables.

use serde_json::json;

use crate::support::*;

const FARM: &str =
    "host,status,mem,health,resources\na,ok,1000,ok,gpu\nb,ok,6000,bad,gpu\nc,ok,4000,ok,\nd,unavail,,,gpu\n";

#[test]
fn normalize_checks_names_only_where_there_are_tables() {
    let normalize = |sandbox: &Sandbox, words: &[&str]| sandbox.run(&[&["shmtool", "normalize"], words].concat());
    let (bare, sandbox) = (Sandbox::new(), Sandbox::with_hosts(FARM));
    assert_eq!(
        normalize(&bare, &["helth=ok", "rusage[mem=1G]"]).succeeded().out,
        "select[helth == ok] rusage[mem=1024]\n"
    );
    normalize(&sandbox, &["select[helth == ok]"]).failed_with("^^^^^ did you mean `health`?");
    assert!(normalize(&bare, &["a || b && c"]).succeeded().err.starts_with("warning: "));
    assert_eq!(normalize(&bare, &["--strict", "a || b && c"]).failed_with("error: `&&` is mixed").out, "");
}

#[test]
fn explain_accounts_for_every_host_and_offers_the_smallest_change() {
    let record =
        Sandbox::with_hosts(FARM).json(&["shmtool", "explain", "health == ok && mem > 5000", "--hosts"]).remove(0);
    let terms = json!([
        {"term": "status != unavail", "alone": 3, "first_to_fail": 1},
        {"term": "health == ok", "alone": 2, "first_to_fail": 1},
        {"term": "mem > 5000", "alone": 1, "first_to_fail": 2},
    ]);
    assert_eq!([&record["hosts"], &record["matching"], &record["terms"]], [&json!(4), &json!(0), &terms]);
    assert_eq!(
        record["smallest_change"],
        json!({"changes": [{"term": "mem > 5000", "to": "mem >= 4000"}], "matching": 1})
    );
    assert_eq!(
        record["host_list"][0],
        json!({"host": "a", "fails": "mem > 5000", "values": {"status": "ok", "health": "ok", "mem": 1000}})
    );
}

#[test]
fn the_smallest_change_mends_a_slip_an_alternative_or_the_host() {
    let sandbox = Sandbox::with_hosts(FARM);
    let change = |text| sandbox.json(&["shmtool", "explain", text])[0]["smallest_change"]["changes"][0].clone();
    assert_eq!(change("health == OK")["to"], "health == ok");
    assert_eq!(change("mem > 7000 || ncpus > 64")["to"], "mem >= 6000");
    assert_eq!(change("hname == d")["term"], "status != unavail");
}

#[test]
fn resources_are_counted() {
    let resources = Sandbox::with_hosts(FARM).json(&["shmtool", "resources"]);
    let row = |name: &str| {
        resources
            .iter()
            .find(|record| record["resource"] == name)
            .map(|record| json!([record["kind"], record["hosts"]]))
    };
    assert_eq!(
        ["gpu", "health", "swp"].map(row),
        [json!(["boolean", 3]), json!(["string", 3]), json!(["number", 0])].map(Some)
    );
}

#[test]
fn sql_reads_a_snapshot_and_writes_nothing() {
    let sandbox = Sandbox::with_hosts(FARM);
    let query = "SELECT count(*) AS n, sum(mem) / 16 AS share FROM hosts JOIN host_resources USING (host) WHERE gpu AND resource = 'gpu'";
    assert_eq!(sandbox.json(&["shmtool", "sql", query]), [json!({"n": 3, "share": 437.5})]);
    for refused in ["DELETE FROM hosts", "ATTACH 'file.db' AS other", "VACUUM INTO 'file.db'"] {
        sandbox.run(&["shmtool", "sql", refused]).failed_with("give one SELECT");
    }
    sandbox.run(&["shmtool", "sql", "SELECT nope FROM hosts"]).failed_with("no such column");
    assert!(!sandbox.folder.path().join("file.db").exists());
}

#[test]
fn escape_codes_in_values_do_not_reach_the_terminal() {
    let sandbox = Sandbox::with_hosts("host,note\na,\u{1b}[2Jgone\n");
    for words in [&["shmtool", "hosts"][..], &["shmtool", "host", "a"], &["shmtool", "sql", "SELECT note FROM hosts"]] {
        let printed = sandbox.run(words).succeeded().out;
        assert!(printed.contains("\\u{1b}[2Jgone") && !printed.contains('\u{1b}'), "{printed}");
    }
}
