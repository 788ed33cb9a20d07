//! The agent on any host but the master: it reports over the network, and relays commands' questions.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use cli::{Cluster, Socket};
use crossbeam::channel::Sender;
use formats::config::{AgentSettings, Site};
use model::HostName;
use parking_lot::Mutex;
use rpc::{Assignment, ClientIdentity, Encoded, Link, LocalAgent, Report, SnapshotSource, Target, frames};
use tokio::{
    io::AsyncWriteExt,
    net::UnixListener,
    sync::{Semaphore, watch},
};
use tokio_stream::{StreamExt, wrappers::WatchStream};

use crate::{
    executor::{self, Executor, Route},
    role::Role,
};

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
    sockets: [Socket; 2],
    executor: Executor,
}

struct Relay(Arc<Link>);

impl SnapshotSource for Relay {
    async fn snapshot(&self) -> Result<Encoded, rpc::Error> {
        self.0.snapshot().await
    }
}

impl LocalAgent for Relay {
    async fn reconfigure(&self, _: u32, _: rpc::Reread) -> Result<(), rpc::Error> {
        Err(rpc::Error("this host is not the master: reconfigure there".into()))
    }
}

fn identity(file: &std::path::Path, host: &HostName, master: &HostName) -> Result<ClientIdentity> {
    ensure!(
        file.exists(),
        "host `{host}` has no certificate: run `loadstone enroll {host}` on the master, `{master}`, and copy the file here as {}",
        file.display()
    );
    Ok(ClientIdentity::read(file)?)
}

/// Joins each caller to the scheduler, under the name that the kernel gives for it.
async fn carry_commands(listener: UnixListener, link: Arc<Link>, open_files: usize) {
    // The other streams and files are for the agent itself, and its jobs.
    let most = (rpc::MOST_STREAMS as usize - 8).min(open_files / 2);
    let seats = Arc::new(Semaphore::new(most));
    loop {
        let ((mut stream, uid), link) = (rpc::accept(&listener).await, link.clone());
        let Ok(seat) = seats.clone().try_acquire_owned() else {
            let refusal = frames::refusal(&format!("this host has {most} commands running, which is the most"));
            stream.write_all(&refusal).await.ok();
            continue;
        };
        tokio::spawn(async move {
            let name = move || if uid == 0 { "root".into() } else { cli::user_name(uid) };
            let user = tokio::task::spawn_blocking(name).await.ok()?;
            link.tunnel(Some(&user), stream).await.ok().map(|()| drop(seat))
        });
    }
}

impl Member {
    pub fn start(cluster: Cluster, host: HostName, interval: Duration, assign: Sender<Assignment>) -> Result<Self> {
        let setup = Setup::of(cluster.site.unwrap_or_default())?;
        let file = |host: &HostName| ClientIdentity::path(&setup.site.tls_folder(), host);
        let host = if file(&host).exists() || !file(&host.short()).exists() { host } else { host.short() };
        let file = file(&host);
        identity(&file, &host, &setup.master)?;

        let (setup, relay, (reports, latest)) =
            (Arc::new(Mutex::new(setup)), Arc::new(Relay(Arc::default())), watch::channel(None));
        let envdir = setup.lock().site.envdir.clone();
        let job_setup = executor::Setup::new(cluster.names.clone(), envdir, host.clone())?;
        let executor = Executor::start(job_setup, Route::Linked(relay.0.clone()))?;
        let target = {
            let (setup, patience) = (
                setup.clone(),
                (table::MISSED_REPORTS * interval).clamp(Duration::from_secs(3), Duration::from_secs(30)),
            );
            // The file is read at each attempt, so that enrolling the host again needs no restart.
            move || {
                let Setup { settings, master, .. } = setup.lock().clone();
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
        let (link, open_files) = (relay.0.clone(), cli::raise_file_limit()?);
        let sockets = [
            Socket::open(&cluster.names, cli::RELAY_SOCKET, handle.clone(), move |listener| {
                rpc::serve_local(listener, relay.clone())
            })?,
            Socket::open(&cluster.names, cli::TUNNEL_SOCKET, handle, move |listener| {
                carry_commands(listener, link.clone(), open_files)
            })?,
        ];
        Ok(Member { setup, reports, sockets, executor })
    }
}

impl Role for Member {
    fn settings(&self) -> AgentSettings {
        self.setup.lock().settings.clone()
    }

    fn publish(&mut self, report: Report) -> Result<()> {
        self.reports.send_replace(Some(report));
        self.sockets.iter_mut().for_each(Socket::restore);
        self.executor.sampled();
        Ok(())
    }

    fn reconfigure(&mut self) -> Result<()> {
        let envdir = self.setup.lock().site.envdir.clone();
        *self.setup.lock() = Setup::of(Site::read(&envdir)?)?;
        Ok(())
    }
}
