//! Who may report to the master, and what a bad peer can cost it.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
    time::{Duration, Instant},
};

use rpc::{ClientIdentity, Description, Externals, Link, Report, Target};

use crate::{site::*, support::*};

fn try_agent(site: &Site, host: &str) -> Daemon {
    site.start_with(host, site.command(program("lim-agent")))
}

#[test]
fn only_a_host_with_its_own_current_certificate_gets_in() {
    let (site, other) = (Site::new("", ""), Site::new("", ""));
    let _master = site.start("m");
    assert!(TcpStream::connect(("127.0.0.1", site.port)).is_err(), "no port opens before the first enrolment");
    site.run_on("h1", &["lim-agent", "run", "--host", "h1"]).failed_with("run `loadstone enroll h1`");
    site.enroll("h1");
    assert_eq!(
        ["authority.pem", "master.pem", "hosts/h1.pem"].map(|file| site.mode(&format!("conf/tls/{file}"))),
        [0o600; 3]
    );
    let _first = site.start("h1");

    let certificate = |site: &Site, host: &str| site.folder.path().join(format!("conf/tls/hosts/{host}.pem"));
    std::fs::copy(certificate(&site, "h1"), certificate(&site, "h2")).unwrap();
    drop((try_agent(&site, "h2"), site.await_log("m", "it reports for \"h2\" with the certificate of `h1`")));

    // It trusts our authority, but has another's certificate.
    other.enroll("h3");
    let [theirs, ours] =
        [certificate(&other, "h3"), certificate(&site, "h1")].map(|file| std::fs::read_to_string(file).unwrap());
    let last = |text: &str| text.rfind("-----BEGIN").unwrap();
    std::fs::copy(certificate(&site, "h1"), certificate(&site, "h3")).unwrap();
    std::fs::write(certificate(&site, "h3"), [&theirs[..last(&theirs)], &ours[last(&ours)..]].concat()).unwrap();
    drop((try_agent(&site, "h3"), site.await_log("m", "its TLS handshake failed: invalid peer certificate")));
    site.await_matching("status == ok", "h1 m");

    std::fs::rename(certificate(&site, "h1"), certificate(&site, "kept")).unwrap();
    site.run(&["loadstone", "revoke", "h1"]).succeeded();
    std::fs::rename(certificate(&site, "kept"), certificate(&site, "h1")).unwrap();
    site.await_log("h1", "its certificate has been revoked");
    site.await_matching("status == any", "m");
    site.run_on("h1", &["shmtool", "hosts"]).failed_with("cannot reach the master");
    site.enroll("h1");
    site.await_status("h1", "ok");
}

#[test]
fn the_address_range_keeps_enrolled_hosts_out() {
    let site = Site::new("", "Begin Parameters\nLSF_HOST_ADDR_RANGE=127.0.0.2-9\nEnd Parameters\n");
    site.enroll("h1");
    let _agents = (site.start("m"), try_agent(&site, "h1"));
    site.await_log("m", "host `h1` is outside LSF_HOST_ADDR_RANGE");
    site.await_matching("status == any", "m");
}

#[test]
fn an_unlisted_host_expires_and_a_listed_one_stays() {
    let site = Site::new("LSF_DYNAMIC_HOST_TIMEOUT=1s", "Begin Host\nHOSTNAME\nh1\nEnd Host\n");
    site.enroll("h[1-2]");
    let _master = site.start("m");
    drop([site.start("h1"), site.start("h2")]);
    site.await_matching("status == any", "h1 m");
}

#[test]
fn too_low_an_open_file_limit_is_named() {
    let site = Site::new("", "");
    site.enroll("h1");
    let mut limited = site.command("sh");
    limited.args(["-c", "ulimit -Sn 64; ulimit -Hn 128; exec \"$0\" \"$@\""]).arg(program("lim-agent"));
    let _master = site.start_with("m", limited);
    site.await_log("m", "the open-file limit is 128");
}

pub fn scrape(port: u16) -> String {
    let (mut stream, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: m\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).map(|_| page).unwrap()
}

#[test]
fn prometheus_sees_reports_delays_statuses_and_restarts() {
    let port = free_port();
    let site = Site::new(
        &format!("LOADSTONE_METRICS_ADDRESS=127.0.0.1:{port}\nLSF_ELIM_RESTARTS=1"),
        "Begin Host\nHOSTNAME\nh[1-3]\nEnd Host\n",
    );
    site.elim("elim.brief", "exit 1");
    site.enroll("h1");
    let _agents = [site.start("m"), site.start("h1")];
    let lines =
        ["hosts{status=\"ok\"} 2", "hosts{status=\"unavail\"} 2", "agents_connected 2", "elim_restarts_total 2"];
    let page = eventually("all is counted", || {
        Some(scrape(port)).filter(|page| lines.iter().all(|line| page.contains(&format!("\nloadstone_{line}\n"))))
    });
    let value = |name: &str| page.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok()).unwrap();
    assert!(value("loadstone_reports_total") > 2 && value("loadstone_report_delay_seconds_count") > 2, "{page}");
}

#[test]
fn silent_oversized_and_flooding_peers_cost_bounded_memory_and_keep_nobody_out() {
    let (_, most_files) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).unwrap();
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
    let site = Site::new("", "");
    site.enroll("h[1-3]");
    let master = site.start("m");
    let resident_pages = || procfs::process::Process::new(master.0.id() as i32).unwrap().statm().unwrap().resident;
    let (before, runtime) = (resident_pages(), tokio::runtime::Runtime::new().unwrap());

    // More than may wait at once. Every other one starts a TLS record and stops.
    let silent = (0..4300.min(most_files as usize / 2)).map(|index| {
        let mut stream = TcpStream::connect(("127.0.0.1", site.port)).unwrap();
        stream.write_all(&[22, 3, 1, 64, 0][..index % 2 * 5]).map(|()| stream).unwrap()
    });
    let _silent: Vec<_> = silent.collect();
    for (host, value_bytes) in [("h2", 3 << 20), ("h3", 0)] {
        let host: model::HostName = host.parse().unwrap();
        let identity =
            ClientIdentity::read(&ClientIdentity::path(&site.folder.path().join("conf/tls"), &host)).unwrap();
        let target =
            Target { master: "127.0.0.1".into(), port: site.port, host, identity, patience: Duration::from_secs(30) };
        let report = Report {
            sampled: Instant::now(),
            description: Arc::new(Description { interval: Duration::from_secs(60), values: Vec::new() }),
            externals: Arc::new(Externals {
                values: vec![("healthy".into(), "x".repeat(value_bytes).into())],
                ..Externals::default()
            }),
            load: [0.0; _],
            elim_ages: Vec::new(),
        };
        let reports = move || tokio_stream::iter(std::iter::repeat_n(report.clone(), 20_000));
        runtime.spawn(async move { Link::default().attend(move || Ok(target.clone()), reports, drop).await });
    }
    let _honest = site.start("h1");
    site.await_log("m", "host `h2` is cut off: Error, decoded message length too large");
    site.await_log("m", "host `h3` is cut off: it sent more than 2000 reports in a second");
    site.await_matching("mem > 0", "h1 m");
    assert!((resident_pages() - before) * procfs::page_size() < 100 << 20);
}
