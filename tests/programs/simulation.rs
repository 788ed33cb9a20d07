//! `sched simulate`

use serde_json::Value;

use crate::support::*;

/// On 4 processors: 2 for 100 s, then 4, then 2 that would delay those, then 2 that would not.
const LOG: &str = "; MaxProcs: 4
1 0 -1 100 2 -1 -1 2 100 -1 1 1 1 -1 -1 -1 -1 -1
2 1 -1 100 4 -1 -1 4 100 -1 1 1 1 -1 -1 -1 -1 -1
3 2 -1 200 2 -1 -1 2 200 -1 1 1 1 -1 -1 -1 -1 -1
4 3 -1 50 2 -1 -1 -1 20 -1 1 1 1 -1 -1 -1 -1 -1
5 4 -1 -1 2 -1 -1 2 20 -1 1 1 1 -1 -1 -1 -1 -1
6 5 -1 10 9 -1 -1 9 20 -1 1 1 1 -1 -1 -1 -1 -1
";

fn figures(sandbox: &Sandbox, options: &[&str], keys: &[&str]) -> Vec<String> {
    let line = |record: Value| keys.iter().map(|key| record[key].to_string()).collect::<Vec<_>>().join(" ");
    sandbox.json(&[&["sched", "simulate"], options].concat()).into_iter().map(line).collect()
}

#[test]
fn policies_are_compared_and_what_was_skipped_or_repaired_is_said() {
    let sandbox = Sandbox::new();
    let spreadsheet = format!("\u{feff}My log\r\n\r\n{}", LOG.replace(' ', ",").replace('\n', "\r\n"));
    for text in [LOG, &spreadsheet] {
        sandbox.write("log", text);
        let found = figures(
            &sandbox,
            &["log", "--policy", "fifo,first-fit,backfill"],
            &["jobs", "skipped", "mean_wait", "makespan"],
        );
        assert_eq!(found, ["4 2 123.5 400", "4 2 74.5 302", "4 2 74.25 400"]);
    }
    sandbox.write("log", LOG);
    Ran::of(sandbox.command("gzip").arg("log")).succeeded();
    let said = sandbox.run(&["sched", "simulate", "log.gz", "--plot", "plot.svg"]).succeeded().err;
    for remark in [
        "repaired 1 record, first on line 5: ran past",
        "skipped 1 record, first on line 6: no run time",
        "line 7: can never run",
    ] {
        assert!(said.contains(remark), "{said}");
    }
    assert!(std::fs::read_to_string(sandbox.folder.path().join("plot.svg")).unwrap().contains("jobs waiting"));
    let wrong = sandbox.run(&["sched", "simulate", "log.gz", "--policy", "fifo", "--depth", "2"]);
    assert!(wrong.code == Some(2) && wrong.err.contains("--depth is for"), "{wrong:?}");
    assert_eq!(figures(&sandbox, &["log.gz", "--first", "3"], &["jobs", "skipped"]), ["3 0"]);
    sandbox.run(&["sched", "simulate", "log.gz", "--processors", "1"]).failed_with("no job of the log can run");
    sandbox.run(&["sched", "simulate", "plot.svg"]).failed_with("there is no job in it");
}

#[test]
fn an_accounting_file_is_replayed_on_a_sites_own_hosts() {
    let sandbox = Sandbox::with_hosts("host,ncpus,slots,mem,maxmem\nh1,4,0,1,8000\nh2,4,1,1,1000\n");
    let record = |requirement| {
        format!("\"JOB_FINISH\" \"10.1\" 1100 1 0 0 1 1000 0 0 1000 \"u\" \"normal\" \"{requirement}\" \"\"\n")
    };
    sandbox.write("lsb.acct", ["rusage[mem=5000]", "rusage[mem=5000]", "select[gone]"].map(record).concat());
    assert_eq!(figures(&sandbox, &["lsb.acct"], &["jobs", "max_wait"]), ["3 100"]);
    assert_eq!(figures(&sandbox, &["lsb.acct", "--processors", "3"], &["jobs", "max_wait"]), ["3 0"]);
}

#[test]
#[ignore = "reads ../shared"]
fn public_logs_replay_and_easy_gives_its_published_result() {
    let (sandbox, data) = (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data"));
    let replay = |log: &str, options: &[&str]| {
        sandbox.json(&[&["sched", "simulate", &format!("{data}/{log}"), "--depth", "1"], options].concat())
    };
    let kth = replay("swf/KTH-SP2.filtered.swf", &["--policy", "fifo,backfill", "--job-order", "arrival,short-first"]);
    let [fifo, easy, short] = [0, 2, 3].map(|run| kth[run]["mean_bounded_slowdown"].as_f64().unwrap());
    assert!(
        fifo.round() == 6815.0 && (easy / 92.58 - 1.0).abs() < 0.005 && kth[2]["max_response"] == 309_231,
        "{kth:?}"
    );
    assert!(
        easy / short >= 2.0 && kth[3]["max_wait"].as_f64() <= kth[2]["max_wait"].as_f64().map(|wait| 1.3 * wait),
        "{kth:?}"
    );
    for (log, jobs) in [("LLNL-Atlas-2006-2.1-cln", 39_207), ("LCG", 188_041), ("NASA-iPSC-1993-3.1-cln", 18_239)] {
        assert_eq!(replay(&format!("swf/{log}.swf.gz"), &[])[0]["jobs"], jobs);
    }
    assert_eq!(replay("xdmod-lsb.acct", &["--processors", "1024"])[0]["jobs"], 2);
}
