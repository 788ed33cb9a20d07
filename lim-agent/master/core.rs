//! What the threads of the master's agent share, and what it answers its peers.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use formats::config::{Farm, Site};
use jobs::protocol::{ForwardedPeer, Greeting, Request};
use model::{HostName, Snapshot};
use parking_lot::{Mutex, RwLock};
use rpc::{Encoded, Error, LocalAgent, Outbox, Peer, Register, RemoteAgent, Report, Reread, SnapshotSource};
use shm::Namespace;
use table::{Moment, Reader};
use tokio::{io::AsyncWriteExt, net::UnixStream};

use super::{metrics::Metrics, registry::Registry, row::Rules};

pub struct Core {
    pub names: Namespace,
    /// Where the configuration is, if there is any.
    pub envdir: Option<PathBuf>,
    pub registry: Registry,
    pub metrics: Metrics,
    pub register: RwLock<Register>,
    pub reader: Mutex<Option<Reader>>,
    pub reconfiguring: Mutex<()>,
    /// The scheduler's sockets, by which a new one is noticed.
    pub scheduler: tokio::sync::watch::Sender<Vec<shm::FileId>>,
}

/// The agent as its peers and its socket see it.
pub struct Front(pub Arc<Core>);

impl Core {
    pub fn with_snapshot<T>(&self, use_it: impl FnOnce(&Snapshot) -> T) -> Result<T, table::Error> {
        let mut kept = self.reader.lock();
        let reader = kept.take().map_or_else(|| Reader::open(&self.names), Ok)?;
        kept.insert(reader).refresh().map(use_it)
    }

    pub fn reconfigure(&self, part: Reread) -> Result<()> {
        let Some(envdir) = &self.envdir else { return Ok(()) };
        let (_one_at_a_time, old, site) = (self.reconfiguring.lock(), self.registry.rules(), Site::read(envdir)?);
        let new = match part {
            Reread::Everything => {
                let mut new = Farm::read(&site)?;
                // While a scheduler runs, it says when a new MXJ comes into force.
                if new.host_rows.is_none() || self.names.connect(cli::SCHEDULER_SOCKET).is_some() {
                    new.host_rows.clone_from(&old.farm.host_rows);
                }
                new
            }
            Reread::Slots => old.farm.with_slots_of(&site)?,
        };
        let fixed =
            |farm: &Farm| (farm.master.clone(), farm.settings.listen, farm.settings.metrics, farm.tls_folder.clone());
        ensure!(
            fixed(&old.farm) == fixed(&new),
            "the master, a port, an address to listen on or the TLS folder has changed: restart the agent"
        );
        super::warn_about(&new, Some(&old.farm));
        self.registry.reconfigure(Arc::new(Rules::new(new)))?;
        self.turn_away_unwelcome();
        tracing::info!("the new configuration is in force");
        Ok(())
    }

    pub fn turn_away_unwelcome(&self) {
        let enrolled = self.register.read().hosts().cloned().collect();
        self.registry.turn_away(|rules, peer| self.admit(rules, peer), &enrolled);
    }

    fn admit(&self, rules: &Rules, peer: &Peer) -> Result<HostName, Error> {
        let register = self.register.read();
        let revoked = || Error("its certificate has been revoked, or replaced by a newer one".into());
        let host = register.get(&peer.fingerprint).ok_or_else(revoked)?.host.clone();
        match &rules.farm.settings.address_range {
            Some(range) if !range.contains(peer.address.ip()) => {
                Err(Error(format!("host `{host}` is outside LSF_HOST_ADDR_RANGE")))
            }
            _ if rules.farm.master.as_ref() == Some(&host) => Err(Error(format!("host `{host}` is the master itself"))),
            _ => Ok(host),
        }
    }

    pub fn open(
        self: &Arc<Self>,
        host: HostName,
        remote: Option<RemoteAgent>,
        outbox: Outbox,
    ) -> Result<Session, Error> {
        Ok(Session { number: self.registry.open(&host, remote, outbox)?, core: self.clone(), host })
    }
}

pub struct Session {
    core: Arc<Core>,
    host: HostName,
    number: u64,
}

impl rpc::Session for Session {
    fn report(&mut self, report: &Report, delay: Duration) -> Result<(), Error> {
        let Core { registry, metrics, .. } = &*self.core;
        match registry.report(&self.host, self.number, report, Moment::now().less(delay)) {
            Ok(Some(restarts)) => {
                metrics.reports.inc();
                metrics.delays.observe(delay.as_secs_f64());
                (restarts > 0).then(|| metrics.elim_restarts.inc_by(restarts));
            }
            Ok(None) => return Err(Error("its session is over".into())),
            // Room may come back; until then readers see the host age.
            Err(error @ table::Error::Shm(_)) => registry.log.warn(format_args!("{error}")),
            Err(error) => return Err(Error(error.to_string())),
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.core.registry.close(&self.host, self.number);
    }
}

impl Front {
    /// Runs work that takes milliseconds away from the threads that receive reports.
    async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Core) -> Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let core = self.0.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&core)).await;
        outcome.map_err(anyhow::Error::from).flatten().map_err(|error| Error(format!("{error:#}")))
    }
}

impl SnapshotSource for Front {
    async fn snapshot(&self) -> Result<Encoded, Error> {
        self.aside(|core| Ok(core.with_snapshot(Encoded::of)?)).await
    }
}

impl LocalAgent for Front {
    async fn reconfigure(&self, uid: u32, part: Reread) -> Result<(), Error> {
        self.aside(move |core| {
            let is_listed = || core.registry.rules().farm.schema.about.administrators.contains(&cli::user_name(uid));
            ensure!(core.names.trusts(uid) || is_listed(), "only the cluster's administrators may reconfigure");
            core.reconfigure(part)
        })
        .await
    }
}

impl rpc::Master for Front {
    type Session = Session;

    fn admit(&self, peer: &Peer) -> Result<HostName, Error> {
        self.0.admit(&self.0.registry.rules(), peer)
    }

    fn open(self: Arc<Self>, host: HostName, agent: RemoteAgent, outbox: Outbox) -> Result<Session, Error> {
        let peer = agent.peer.clone();
        let session = self.0.open(host, Some(agent), outbox)?;
        // Asked again, since a revocation just now would have missed this session.
        self.admit(&peer).map(|_| session)
    }

    async fn scheduler(&self, peer: &Peer, user: Option<&str>) -> Result<UnixStream, Error> {
        let (host, mut schedulers) = (self.admit(peer)?, self.0.scheduler.subscribe());
        let Some(stream) = self.aside(|core| Ok(core.names.connect(cli::SCHEDULER_SOCKET))).await? else {
            // An agent asks again at once, so it is kept waiting: a cluster may well have no scheduler.
            tokio::time::timeout(Duration::from_secs(if user.is_none() { 60 } else { 0 }), schedulers.changed())
                .await
                .ok();
            return Err(Error("the scheduler is not running".into()));
        };
        let users = self
            .0
            .register
            .read()
            .get(&peer.fingerprint)
            .map(|enrolment| enrolment.users.iter().map(Into::into).collect());
        let users = users.ok_or_else(|| Error("its certificate has been revoked".into()))?;
        let forwarded =
            Request::ForwardedPeer(ForwardedPeer { host: host.as_str().into(), user: user.map(Into::into), users });
        let mut stream = rpc::asynchronous(stream).map_err(|cause| Error(cause.to_string()))?;
        stream
            .write_all(&rpc::frames::frame(&Greeting::with(&forwarded)))
            .await
            .map_err(|cause| Error(cause.to_string()))?;
        Ok(stream)
    }

    fn refused(&self, address: SocketAddr, reason: &Error) {
        self.0.metrics.refusals.inc();
        self.0.registry.log.warn(format_args!("refused {address}: {}", cli::printable(&reason.0)));
    }
}
