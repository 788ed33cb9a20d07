//! `sched run`: the master scheduler.
//!
//! One thread works in rounds. A round takes every message that has come, runs a cycle, commits to the store once, and
//! only then lets its answers and orders out. If the store refuses, the round is forgotten with all else in memory,
//! which is then read from the store again: there is one way to recover, and every start uses it.

mod agents;
mod attempts;
mod callers;
mod configuration;
mod control;
mod epoch;
mod failures;
mod job_table;
mod perfmon;
mod publish;
mod queries;
mod reconcile;
mod round;
mod server;
mod slots;
mod submit;

use std::{
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use cli::{Cluster, Socket};
use formats::config::SchedulerSettings;
use store::Store;
use table::{Origin, Reader};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::timeout_at,
};

use self::{
    configuration::Configuration,
    round::Scheduler,
    server::{Message, Server},
};

/// The most messages in one round.
const ROUND: usize = 4096;

pub fn run(cluster: Cluster) -> Result<()> {
    cli::start_log();
    let site = cluster.configuration()?;
    let (settings, files) = (SchedulerSettings::of(site)?, cli::raise_file_limit()?);
    // A file that may grow no more is then a full disk, and not the end.
    signal_hook::flag::register(libc::SIGXFSZ, Arc::default())?;
    let folder = settings.store_folder(site, cluster.names.cluster());
    let store = Rc::new(Store::open(&folder)?);
    ensure!(
        cluster.names.connect(cli::SCHEDULER_SOCKET).is_none(),
        "cluster `{}` already has a scheduler",
        cluster.names.cluster()
    );

    let (messages, inbox) = mpsc::unbounded_channel();
    let server = Arc::new(Server::new(cluster.names.clone(), settings, folder, files / 4, messages));
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(8).enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        tokio::select! {
            outcome = serve(cluster, store.clone(), server, inbox) => outcome,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    });
    runtime.shutdown_background();
    outcome?;
    Ok(store.empty_log()?)
}

async fn serve(
    cluster: Cluster,
    store: Rc<Store>,
    server: Arc<Server>,
    mut inbox: mpsc::UnboundedReceiver<Message>,
) -> Result<()> {
    await_tables(&cluster).await?;
    let mut reader = Reader::open(&cluster.names)?;
    let mut scheduler = Scheduler::load(Configuration::read(&cluster, &mut reader)?, reader, &store, &server)?;
    let runtime = tokio::runtime::Handle::current();
    let mut socket =
        Socket::open(&cluster.names, cli::SCHEDULER_SOCKET, runtime, move |listener| server.clone().serve(listener))?;
    tracing::info!("scheduling cluster {}", cluster.names.cluster());
    let mut messages = Vec::new();
    loop {
        let is_quiet = timeout_at(scheduler.next_due().into(), inbox.recv_many(&mut messages, ROUND)).await.is_err();
        if is_quiet {
            socket.restore();
        }
        if let Err(error) = scheduler.round(messages.drain(..)) {
            scheduler = recover(scheduler, &error, &mut inbox).await;
        }
        tokio::task::yield_now().await;
    }
}

/// Refuses every change until the store works again, and then reads everything from it.
async fn recover(
    mut failed: Scheduler,
    error: &anyhow::Error,
    inbox: &mut mpsc::UnboundedReceiver<Message>,
) -> Scheduler {
    let mut reason = failed.give_up(error);
    tracing::error!("{reason}");
    let cluster = failed.cluster.clone();
    let store = failed.store.clone();
    let server = failed.server.clone();
    let rules = failed.table.rules.clone();
    let totals = failed.totals;
    drop(failed);
    let load = || -> Result<Scheduler> {
        store.start_over()?;
        let mut reader = Reader::open(&cluster.names)?;
        Scheduler::load(Configuration::read_or_keep(&cluster, rules.policy(), &mut reader)?, reader, &store, &server)
    };
    loop {
        let next_try = Instant::now() + Duration::from_secs(1);
        while let Ok(Some(message)) = timeout_at(next_try.into(), inbox.recv()).await {
            message.refuse(&reason);
        }
        match load() {
            Ok(mut scheduler) => {
                scheduler.totals = totals;
                tracing::info!("scheduling again");
                return scheduler;
            }
            Err(error) => reason = round::halt_reason(&error),
        }
    }
}

async fn await_tables(cluster: &Cluster) -> Result<()> {
    for tries in 0.. {
        match Reader::open(&cluster.names) {
            Err(table::Error::NoTables(_)) if tries == 100 => {
                tracing::warn!("waiting for `lim-agent run` to publish the tables on this host")
            }
            Err(table::Error::NoTables(_)) => tokio::time::sleep(Duration::from_millis(20)).await,
            opened => {
                ensure!(
                    opened?.origin() != Origin::Import,
                    "these tables are an import, whose hosts run nothing: use `sched plan`"
                );
                break;
            }
        }
    }
    Ok(())
}
