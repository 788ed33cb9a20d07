//! `lim-agent run` on this machine.

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn an_agent_publishes_every_load_index_within_its_cpu_affinity() {
    let sandbox = Sandbox::new();
    let allowed = nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(0)).unwrap();
    let cpu = (0..).find(|&cpu| allowed.is_set(cpu).unwrap()).unwrap().to_string();
    let mut pinned = sandbox.command("taskset");
    let _agent = Daemon(
        pinned
            .args(["-c", &cpu])
            .arg(program("lim-agent"))
            .args(["run", "--host", "Here"])
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap(),
    );
    let host = sandbox.await_status("HERE", "ok");
    for name in "r15s r1m r15m ut pg io ls it tmp swp mem maxmem maxswp maxtmp ndisks cpuf".split(' ') {
        assert!(host["values"][name].as_f64().is_some_and(|value| value >= 0.0), "{name} in {host}");
    }
    assert_eq!(sandbox.matching("linux && ncpus == 1 && slots == 1 && mem > 0 && mem <= maxmem && ut <= 1"), "Here");
}

#[test]
fn agents_that_start_together_share_tables_that_grow_and_then_leave() {
    let sandbox = Sandbox::new();
    let mut agents: Vec<_> = (0..70).map(|index| sandbox.agent(&format!("h{index:02}"))).collect();
    eventually("all have joined", || {
        (sandbox.run(&["shmtool", "hosts", "--json"]).records().len() == 70).then_some(())
    });
    let segments = sandbox.json(&["shmtool", "segments"]);
    assert_eq!((segments.len(), segments[0]["writers"].as_array().unwrap().len()), (3, 70));
    sandbox.run(&["shmtool", "check"]).succeeded();
    agents.drain(1..).for_each(Daemon::stop);
    assert_eq!(sandbox.matching("status == any"), "h00");

    sandbox.run(&["shmtool", "remove"]).failed_with("is live");
    sandbox.import("host\nh1\n").failed_with("is live");
    agents.remove(0).stop();
    sandbox.run(&["shmtool", "remove"]).succeeded();
    assert_eq!(sandbox.files(), [] as [&std::path::Path; 0]);
}

#[test]
fn a_silent_host_is_unavail_with_its_age_until_its_next_report() {
    let sandbox = Sandbox::new();
    let agent = sandbox.agent("h1");
    sandbox.await_status("h1", "ok");
    agent.signal(Signal::SIGSTOP);
    let host = sandbox.await_status("h1", "unavail");
    assert!(host["age_seconds"].as_f64().unwrap() >= 0.6 && host["values"]["mem"].is_null(), "{host}");
    assert_eq!([sandbox.matching("linux"), sandbox.matching("status != ok")], ["", "h1"]);
    agent.signal(Signal::SIGCONT);
    sandbox.await_status("h1", "ok");
}

#[test]
fn a_row_has_one_living_writer_and_passes_on_at_its_death() {
    let sandbox = Sandbox::new();
    let (first, _other) = (sandbox.agent("h1"), sandbox.agent("h2"));
    sandbox.await_status("h1", "ok");
    sandbox
        .run(&["lim-agent", "run", "--host", "H1"])
        .failed_with(&format!("already reported by process {}", first.0.id()));
    drop(first);
    sandbox.await_status("h1", "unavail");
    let _second = sandbox.agent("h1");
    sandbox.await_status("h1", "ok");
}

#[test]
fn agents_put_back_segments_that_were_deleted() {
    let sandbox = Sandbox::new();
    let _agents = ["h1", "h2"].map(|host| (sandbox.agent(host), sandbox.await_status(host, "ok")));
    for doomed in [sandbox.files(), Vec::new()] {
        let doomed = if doomed.is_empty() { vec![sandbox.segment("load")] } else { doomed };
        doomed.into_iter().for_each(|path| drop(std::fs::remove_file(path)));
        eventually("both report into new segments", || {
            let hosts = sandbox.run(&["shmtool", "hosts", "--json"]).records();
            (hosts.iter().filter(|host| host["status"] == "ok").count() == 2 && sandbox.files().len() == 5)
                .then_some(())
        });
    }
}

#[test]
fn an_agent_does_not_overwrite_an_import() {
    Sandbox::with_hosts("host\nh1\n").run(&["lim-agent", "run"]).failed_with("holds an import");
}
