//! A configured cluster on loopback, whose master is the host `m`.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, process::Command};

use itertools::Itertools;

use crate::support::*;

pub const SHARED: &str = "\
Begin Cluster
ClusterName   # Keyword
farm
End Cluster
Begin HostType
TYPENAME
LINUX64
End HostType
begin hostmodel
MODELNAME  CPUFACTOR  ARCHITECTURE
Fast       4.0        (x86_64 other)
end hostmodel
Begin Resource
RESOURCENAME TYPE    INTERVAL INCREASING DESCRIPTION  # Keywords
  bigmem     Boolean ()       ()         (Has memory (a lot))
  fs\tBoolean ()       ()         (File \\
                                          server)
  rack       String  ()       ()         (Rack)
  seats      Numeric ()       N          (Seats)
  healthy    String  60       ()         (Health)
  scratch    Numeric 15       N          (Scratch space)
  lic        Numeric 15       N          (Licences)
End Resource
";

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Site {
    pub sandbox: Sandbox,
    pub port: u16,
}

impl std::ops::Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Site {
    /// `settings` go in lsf.conf, and `cluster` is the cluster's file.
    pub fn new(settings: &str, cluster: &str) -> Self {
        let site = Site { sandbox: Sandbox::new(), port: free_port() };
        let addresses = "LOADSTONE_MASTER_ADDRESS=127.0.0.1\nLOADSTONE_LISTEN_ADDRESS=127.0.0.1";
        site.write(
            "conf/lsf.conf",
            format!(
                "LSF_MASTER_LIST=\"m\"\nLSF_LIM_PORT={}\nLSF_SERVERDIR=elims\n{addresses}\n{settings}\n",
                site.port
            ),
        );
        site.write("conf/lsf.shared", SHARED);
        site.write("conf/elims/README", "");
        site.write("conf/lsf.cluster.farm", cluster);
        site
    }

    pub fn enroll(&self, hosts: &str) {
        self.run(&["loadstone", "enroll", hosts]).succeeded();
    }

    /// A shell script among the ELIMs. `$HOST` is its agent's host.
    pub fn elim(&self, name: &str, script: &str) {
        // Installed by another process: a file that this one had open could be busy in another test's fork.
        self.write("draft", format!("#!/bin/sh\n{script}\n"));
        Ran::of(self.command("install").args(["-m", "755", "draft", &format!("conf/elims/{name}")])).succeeded();
    }

    /// Makes `command` a program on `host`. Any host but the master has a /dev/shm of its own, in effect.
    pub fn on(&self, host: &str, mut command: Command) -> Command {
        command
            .env("HOST", host)
            .envs((host != "m").then(|| ("LOADSTONE_CLUSTER", format!("{}.{host}", self.cluster))));
        command
    }

    pub fn run_on(&self, host: &str, words: &[&str]) -> Ran {
        Ran::of(self.on(host, self.command(program(words[0]))).args(&words[1..]))
    }

    /// Starts an agent, as the last words of `command`.
    pub fn start_with(&self, host: &str, command: Command) -> Daemon {
        let log =
            fs::File::options().create(true).append(true).open(self.folder.path().join(format!("{host}.log"))).unwrap();
        Daemon(self.on(host, command).args(["run", "--host", host, "--interval", "0.2"]).stderr(log).spawn().unwrap())
    }

    /// Starts an agent, and waits for its host to appear.
    pub fn start(&self, host: &str) -> Daemon {
        let agent = self.start_with(host, self.command(program("lim-agent")));
        eventually(&format!("{host} reports"), || self.record(host).filter(|record| record["status"] != "unavail"));
        agent
    }

    pub fn await_log(&self, host: &str, text: &str) {
        let log = || fs::read_to_string(self.folder.path().join(format!("{host}.log"))).ok();
        eventually(&format!("{host} logs `{text}`"), || log().filter(|log| log.contains(text)));
    }

    pub fn await_matching(&self, requirement: &str, hosts: &str) {
        eventually(&format!("`{requirement}` gives `{hosts}`"), || {
            let found = self.run(&["shmtool", "hosts", "--json", "-R", requirement]).records();
            (found.iter().filter_map(|record| record["host"].as_str()).sorted().join(" ") == hosts).then_some(())
        });
    }

    pub fn mode(&self, path: &str) -> u32 {
        self.folder.path().join(path).metadata().unwrap().permissions().mode() & 0o777
    }
}
