//! `sched match`

use std::{io::Read, process::Stdio};

use serde_json::{Value, json};

use crate::support::*;

const FARM: &str =
    "host,type,ncpus,r15s,pg,mem,resources\nd,X,8,4,0,100,gpu\nc,X,1,1,0,,\nB,Y,1,0,5,300,gpu\na,X,1,0,5,300,\n";

fn answers(sandbox: &Sandbox, requests: &str, options: &[&str]) -> Ran {
    sandbox.write("requests", requests);
    sandbox.run(&[&["sched", "match", "requests", "--json"], options].concat())
}

#[test]
fn each_line_gets_its_count_and_best_hosts_and_a_bad_one_harms_no_other() {
    let requests =
        "\u{feff}mem > 0 order[mem]\r\n\n# a comment\ngpuu\nr15s < 1\norder[-mem]\n1*{gpu} + 2*{!gpu}\ntype == local\n";
    let ran = answers(&Sandbox::with_hosts(FARM), requests, &["--top", "3"]);
    let expected = [
        json!({"line": 1, "count": 3, "hosts": ["a", "B", "d"]}),
        json!({"line": 4, "error": "column 1: no resource is called `gpuu`; did you mean `gpu`?"}),
        json!({"line": 5, "count": 3, "hosts": ["a", "B", "d"]}),
        json!({"line": 6, "count": 4, "hosts": ["d", "a", "B"]}),
        json!({"line": 7, "part": 1, "count": 2, "hosts": ["B", "d"]}),
        json!({"line": 7, "part": 2, "count": 2, "hosts": ["a", "c"]}),
        json!({"line": 8, "error": "`local` stands for the submitting host's value: name that host with --from"}),
    ];
    assert_eq!((ran.records(), ran.code), (expected.to_vec(), Some(1)));
}

#[test]
fn a_submitting_host_brings_the_default_type() {
    let sandbox = Sandbox::with_hosts(FARM);
    let records = answers(&sandbox, "mem > 0\nmem > 0 && type == any\ngpu\ntype != local\n", &["--from", "b"])
        .succeeded()
        .records();
    assert_eq!(records.iter().map(|record| record["count"].clone()).collect::<Value>(), json!([1, 3, 2, 3]));
    answers(&sandbox, "gpu\n", &["--from", "nobody"]).failed_with("no host called `nobody`");
    assert_eq!(answers(&sandbox, "gpu\n", &["--top", "many"]).code, Some(2));
}

fn large_farm(hosts: usize) -> Sandbox {
    let rows: String = (0..hosts).map(|host| format!("h{host:05},{},{host}\n", host.max(1))).collect();
    Sandbox::with_hosts(&format!("host,mem,tmp\n{rows}"))
}

#[test]
fn the_cutoff_drops_keys_only_after_one_that_is_nearly_all_different() {
    let sandbox = large_farm(50);
    let best = |options: &[&str]| {
        let records = answers(&sandbox, "order[-mem:tmp]\norder[ncpus:tmp]\n", options).succeeded().records();
        records.iter().map(|record| record["hosts"][0].clone()).collect::<Value>()
    };
    assert_eq!([best(&[]), best(&["--order-cutoff"])], [json!(["h00001", "h00049"]), json!(["h00000", "h00049"])]);
}

#[test]
fn five_thousand_excluded_hosts_are_ordinary() {
    let exclusions: Vec<_> = (0..5000).map(|host| format!("hname != 'H{host:05}'")).collect();
    let records = answers(&large_farm(5002), &exclusions.join(" && "), &["--top", "all"]).succeeded().records();
    assert_eq!(records, [json!({"line": 1, "count": 2, "hosts": ["h05000", "h05001"]})]);
}

#[test]
fn threads_and_repeats_change_no_answer_and_stats_name_the_shared_pattern() {
    let sandbox = large_farm(300);
    let request = |bound| {
        if bound % 2 == 0 {
            format!("tmp > 9 && mem > {bound} && ncpus == 1\n")
        } else {
            format!("mem < {bound} && ncpus == 1 && tmp > 9\n")
        }
    };
    let requests: String = (0..3000).map(request).collect();
    let threaded = answers(&sandbox, &requests, &["--threads", "3", "--repeat", "3", "--stats"]).succeeded();
    assert_eq!(threaded.out, answers(&sandbox, &requests, &["--threads", "1"]).out);
    let stats: Value = serde_json::from_str(&threaded.err).unwrap();
    assert_eq!(stats["patterns"], json!([{"pattern": "tmp > 9 && ncpus == 1", "hosts": 290, "uses": 3000}]));
    assert_eq!((&stats["threads"], stats["phases_ms"].as_object().unwrap().len()), (&json!(3), 6));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let sandbox = large_farm(3000);
    sandbox.write("requests", "mem > 0\n".repeat(100));
    for words in
        [&["sched", "match", "requests", "--top", "all"][..], &["shmtool", "export"], &["shmtool", "hosts", "--json"]]
    {
        let mut command = sandbox.command(program(words[0]));
        let mut child = command.args(&words[1..]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let ended = child.wait_with_output().unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{words:?}: {ended:?}");
    }
}
