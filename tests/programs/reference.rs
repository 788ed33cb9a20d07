//! Checks against public material that is kept beside the project, in `../shared`. `.ci/run` runs them if it is there.

use std::path::{Path, PathBuf};

use crate::support::*;

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(name)
}

fn text(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn every_public_requirement_parses_and_its_normal_form_is_stable() {
    let sandbox = Sandbox::new();
    let normalize = |text: &str| sandbox.run(&["shmtool", "normalize", "--", text]).succeeded().out;
    for line in text("lsf/resreqs.txt").lines() {
        let normal = normalize(line);
        assert_eq!(normalize(normal.trim_end()), normal, "from {line}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn every_invalid_requirement_is_refused_with_its_place_and_cause() {
    let causes = [
        "write rusage[...]",
        "missing value",
        "`&` cannot be used",
        "no resource is called `null`",
        "duplicate section",
        "expected a number, a string",
        "needs quotes",
        "needs quotes",
        "conditions belong in select",
        "built-in",
        "built-in",
        "not consumable",
        "not consumable",
        "not consumable",
        "reserved twice",
        "conflict",
        "cannot have `excl`",
        "cannot have `balance`",
        "cannot have `||`",
        "takes no delay",
        "may not decrease",
        "do not nest",
        "expected `+`",
        "expected a whole number",
        "starts inside the select",
        "cannot be chained",
    ];
    let sandbox = Sandbox::with_hosts("host,templateId,location,licA,licB,resources\nh1,t,l,1,1,cs x86_64Linux\n");
    let lines = text("lsf/resreqs-invalid.tsv");
    assert_eq!(lines.lines().count(), causes.len());
    for (line, cause) in lines.lines().zip(causes) {
        let refusal = sandbox.run(&["shmtool", "normalize", "--", line.split('\t').next().unwrap()]).failed_with(cause);
        assert!(refusal.err.contains('^'), "{refusal:#?}");
    }
}

/// volclava_differences.tsv gives our answer wherever it differs, and the words of the manual that decide it.
#[test]
#[ignore = "needs ../shared"]
fn each_difference_from_volclava_follows_from_a_rule() {
    let sandbox = Sandbox::with_hosts(
        "host,status,type,model,health,lic,scratch:dynamic,r15s,mem,swp,slots,ncpus,maxmem,resources\n\
         h1,ok,LINUX64,M01,ok,4,100,0.5,8000,1000,8,8,32000,ba bb\n\
         h2,ok,LINUX64,M02,bad,0,0,2,2000,0,0,8,32000,ba bc\n\
         h3,ok,AARCH64,M01,,(),,0,5000,500,4,8,32000,bc\n\
         h4,ok,LINUX64,M02,OK,0,50,1,16000,4000,6,8,32000,\n\
         h5,unavail,LINUX64,M01,,(),,,,,8,8,32000,ba bb bc\n",
    );
    let manual = include_str!("../../docs/requirements.md").split_whitespace().collect::<Vec<_>>().join(" ");
    let rules: Vec<Vec<_>> =
        include_str!("volclava_differences.tsv").lines().skip(1).map(|line| line.split('\t').collect()).collect();
    let mut unexplained = Vec::new();
    for row in text("lsf/volclava-select.tsv").lines().skip(1) {
        let cells: Vec<_> = row.split('\t').collect();
        let ran = sandbox.run(&["shmtool", "hosts", "--json", "--from", "h1", "-R", cells[0]]);
        let selected = |host: usize| ran.records().iter().any(|record| record["host"] == format!("h{host}"));
        let ours: String = if ran.code == Some(0) {
            (1..=5).map(|host| if selected(host) { '1' } else { '0' }).collect()
        } else {
            "refused".into()
        };
        // One rule covers all of h5: an unavail host matches only a select that names `status`.
        let h5 = if cells[0].contains("status") { cells.get(6) } else { Some(&"0") };
        let theirs = if cells[1] == "accept" {
            cells[2..6].iter().chain(h5).map(|cell| cell.replace('E', "0")).collect()
        } else {
            "refused".to_string()
        };
        let rule = rules.iter().find(|rule| rule[0] == cells[0] && rule[1] == ours && manual.contains(rule[2]));
        if (ours != theirs) != rule.is_some() {
            unexplained.push(format!("{}\t{ours}\ttheirs {theirs}", cells[0]));
        }
    }
    assert!(unexplained.is_empty(), "{}", unexplained.join("\n"));
}

#[test]
#[ignore = "needs ../shared"]
fn the_alibaba_inventory_gives_the_published_pair_counts() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["lim-agent", "import", path("data/alibaba/openb_node_list_all_node.csv").to_str().unwrap()])
        .succeeded();
    for (list, pairs, homeless) in [("default", 9_994_482, &[][..]), ("gpuspec33", 8_031_005, &[1639])] {
        let request = |pod: &str| {
            let cells: Vec<_> = pod.split(',').collect();
            let models: Vec<_> = cells[5].split_terminator('|').map(|model| format!("model == {model}")).collect();
            let models = if models.is_empty() { "1".into() } else { models.join(" || ") };
            format!("cpu_milli >= {} && memory_mib >= {} && gpu >= {} && ({models})\n", cells[1], cells[2], cells[3])
        };
        sandbox.write(
            "requests",
            text(&format!("data/alibaba/openb_pod_list_{list}.csv")).lines().skip(1).map(request).collect::<String>(),
        );
        let counts: Vec<_> = sandbox
            .json(&["sched", "match", "requests"])
            .iter()
            .map(|answer| answer["count"].as_u64().unwrap())
            .collect();
        assert_eq!(counts.iter().sum::<u64>(), pairs);
        assert_eq!((0..counts.len()).filter(|&pod| counts[pod] == 0).collect::<Vec<_>>(), homeless);
    }
}
