//! One story of partitions, deaths and deletions, told on network namespaces and on loopback.

use std::{process::Command, sync::Arc, time::Instant};

use nix::sys::signal::Signal;

use crate::{relay::Relay, site::*, support::*};

const HOSTS: [&str; 4] = ["m", "h1", "h2", "h3"];

trait Network {
    /// The agent's program, as it is to be run on a host.
    fn agent(&self, site: &Site, host: &str) -> Command;
    /// Cuts `h1` off, or lets it back.
    fn partition(&self, is_cut: bool);
}

/// A namespace for each host, joined by a bridge in the master's.
struct Namespaces(String);

impl Namespaces {
    fn ip(&self, words: &str) -> Ran {
        Ran::of(Command::new("ip").args(words.replace('@', &self.0).split(' ')))
    }

    fn new(site: &Site) -> Self {
        let network = Namespaces(format!("{}-", site.cluster));
        let mut steps = ["netns add @m", "-n @m link add lan up type bridge", "-n @m addr add 10.0.0.1/24 dev lan"]
            .map(String::from)
            .to_vec();
        for (host, number) in HOSTS[1..].iter().zip(2..) {
            steps.extend([
                format!("netns add @{host}"),
                format!("-n @m link add {host} up master lan type veth peer name wire netns @{host}"),
            ]);
            steps.extend([
                format!("-n @{host} addr add 10.0.0.{number}/24 dev wire"),
                format!("-n @{host} link set wire up"),
            ]);
        }
        for step in steps {
            network.ip(&step).succeeded();
        }
        network
    }
}

impl Network for Namespaces {
    fn agent(&self, site: &Site, host: &str) -> Command {
        let mut command = site.command("ip");
        command.args(["netns", "exec", &format!("{}{host}", self.0)]).arg(program("lim-agent"));
        command
    }

    fn partition(&self, is_cut: bool) {
        self.ip(if is_cut { "-n @m link set h1 nomaster" } else { "-n @m link set h1 master lan" }).succeeded();
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        HOSTS.iter().for_each(|host| _ = self.ip(&format!("netns delete @{host}")));
    }
}

/// `h1` goes through a relay, which holds its bytes back during a partition.
impl Network for Arc<Relay> {
    fn agent(&self, site: &Site, host: &str) -> Command {
        let mut command = site.command(program("lim-agent"));
        command.envs((host == "h1").then(|| ("LSF_ENVDIR", site.folder.path().join("relayed"))));
        command
    }

    fn partition(&self, is_cut: bool) {
        self.hold(is_cut);
    }
}

fn site_on(address: &str) -> Site {
    let site = Site::new(
        &format!("LOADSTONE_MASTER_ADDRESS={address}\nLOADSTONE_LISTEN_ADDRESS={address}"),
        "Begin Host\nHOSTNAME\nh[1-2]\nEnd Host\n",
    );
    site.enroll("h[1-3]");
    site
}

fn tell_the_story(site: &Site, network: &impl Network) {
    let start = |host| site.start_with(host, network.agent(site, host));
    let all_are_ok = || site.await_matching("status == ok", "h1 h2 h3 m");
    let age = |host| site.record(host).and_then(|record| record["age_seconds"].as_f64()).unwrap();
    let [first, _second, _third] = ["h1", "h2", "h3"].map(start);
    site.await_log("h2", "no link to the master");
    let mut master = start("m");
    all_are_ok();
    assert_eq!(site.run_on("h2", &["loadstone", "lshosts", "-noheader"]).succeeded().out.lines().count(), 4);

    network.partition(true);
    site.await_status("h1", "unavail");
    site.await_matching("mem > 0", "h2 h3 m");
    // What it sent meanwhile arrives late, and must not pass for news.
    first.signal(Signal::SIGSTOP);
    let stopped = Instant::now();
    eventually("the backlog is old", || (stopped.elapsed().as_secs() >= 1).then_some(()));
    network.partition(false);
    while stopped.elapsed().as_secs() < 2 {
        let silence = stopped.elapsed().as_secs_f64();
        assert!(age("h1") > silence - 0.3);
    }
    first.signal(Signal::SIGCONT);
    all_are_ok();

    master.0.kill().unwrap();
    site.await_matching("status == unavail", "h1 h2 h3 m");
    site.run_on("h2", &["shmtool", "explain", "mem > 0"]).failed_with("cannot reach the master");
    let _master = start("m");
    all_are_ok();

    site.write("conf/lsf.cluster.farm", "Begin Host\nHOSTNAME RESOURCES\nh[2-3] (fs)\nEnd Host\n");
    site.run(&["loadstone", "lsadmin", "reconfig"]).succeeded();
    site.await_matching("fs && mem > 0", "h2 h3");
    site.files().into_iter().for_each(|path| drop(std::fs::remove_file(path)));
    eventually("tables and sockets are back", || {
        Some(site.run_on("h3", &["shmtool", "hosts", "-R", "fs", "--json"])).filter(|ran| ran.records().len() == 2)
    });
    first.signal(Signal::SIGSTOP);
    site.await_status("h1", "unavail");
}

#[test]
fn the_cluster_rides_out_every_outage_on_loopback() {
    let site = site_on("127.0.0.1");
    tell_the_story(&site, &Relay::new(&site));
}

#[test]
#[ignore = "needs root, and network namespaces"]
fn the_cluster_rides_out_every_outage_in_network_namespaces() {
    let site = site_on("10.0.0.1");
    tell_the_story(&site, &Namespaces::new(&site));
}
