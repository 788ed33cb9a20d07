//! `lim-agent run`

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use cli::Cluster;
use crossbeam::channel::{self, Receiver};
use model::HostName;
use nix::sys::signal::{SigSet, Signal};
use table::{Load, Moment, Writer};

use crate::probe::{self, Probe};

#[derive(clap::Args)]
pub struct Arguments {
    /// The name under which to publish [default: this machine's]
    #[arg(long, value_name = "NAME")]
    host: Option<HostName>,
    /// The time between samples
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = interval)]
    interval: Duration,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds from 0.001 to 86400")
}

pub fn run(cluster: Cluster, Arguments { host, interval }: Arguments) -> Result<()> {
    cli::start_log();
    let stop = stop_signals()?;
    let name = match host {
        Some(name) => name,
        None => nix::unistd::gethostname()?.to_string_lossy().parse()?,
    };
    let mut schema = cluster.declared();
    probe::declare_features(&mut schema);
    let schema = Arc::new(schema);
    let dynamics = schema.ids(|resource| resource.dynamic);

    let mut probe = Probe::new("/".into(), schema.clone());
    let mut load = Load::unknown(&schema);
    let mut writer = Writer::attach(&cluster.names, schema)?;
    let mut joined = probe.sample(&name);
    writer.join(&joined.whole(), interval, Moment::now())?;
    tracing::info!("publishing host {name} in cluster {} every {interval:?}", cluster.names.cluster());

    while stop.recv_timeout(interval).is_err() {
        let sample = probe.sample(&name);
        dynamics.iter().enumerate().for_each(|(place, &id)| load.set(place, sample.load.get(id)));
        let published = writer.maintain().and_then(|()| match writer.report(&name, &load, Moment::now()) {
            Ok(()) if sample.fixed == joined.fixed => Ok(()),
            Ok(()) | Err(table::Error::NotJoined(_)) => {
                writer.join(&sample.whole(), interval, Moment::now()).map(|()| joined = sample)
            }
            failure => failure,
        });
        match published {
            // Room may come back; until then readers see the host age.
            Err(error @ table::Error::Shm(_)) => tracing::error!("{error}"),
            outcome => outcome?,
        }
    }
    Ok(writer.leave(&name)?)
}

/// The signals that ask the agent to stop. Call it before starting any thread.
fn stop_signals() -> Result<Receiver<Signal>> {
    let signals: SigSet = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter().collect();
    signals.thread_block()?;
    let (sender, receiver) = channel::bounded(1);
    std::thread::spawn(move || signals.wait().map(|signal| sender.send(signal)));
    Ok(receiver)
}
