//! The agent on any host but the master: it reports over the network, and relays commands' questions.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use cli::Cluster;
use crossbeam::channel::Sender;
use formats::config::{AgentSettings, Site};
use model::HostName;
use rpc::{Assignment, ClientIdentity, Encoded, Link, LocalAgent, Report, SnapshotSource, Target};
use tokio::sync::watch;
use tokio_stream::{StreamExt, wrappers::WatchStream};

use crate::{run::Role, socket::Socket};

/// The configuration as this host needs it.
#[derive(Clone)]
struct Setup {
    site: Site,
    settings: AgentSettings,
    master: HostName,
}

impl Setup {
    fn of(site: Site) -> Result<Self> {
        let master = site.master()?.context("the configuration names no master any more: restart the agent")?;
        Ok(Setup { settings: AgentSettings::of(&site)?, site, master })
    }
}

pub struct Member {
    setup: Arc<Mutex<Setup>>,
    reports: watch::Sender<Option<Report>>,
    socket: Socket<Relay>,
}

struct Relay(Link);

impl SnapshotSource for Relay {
    async fn snapshot(&self) -> Result<Encoded, rpc::Error> {
        self.0.snapshot().await
    }
}

impl LocalAgent for Relay {
    async fn reconfigure(&self, _: u32) -> Result<(), rpc::Error> {
        Err(rpc::Error("this host is not the master: reconfigure there".into()))
    }
}

fn current(setup: &Mutex<Setup>) -> std::sync::MutexGuard<'_, Setup> {
    setup.lock().unwrap_or_else(PoisonError::into_inner)
}

fn identity(file: &std::path::Path, host: &HostName, master: &HostName) -> Result<ClientIdentity> {
    ensure!(
        file.exists(),
        "host `{host}` has no certificate: run `loadstone enroll {host}` on the master, `{master}`, and copy the file here as {}",
        file.display()
    );
    Ok(ClientIdentity::read(file)?)
}

impl Member {
    pub fn start(cluster: Cluster, host: HostName, interval: Duration, assign: Sender<Assignment>) -> Result<Self> {
        let setup = Setup::of(cluster.site.unwrap_or_default())?;
        let file = |host: &HostName| ClientIdentity::path(&setup.site.tls_folder(), host);
        let host = if file(&host).exists() || !file(&host.short()).exists() { host } else { host.short() };
        let file = file(&host);
        identity(&file, &host, &setup.master)?;

        let (setup, relay, (reports, latest)) =
            (Arc::new(Mutex::new(setup)), Arc::new(Relay(Link::default())), watch::channel(None));
        let target = {
            let (setup, patience) = (
                setup.clone(),
                (table::MISSED_REPORTS * interval).clamp(Duration::from_secs(3), Duration::from_secs(30)),
            );
            // The file is read at each attempt, so that enrolling the host again needs no restart.
            move || {
                let Setup { settings, master, .. } = current(&setup).clone();
                let identity = identity(&file, &host, &master).map_err(|error| rpc::Error(error.to_string()))?;
                let master = settings.master_address.unwrap_or_else(|| master.to_string());
                Ok(Target { identity, master, port: settings.port, host: host.clone(), patience })
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, linked) = (runtime.handle().clone(), relay.clone());
        std::thread::spawn(move || {
            let reports = || WatchStream::new(latest.clone()).filter_map(|report| report);
            runtime.block_on(linked.0.attend(target, reports, |assignment| _ = assign.send(assignment)))
        });
        let socket = Socket::open(&cluster.names, cli::RELAY_SOCKET, relay, handle)?;
        Ok(Member { setup, reports, socket })
    }
}

impl Role for Member {
    fn settings(&self) -> AgentSettings {
        current(&self.setup).settings.clone()
    }

    fn publish(&mut self, report: Report) -> Result<()> {
        self.reports.send_replace(Some(report));
        self.socket.restore();
        Ok(())
    }

    fn reconfigure(&mut self) -> Result<()> {
        let envdir = current(&self.setup).site.envdir.clone();
        *current(&self.setup) = Setup::of(Site::read(&envdir)?)?;
        Ok(())
    }
}
