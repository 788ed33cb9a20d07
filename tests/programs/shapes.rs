//! `shape[...]`, through `plan`, `simulate` and the live scheduler.

use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use crate::{batch::*, site::SHARED, support::*};

/// A 4x4 network of hosts `hXY` with two slots each, an I/O node at 3,3, and h11 busy.
fn farm(more: &str) -> Sandbox {
    let host = |(x, y)| {
        format!(
            "h{x}{y},2,{},{x},{y},{}\n",
            if (x, y) == (1, 1) { 1 } else { 2 },
            if (x, y) == (3, 3) { "ionode" } else { "" }
        )
    };
    Sandbox::with_hosts(&format!(
        "host,ncpus,slots,coord_x,coord_y,resources\n{}{more}",
        iproduct!(0..4, 0..4).map(host).join("")
    ))
}

fn plan(sandbox: &Sandbox, topology: &str, jobs: &[&str]) -> Ran {
    sandbox.write("jobs", jobs.iter().map(|job| format!("{job} true\n")).join(""));
    sandbox.run(&["sched", "plan", "jobs", "--json", "--topology", topology])
}

#[test]
fn a_shape_is_placed_and_described_or_refused_with_what_would_do() {
    let sandbox = farm("");
    let one = |topology, job| plan(&sandbox, topology, &[job]).records().remove(0);
    let boxed = one("mesh:4x4", "-n 8 -R shape[convex:io=1]");
    assert_eq!(boxed["hosts"], json!({"h22": 2, "h32": 2, "h23": 2, "h33": 2}));
    assert_eq!(
        boxed["shape"],
        json!({"form": "box 2x2 at 2,2", "mean_hops": 4.0 / 3.0, "io_hops": 2, "extra_hosts": []})
    );
    assert_eq!(
        one("mesh:4x4", "-n 5 -R 'span[ptile=1] shape[convex:slack=20]'")["shape"]["extra_hosts"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(one("torus:4x4", "-n 30 -R shape[contiguous]")["shape"]["form"], "run of 15 from 2,1");
    assert_eq!(one("mesh:4x4", "-n 24 -R shape[convex:relax=0]")["shape"]["form"], "scattered");
    let reasons = |record: Value| record["pending"].to_string();
    assert!(reasons(one("mesh:4x4", "-n 24 -R shape[convex]")).contains("do not make up the job's shape"));
    for (job, cause) in [
        ("-n 10 -R shape[convex]", "has 5 hosts: the nearest have 4 and 8, and slack=60 would do"),
        ("-n 34 -R shape[contiguous]", "it needs 17 hosts, and torus:4x4 has 16"),
        ("-n 4 -R shape[convex:io=h00,h21]", "holds its 2 I/O node(s): one of 8 does, and slack=300 would do"),
        ("-n 4 -R shape[contiguous:io=h10,h23]", "one of 4 does, and slack=100 would do"),
        ("-n 4 -R shape[convex:io=2]", "it needs 2 I/O node(s), and torus:4x4 has 1"),
        ("-R shape[convex:io=nowhere]", "`nowhere` is no host"),
        ("-R 'shape[convex] span[block=1]'", "only span"),
    ] {
        assert!(one("torus:4x4", job)["error"].as_str().unwrap().contains(cause), "{job}");
    }
    assert_eq!(
        one("torus:4x4", "-n 4 -R shape[contiguous:io=h10,h23:slack=100]")["shape"]["form"],
        "run of 4 from 2,3"
    );
    // The hosts that are missing from a larger network may yet bring an I/O node.
    assert!(reasons(one("mesh:5x4", "-n 4 -R shape[convex:io=2]")).contains("2 I/O node(s), and mesh:5x4 has 1"));
    assert!(sandbox.run(&["sched", "plan", "jobs"]).out.contains("needs a topology"));
}

#[test]
fn a_shape_takes_hosts_of_different_sizes_and_one_alternative_may_be_impossible() {
    let sandbox = Sandbox::with_hosts("host,ncpus,coord_x\na,2,0\nb,2,1\nc,2,2\nd,8,3\n");
    let hosts = |topology, job| plan(&sandbox, topology, &[job]).records().remove(0)["hosts"].take();
    assert_eq!(hosts("line:4", "-n 10 -R shape[contiguous]"), json!({"c": 2, "d": 8}));
    assert_eq!(hosts("line:4", "-n 12 -R shape[convex]"), json!({"b": 2, "c": 2, "d": 8}));
    let advice = plan(&sandbox, "line:4", &["-n 4 -R shape[convex:io=a,d]"]).records().remove(0)["error"].take();
    assert!(advice.as_str().unwrap().contains("one of 4 does, and it takes slack=100 or more"), "{advice}");
    assert_eq!(hosts("line:4", "-n 4 -R shape[convex:io=a,d:slack=100]"), json!({"a": 2, "b": 2}));
    assert!(hosts("line:4", "-n 4 -R shape[convex:io=a,d:relax=0]").is_object());
    let either = "-n 3 -R '{span[ptile=1] shape[convex]} || {span[ptile=1] shape[contiguous]}'";
    assert_eq!(hosts("ring:4", either).as_object().unwrap().len(), 3);
}

#[test]
fn wrong_coordinates_are_named_and_harm_no_job_without_a_shape() {
    let ran = plan(
        &farm("lost,2,2,,0,\nfar,2,2,4,0,\ntwin,2,2,0,0,\n"),
        "mesh:4x4",
        &["-n 2 -m 'lost far twin' -R span[ptile=1]", "-m h00 -R shape[convex]"],
    );
    for fault in [
        "no coord_x are in no shape on mesh:4x4: lost",
        "from 0 to 3 are in no shape on mesh:4x4: far",
        "as another are in no shape on mesh:4x4: h00 twin",
    ] {
        assert!(ran.err.contains(fault), "{}", ran.err);
    }
    assert!(ran.records()[0]["hosts"].is_object() && ran.records()[1]["can_never_run"] == true);
}

#[test]
fn a_replay_shows_what_shapes_cost_and_a_large_box_does_not_starve() {
    let sandbox = Sandbox::new();
    let job = |submitted: u32, hosts: u32| {
        format!("1 {submitted} -1 600 {hosts} -1 -1 {hosts} 600 -1 1 1 1 -1 -1 -1 -1 -1\n")
    };
    sandbox.write(
        "log",
        [job(0, 3), job(1, 16)].into_iter().chain((0..40).map(|minute| job(2 + 200 * minute, 3))).join(""),
    );
    let options = "sched simulate log --processors 16 --topology torus:4x4 --shape none --shape convex:slack=34 --policy first-fit,backfill --plot map.svg";
    let runs = sandbox.json(&options.split(' ').collect_vec());
    let [_, starved, scattered, convex] = &runs[..] else { panic!("{runs:?}") };
    assert!(starved["max_wait"].as_u64() > Some(7000) && convex["max_wait"].as_u64() < Some(1300), "{runs:?}");
    assert!(
        convex["shared_links"] == 0.0
            && convex["hosts_lost_to_slack"].as_f64() > Some(1.0)
            && scattered["hosts_lost_to_slack"] == 0.0
    );
}

#[test]
fn a_queues_shape_holds_its_hosts_on_a_live_cluster_through_a_restart() {
    let hosts = "Begin Host\nHOST_NAME MXJ\ndefault 2\nEnd Host\nBegin Topology\nTOPOLOGY = line:2\nEnd Topology\n";
    let queues =
        "Begin Queue\nQUEUE_NAME = q\nRES_REQ = shape[contiguous:io=h1:slack=100] select[type == any]\nEnd Queue\n";
    let farm = Farm::configured("", &[("lsb.hosts", hosts), ("lsb.queues", queues)]);
    farm.write("conf/lsf.shared", SHARED.replace("End Resource", "coord_x Numeric () N (x)\nEnd Resource"));
    farm.write("conf/lsf.cluster.farm", "Begin Host\nHOSTNAME RESOURCES\nm (coord_x=0)\nh1 (coord_x=1)\nEnd Host\n");
    let mut farm = farm.started();
    farm.enroll("h1");
    let _agent = farm.start("h1");
    farm.await_host("h1", "ok");
    let job = farm.submit(&format!("-R shape[convex] -n 3 '{UNTIL_GO}'"));
    farm.await_fields("stat exec_host", &job, "RUN m:m:h1");
    assert!(farm.out(&format!("bjobs -l {job}")).contains("SHAPE:\n box 2 at 0, 1.00 mean hops"));
    let next = farm.submit("true");
    farm.start_scheduler();
    farm.await_host("h1", "closed_Excl");
    farm.write("go", "");
    farm.await_fields("stat exec_host", &next, "DONE h1");
}
