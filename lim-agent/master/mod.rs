//! The agent that keeps the tables: the master's, or any agent where the configuration names no master.

mod core;
mod metrics;
mod registry;
mod row;
mod throttle;
mod watch;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use cli::{Cluster, Socket};
use crossbeam::channel::Sender;
use formats::config::{AgentSettings, Farm};
use model::HostName;
use rpc::{Assignment, Notice, Report, Reread, Session as _};
use tokio::runtime::{Builder, Runtime};

use self::{
    core::{Core, Front, Session},
    registry::Registry,
    row::Rules,
    watch::Watch,
};
use crate::{
    executor::{self, Executor, Route},
    role::Role,
};

/// Receiving a report is mostly the kernel's work, and more threads than this would only wait for it.
const MOST_THREADS: usize = 16;
const SHARDS_PER_THREAD: usize = 8;

pub struct Keeper {
    core: Arc<Core>,
    own: Session,
    /// With no configuration there is nothing to serve.
    served: Option<(Socket, Executor, Runtime)>,
}

/// Logs what is not honoured or may be a slip, unless the configuration before had the same.
fn warn_about(farm: &Farm, before: Option<&Farm>) {
    let warnings = |farm: &Farm| [farm.ignored.lines(), farm.doubts.clone()].concat();
    let known = before.map(warnings).unwrap_or_default();
    for warning in warnings(farm).iter().filter(|warning| !known.contains(warning)) {
        tracing::warn!("{}", warning.escape_debug());
    }
}

impl Keeper {
    pub fn start(cluster: Cluster, host: HostName, interval: Duration, assign: Sender<Assignment>) -> Result<Self> {
        let envdir = cluster.site.as_ref().map(|site| site.envdir.clone());
        let farm = Farm::read(&cluster.site.unwrap_or_default())?;
        warn_about(&farm, None);
        let (is_master, metrics_address) = (farm.master.is_some(), farm.settings.metrics);
        let threads = if is_master { std::thread::available_parallelism()?.get().min(MOST_THREADS) } else { 1 };
        let registry = Registry::start(&cluster.names, Rules::new(farm), SHARDS_PER_THREAD * threads)?;
        let (metrics, register, reader, reconfiguring, scheduler) = Default::default();
        let core = Arc::new(Core {
            names: cluster.names,
            envdir,
            registry,
            metrics,
            register,
            reader,
            reconfiguring,
            scheduler,
        });
        let own = core.open(
            host.clone(),
            None,
            Box::new(move |notice| {
                if let Notice::Assigned(assignment) = notice {
                    assign.send(assignment).ok();
                }
            }),
        )?;

        let mut served = None;
        if let Some(envdir) = core.envdir.clone() {
            let job_setup = executor::Setup::new(core.names.clone(), envdir, host.clone())?;
            let runtime = Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
            if let Some(address) = metrics_address {
                let (listener, core) = (
                    rpc::listen(address).with_context(|| format!("LOADSTONE_METRICS_ADDRESS {address}"))?,
                    core.clone(),
                );
                runtime.spawn(metrics::serve(listener, move || {
                    let (connected, is_scheduled) =
                        (core.registry.connected(), core.names.connect(cli::SCHEDULER_SOCKET).is_some());
                    let board =
                        board::read(&core.names).ok().flatten().filter(|_| is_scheduled).map(|(board, _)| board);
                    core.with_snapshot(|snapshot| core.metrics.page(snapshot, connected, board)).ok()
                }));
            }
            if is_master {
                Watch::start(core.clone(), runtime.handle().clone())?;
            }
            let front = Arc::new(Front(core.clone()));
            let serve = move |listener| rpc::serve_local(listener, front.clone());
            let socket = Socket::open(&core.names, cli::CONTROL_SOCKET, runtime.handle().clone(), serve)?;
            served = Some((socket, Executor::start(job_setup, Route::Local)?, runtime));
        }
        tracing::info!("publishing host {host} in cluster {} every {interval:?}", core.names.cluster());
        Ok(Keeper { core, own, served })
    }
}

impl Role for Keeper {
    fn settings(&self) -> AgentSettings {
        self.core.registry.rules().farm.agent.clone()
    }

    fn publish(&mut self, report: Report) -> Result<()> {
        match self.core.registry.maintain() {
            Err(error @ table::Error::Shm(_)) => tracing::error!("{error}"),
            outcome => outcome?,
        }
        self.own.report(&report, report.sampled.elapsed())?;
        if let Some((socket, executor, _)) = &mut self.served {
            socket.restore();
            executor.sampled();
        }
        Ok(())
    }

    fn reconfigure(&mut self) -> Result<()> {
        self.core.reconfigure(Reread::Everything)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // A master's hosts stay, and age, until it returns.
        if self.core.registry.rules().farm.master.is_none() {
            self.core.registry.forget_all_unlisted();
        }
        self.core.registry.retire();
    }
}
