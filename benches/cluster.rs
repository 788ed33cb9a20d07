//! A master's agent under 10,000 real TLS connections on loopback, beside a server that discards their reports.
//!
//! The agents are the real `Link`, run in this process, so they share the machine's cores with what is measured.

mod support;

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use model::{HostName, builtin};
use procfs::process::Process;
use rpc::{Authority, ClientIdentity, Description, Link, MasterIdentity, Report, Target};
use support::{Scratch, race};
use tokio_stream::{StreamExt, wrappers::IntervalStream};

const HOSTS: usize = 10_000;
const INTERVAL: Duration = Duration::from_millis(500);
const DISCARD: &str = "LOADSTONE_BENCH_DISCARD";

struct Running(Child);

impl Running {
    fn process(&self) -> Process {
        Process::new(self.0.id() as i32).unwrap()
    }

    fn cpu(&self) -> Duration {
        Duration::from_nanos(
            self.process()
                .tasks()
                .unwrap()
                .flatten()
                .filter_map(|task| task.schedstat().ok())
                .map(|task| task.sum_exec_runtime)
                .sum(),
        )
    }

    fn peak_megabytes(&self) -> f64 {
        self.process().status().unwrap().vmhwm.unwrap() as f64 / 1024.0
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

struct Site {
    cluster: Scratch,
    folder: tempfile::TempDir,
    port: u16,
    metrics_port: u16,
}

impl Site {
    fn new(hosts: &[HostName]) -> Self {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, metrics_port] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let site = Site { cluster: Scratch::new(), folder: tempfile::tempdir().unwrap(), port, metrics_port };
        let addresses = "LOADSTONE_MASTER_ADDRESS=127.0.0.1\nLOADSTONE_LISTEN_ADDRESS=127.0.0.1";
        let conf = format!(
            "LSF_MASTER_LIST=m\nLSF_LIM_PORT={port}\n{addresses}\nLOADSTONE_METRICS_ADDRESS=127.0.0.1:{metrics_port}\n"
        );
        std::fs::write(site.path("lsf.conf"), conf).unwrap();
        let requests: String =
            (0..10_000).map(|bound| format!("select[mem > {bound} && ut < 0.9] order[r15s:pg]\n")).collect();
        std::fs::write(site.path("requests"), requests).unwrap();
        Authority::open(&site.path("tls")).unwrap().enroll(&[hosts, &["idle".parse().unwrap()]].concat(), &[]).unwrap();
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, words: &str) -> Command {
        let mut words = words.split(' ');
        let mut command = Command::new(Path::new(env!("CARGO_BIN_EXE_sched")).with_file_name(words.next().unwrap()));
        command
            .args(words)
            .current_dir(&self.folder)
            .env("LSF_ENVDIR", self.folder.path())
            .env("LOADSTONE_CLUSTER", self.cluster.0.cluster());
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn start(&self, words: &str) -> Running {
        Running(self.command(words).spawn().unwrap())
    }

    fn metric(&self, name: &str) -> Option<u64> {
        let (mut stream, mut page) = (TcpStream::connect(("127.0.0.1", self.metrics_port)).ok()?, String::new());
        stream
            .write_all(b"GET /metrics HTTP/1.1\r\nHost: m\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut page))
            .ok()?;
        page.lines().find_map(|line| line.strip_prefix("loadstone_")?.strip_prefix(name)?.trim().parse().ok())
    }
}

/// Every host's agent. A report's `it` is the microsecond at which it was sampled.
struct Farm {
    epoch: Instant,
    sent: AtomicU64,
    assignments: AtomicU64,
    is_paused: AtomicBool,
}

impl Farm {
    fn start(site: &Site, hosts: &[HostName], runtime: &tokio::runtime::Runtime) -> Arc<Self> {
        let farm =
            Arc::new(Farm { epoch: Instant::now(), sent: 0.into(), assignments: 0.into(), is_paused: false.into() });
        let values = [
            ("type", "X86_64"),
            ("model", "Model"),
            ("ncpus", "64"),
            ("cpuf", "1"),
            ("maxmem", "512000"),
            ("avx2", "1"),
        ];
        let description = Arc::new(Description {
            interval: INTERVAL,
            values: values.map(|(name, value)| (name.into(), value.into())).into(),
        });
        for (host, number) in hosts.iter().zip(0..) {
            let identity = ClientIdentity::read(&ClientIdentity::path(&site.path("tls"), host)).unwrap();
            let target = Target {
                master: "127.0.0.1".into(),
                port: site.port,
                host: host.clone(),
                identity,
                patience: Duration::from_secs(30),
            };
            let (farm, description, externals) = (farm.clone(), description.clone(), Arc::default());
            runtime.spawn(async move {
                let reports = || {
                    let mut ticks =
                        tokio::time::interval_at((farm.epoch + INTERVAL * number / HOSTS as u32).into(), INTERVAL);
                    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
                    let (farm, description, externals) = (farm.clone(), description.clone(), Arc::clone(&externals));
                    IntervalStream::new(ticks).filter_map(move |_| farm.report(&description, &externals))
                };
                Link::default()
                    .attend(|| Ok(target.clone()), reports, |_| _ = farm.assignments.fetch_add(1, Relaxed))
                    .await
            });
        }
        farm
    }

    fn report(&self, description: &Arc<Description>, externals: &Arc<rpc::Externals>) -> Option<Report> {
        (!self.is_paused.load(Relaxed)).then(|| self.sent.fetch_add(1, Relaxed))?;
        let (sampled, mut load) = (Instant::now(), [0.0; 11].map(|_| fastrand::f64()));
        [load[builtin::IT.index()], load[builtin::MEM.index()]] =
            [(sampled - self.epoch).as_micros() as f64, 20_000.0 * fastrand::f64()];
        Some(Report {
            sampled,
            description: description.clone(),
            externals: externals.clone(),
            load,
            elim_ages: Vec::new(),
        })
    }

    /// Starts a server, and returns it once every agent has a session, with the time that took.
    fn connect_to(&self, start: impl FnOnce() -> Running) -> (Running, Duration) {
        let (before, started, server) = (self.assignments.load(Relaxed), Instant::now(), start());
        while self.assignments.load(Relaxed) < before + HOSTS as u64 {
            assert!(started.elapsed() < Duration::from_secs(120), "the agents do not connect");
            std::thread::sleep(Duration::from_millis(20));
        }
        (server, started.elapsed())
    }

    fn cpu_per_report(&self, server: &Running) -> Duration {
        std::thread::sleep(Duration::from_secs(2));
        let (cpu, sent) = (server.cpu(), self.sent.load(Relaxed));
        std::thread::sleep(Duration::from_secs(8));
        (server.cpu() - cpu) / (self.sent.load(Relaxed) - sent) as u32
    }

    /// The reports sent and the reports written, once none is on its way.
    fn settled_counts(&self, site: &Site) -> (u64, u64) {
        self.is_paused.store(true, Relaxed);
        std::thread::sleep(Duration::from_secs(1));
        let counts = (self.sent.load(Relaxed), site.metric("reports_total").unwrap());
        self.is_paused.store(false, Relaxed);
        counts
    }
}

struct Discard;

impl rpc::SnapshotSource for Discard {
    async fn snapshot(&self) -> Result<rpc::Encoded, rpc::Error> {
        Err(rpc::Error("this server keeps nothing".into()))
    }
}

impl rpc::Session for Discard {
    fn report(&mut self, _: &Report, _: Duration) -> Result<(), rpc::Error> {
        Ok(())
    }
}

impl rpc::Master for Discard {
    type Session = Discard;

    fn admit(&self, peer: &rpc::Peer) -> Result<HostName, rpc::Error> {
        static REGISTER: std::sync::LazyLock<rpc::Register> =
            std::sync::LazyLock::new(|| rpc::Register::read(Path::new("tls")).unwrap());
        Ok(REGISTER.get(&peer.fingerprint).unwrap().host.clone())
    }

    fn open(self: Arc<Self>, _: HostName, _: rpc::RemoteAgent, outbox: rpc::Outbox) -> Result<Discard, rpc::Error> {
        let settings = model::ElimSettings { block_time: INTERVAL, most_restarts: None, max_age: None };
        outbox(rpc::Notice::Assigned(rpc::Assignment { resources: Vec::new(), settings }));
        Ok(Discard)
    }

    async fn scheduler(&self, _: &rpc::Peer, _: Option<&str>) -> Result<tokio::net::UnixStream, rpc::Error> {
        Err(rpc::Error("a bare server has no scheduler".into()))
    }

    fn refused(&self, _: SocketAddr, _: &rpc::Error) {}
}

fn hold_for_a_minute(site: &Site, farm: &Farm) {
    let _matching = site.start("sched match requests --threads 1 --repeat 4000000000");
    let (sent, written) = farm.settled_counts(site);
    std::thread::sleep(Duration::from_secs(60));
    let (sent_after, written_after) = farm.settled_counts(site);
    // The master's own host reports once a day here, so it adds nothing.
    let (sent, written) = (sent_after - sent, written_after - written);
    println!(
        "beside `sched match` in a loop: {} reports a second for a minute, {} lost",
        written / 60,
        sent as i64 - written as i64
    );
}

fn time_to_visible(site: &Site, farm: &Farm) {
    let (mut reader, mut delays) = (table::Reader::open(&site.cluster.0).unwrap(), Vec::new());
    let (mut seen, start) = (reader.refresh().unwrap().cells(builtin::IT).to_vec(), Instant::now());
    while start.elapsed() < Duration::from_secs(10) {
        std::thread::sleep(Duration::from_millis(1));
        let stamps = reader.refresh_load(&[builtin::IT], &workers::Workers::ALONE).unwrap().cells(builtin::IT);
        let now = farm.epoch.elapsed().as_micros() as f64;
        delays.extend(stamps.iter().zip(&seen).filter(|(stamp, seen)| stamp > seen).map(|(stamp, _)| now - stamp));
        seen.copy_from_slice(stamps);
    }
    delays.sort_by(f64::total_cmp);
    println!(
        "from sample to visible, looking every millisecond: {:.1} ms at the 99th percentile",
        delays[delays.len() * 99 / 100] / 1e3
    );
}

/// On a copy of the tables that does not go stale, with the agents quiet, since they would slow either side.
fn lsload_against_cat(site: &Site, farm: &Farm) {
    let mut reader = table::Reader::open(&site.cluster.0).unwrap();
    let (snapshot, frozen) = (reader.refresh().unwrap(), Scratch::new());
    table::import(
        &frozen.0,
        snapshot.roster.schema.clone(),
        snapshot.hosts().map(|host| snapshot.host(host)).collect(),
    )
    .unwrap();
    farm.is_paused.store(true, Relaxed);
    let mut lsload = site.command("loadstone lsload");
    std::fs::write(
        site.path("listing"),
        lsload.env("LOADSTONE_CLUSTER", frozen.0.cluster()).stdout(Stdio::piped()).output().unwrap().stdout,
    )
    .unwrap();
    let run =
        |command: &mut Command| assert!(command.stdout(Stdio::piped()).output().unwrap().stdout.len() > 70 * HOSTS);
    let [ours, cat] = race([&mut || run(&mut lsload), &mut || run(Command::new("cat").arg(site.path("listing")))]);
    println!("lsload: {ours:.1?}, {:.1} times cat's {cat:.1?}", ours.div_duration_f64(cat));
}

fn idle_agent(site: &Site) {
    let agent = site.start("lim-agent run --host idle");
    std::thread::sleep(Duration::from_secs(2));
    let (cpu, start) = (agent.cpu(), Instant::now());
    std::thread::sleep(Duration::from_secs(30));
    println!(
        "an idle agent: {:.1} MB, {:.3}% of a core",
        agent.peak_megabytes(),
        100.0 * (agent.cpu() - cpu).div_duration_f64(start.elapsed())
    );
}

fn main() {
    assert!(cli::raise_file_limit().unwrap() > HOSTS + 200, "raise `ulimit -Hn`");
    if let Ok(port) = std::env::var(DISCARD) {
        let listener = rpc::listen(([127, 0, 0, 1], port.parse().unwrap()).into()).unwrap();
        let serving = rpc::serve(listener, MasterIdentity::read(Path::new("tls")).unwrap().unwrap(), Arc::new(Discard));
        return tokio::runtime::Runtime::new().unwrap().block_on(serving).unwrap();
    }
    let hosts: Vec<HostName> = (0..HOSTS).map(|host| format!("node-{host:05}").parse().unwrap()).collect();
    let (site, runtime) = (
        Site::new(&hosts),
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap(),
    );
    let farm = Farm::start(&site, &hosts, &runtime);
    let master = || site.start("lim-agent run --host m --interval 86400");
    let discarding = || {
        Running(
            Command::new(std::env::current_exe().unwrap())
                .env(DISCARD, site.port.to_string())
                .current_dir(&site.folder)
                .spawn()
                .unwrap(),
        )
    };
    let mut measured = None;
    for _ in 0..2 {
        drop(measured.take());
        let bare = farm.cpu_per_report(&farm.connect_to(discarding).0);
        let (master, returned) = farm.connect_to(master);
        let ours = farm.cpu_per_report(&master);
        println!(
            "all agents back in {returned:.1?}; CPU per report {ours:.1?}, {:.2} times a bare server's {bare:.1?}",
            ours.div_duration_f64(bare)
        );
        measured = Some(master);
    }
    let master = measured.unwrap();
    hold_for_a_minute(&site, &farm);
    time_to_visible(&site, &farm);
    println!("the master's peak memory: {:.0} MB", master.peak_megabytes());
    lsload_against_cat(&site, &farm);
    runtime.shutdown_background();
    idle_agent(&site);
}
