//! `loadstone up`

use std::{
    io::Write,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use cli::{Cluster, ClusterChoice, Output};
use formats::config::SchedulerSettings;
use jobs::protocol::Filter;
use nix::{sys::signal::Signal, unistd::Pid};

use crate::{init, siblings};

/// Dropping it stops it.
struct Daemon(&'static str, Child);

impl Daemon {
    fn start(name: &'static str, cluster: &Cluster, envdir: &Path) -> Result<Self> {
        let mut command = siblings::command(name)?;
        command.args(["run", "--cluster", cluster.names.cluster()]).env("LSF_ENVDIR", envdir).stdin(Stdio::null());
        // In a group of its own it does not see the terminal's interrupt, so the two are stopped in order.
        Ok(Daemon(name, command.process_group(0).spawn().with_context(|| command.get_program().display().to_string())?))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(None) = self.1.try_wait() {
            nix::sys::signal::kill(Pid::from_raw(self.1.id() as i32), Signal::SIGTERM).ok();
            self.1.wait().ok();
        }
    }
}

pub fn run(choice: &ClusterChoice, arguments: &init::Arguments) -> Result<()> {
    let (folder, is_stopping) = (arguments.folder()?, Arc::new(AtomicBool::new(false)));
    match folder.join("conf/lsf.conf").exists() {
        true => ensure!(
            arguments.slots.is_none(),
            "{} is already set up: change MXJ in its lsb.hosts instead of --slots",
            folder.display()
        ),
        false => init::write_configuration(choice, arguments)?,
    }
    init::link_commands(&folder)?;
    let (envdir, cluster) = (folder.join("conf"), choice.resolve_in(Some(folder.join("conf")))?);
    ensure!(
        cluster.names.connect(cli::SCHEDULER_SOCKET).is_none(),
        "cluster `{}` is already up",
        cluster.names.cluster()
    );
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        signal_hook::flag::register(signal, is_stopping.clone())?;
    }

    let agent = Daemon::start("lim-agent", &cluster, &envdir)?;
    let (mut daemons, mut is_ready) = ([Daemon::start("sched", &cluster, &envdir)?, agent], false);
    while !is_stopping.load(Ordering::Relaxed) {
        for daemon in &mut daemons {
            if let Some(status) = daemon.1.try_wait()? {
                ensure!(is_ready && status.code().is_none(), "{} has ended ({status})", daemon.0);
                eprintln!("{} has died ({status}), and is started again.", daemon.0);
                *daemon = Daemon::start(daemon.0, &cluster, &envdir)?;
            }
        }
        if !is_ready && takes_jobs(&cluster)? {
            is_ready = true;
            Output::with(false, |out| {
                out.line(format!(
                    "# Cluster {} is up, until you interrupt this. Paste these into a shell:",
                    cluster.names.cluster()
                ))?;
                init::print_exports(&folder, choice, arguments.shell, out)?;
                Ok(out.stream.flush()?)
            })?;
        }
        std::thread::sleep(Duration::from_millis(if is_ready { 100 } else { 10 }));
    }
    drop(daemons);
    clear_up(&cluster)
}

fn takes_jobs(cluster: &Cluster) -> Result<bool> {
    let is_heard =
        |host: &board::Host| ![board::HostStatus::Unavailable, board::HostStatus::Unreachable].contains(&host.status);
    Ok(cluster.names.connect(cli::SCHEDULER_SOCKET).is_some() && cluster.board()?.hosts.iter().any(is_heard))
}

/// What is in /dev/shm stays for as long as a job may need it.
fn clear_up(cluster: &Cluster) -> Result<()> {
    let site = cluster.configuration()?;
    // Opened for writing, since a scheduler that was stopped at once has not made it.
    let store = store::Store::open(&SchedulerSettings::of(site)?.store_folder(site, cluster.names.cluster()))?;
    match store.records.numbers(&Filter::default(), &store::Viewer::Administrator, 0)?.len() {
        0 if cluster.names.list()?.is_empty() => {}
        0 => _ = table::remove(&cluster.names)?,
        count => eprintln!(
            "{} not finished. Running jobs go on, and the next `loadstone up` takes them over.",
            cli::plural(count, "submission")
        ),
    }
    Ok(())
}
