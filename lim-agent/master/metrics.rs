//! The Prometheus endpoint.

use std::{io, sync::Arc, time::Duration};

use board::Board;
use http_body_util::Full;
use hyper::{Response, StatusCode, body::Bytes, header::CONTENT_TYPE, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use itertools::Itertools;
use model::Snapshot;
use prometheus_client::{
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
    registry::Registry,
};
use tokio::{net::TcpListener, sync::Semaphore};

const STATUSES: [&str; 5] = ["ok", "busy", "lockW", "unavail", "client"];
const SCRAPE_TIME: Duration = Duration::from_secs(10);
const MOST_SCRAPERS: usize = 64;

pub struct Metrics {
    pub reports: Counter,
    pub delays: Histogram,
    pub elim_restarts: Counter,
    pub refusals: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let delays = Histogram::new([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 15.0]);
        Metrics { reports: Counter::default(), delays, elim_restarts: Counter::default(), refusals: Counter::default() }
    }
}

impl Metrics {
    pub fn page(&self, snapshot: &Snapshot, connected: usize, board: Option<Board>) -> String {
        let (hosts, agents) = (Family::<[(&str, &str); 1], Gauge>::default(), Gauge::<i64>::default());
        let counts = cli::statuses(snapshot).counts();
        STATUSES.into_iter().for_each(|status| {
            _ = hosts.get_or_create(&[("status", status)]).set(*counts.get(status).unwrap_or(&0) as i64)
        });
        agents.set(connected as i64);

        let (mut registry, mut page) = (Registry::with_prefix("loadstone"), String::new());
        registry.register("reports", "Load reports written to the tables", self.reports.clone());
        registry.register(
            "report_delay_seconds",
            "From a sample to its arrival, beyond its connection's quickest",
            self.delays.clone(),
        );
        registry.register("hosts", "Hosts by status", hosts);
        registry.register("agents_connected", "Agents with a session, the master's own among them", agents);
        registry.register("elim_restarts", "Restarts of ELIMs on any host", self.elim_restarts.clone());
        registry.register("peers_refused", "Peers turned away or cut off", self.refusals.clone());
        board.iter().for_each(|board| register_scheduler(&mut registry, board));
        prometheus_client::encoding::text::encode(&mut page, &registry).expect("a string takes any text");
        page
    }
}

fn register_scheduler(registry: &mut Registry, Board { hosts, jobs, totals, buckets, criteria, .. }: &Board) {
    let counts = [
        ("jobs_submitted", "Jobs accepted", totals.submitted),
        ("jobs_dispatched", "Jobs started", totals.dispatched),
        ("jobs_not_started", "Dispatches whose command could not be started", totals.not_started),
        ("jobs_completed", "Jobs finished", totals.completed),
        ("cycles", "Scheduling cycles", totals.cycles),
    ];
    counts.into_iter().for_each(|(name, help, count)| registry.register(name, help, ConstCounter::new(count)));
    registry.register("cycle_seconds", "Time in scheduling cycles", ConstCounter::new(totals.cycle_seconds));
    let sum = |of: fn(&board::Host) -> u64| hosts.iter().map(of).sum::<u64>();
    let memory =
        hosts.iter().flat_map(|host| &host.reserved).filter(|(name, _)| name == "mem").map(|(_, megabytes)| megabytes);
    let levels = [
        ("jobs_pending", "Jobs that wait or are held", jobs.pending),
        ("jobs_running", "Jobs that run", jobs.running),
        ("jobs_suspended", "Jobs stopped on their hosts", jobs.suspended),
        ("slots", "Job slots", sum(|host| host.slots.into())),
        ("slots_used", "Slots that jobs have", sum(|host| host.taken.running + host.taken.suspended)),
        ("memory_reserved_bytes", "Memory that jobs have reserved", (memory.sum::<f64>() * f64::from(1 << 20)) as u64),
        ("buckets", "Buckets with waiting jobs", *buckets as u64),
        ("match_criteria", "Distinct select terms", *criteria as u64),
    ];
    levels.into_iter().for_each(|(name, help, level)| registry.register(name, help, ConstGauge::new(level as i64)));

    let barred = Family::<[(&str, String); 1], Gauge>::default();
    for host in hosts {
        let users = host.bars.iter().filter(|bar| bar.is_confirmed).unique_by(|bar| &bar.user).count();
        if users > 0 {
            // The encoder does not escape a label's value.
            barred.get_or_create(&[("host", host.name.replace(['\\', '"'], "_"))]).set(users as i64);
        }
    }
    registry.register("users_barred", "Users whose jobs a host does not get, since they keep failing there", barred);
}

/// Answers every GET of `/metrics` with `page`, which may block.
pub async fn serve(
    listener: std::net::TcpListener,
    page: impl Fn() -> Option<String> + Send + Sync + 'static,
) -> io::Result<()> {
    let (listener, page, seats) =
        (TcpListener::from_std(listener)?, Arc::new(page), Arc::new(Semaphore::new(MOST_SCRAPERS)));
    while let Ok(seat) = seats.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let page = page.clone();
        let answer = service_fn(move |request: hyper::Request<_>| {
            let page = (request.uri().path() == "/metrics").then(|| page.clone());
            async move {
                let (status, text) = match page {
                    None => (StatusCode::NOT_FOUND, None),
                    Some(page) => tokio::task::spawn_blocking(move || page())
                        .await
                        .ok()
                        .flatten()
                        .map_or((StatusCode::SERVICE_UNAVAILABLE, None), |text| (StatusCode::OK, Some(text))),
                };
                let response = Response::builder()
                    .status(status)
                    .header(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8");
                response.body(Full::<Bytes>::from(text.unwrap_or_default()))
            }
        });
        tokio::spawn(async move {
            let connection = http1::Builder::new()
                .keep_alive(false)
                .max_buf_size(16 << 10)
                .serve_connection(TokioIo::new(stream), answer);
            tokio::time::timeout(SCRAPE_TIME, connection).await.ok();
            drop(seat);
        });
    }
    Ok(())
}
