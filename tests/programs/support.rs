//! A cluster of a test's own, and the real programs run against it.

use std::{
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

use nix::{sys::signal::Signal, unistd::Pid};
use serde_json::Value;
use tempfile::TempDir;

pub const NOBODY: u32 = 65_534;

pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_sched")).with_file_name(name)
}

/// Waits for `check` to give something.
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(40);
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// What a program printed, and its exit status.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn failed_with(self, cause: &str) -> Self {
        assert!(self.code == Some(1) && self.err.contains(cause), "expected `{cause}`: {self:#?}");
        self
    }

    pub fn records(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A running program, which is killed when this is dropped.
pub struct Daemon(pub Child);

impl Daemon {
    pub fn signal(&self, signal: Signal) {
        nix::sys::signal::kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    pub fn stop(mut self) {
        self.signal(Signal::SIGTERM);
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// A cluster name and a working folder. Dropping it deletes both.
pub struct Sandbox {
    pub cluster: String,
    pub folder: TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let cluster = format!("test-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        Sandbox { cluster, folder: tempfile::tempdir().unwrap() }
    }

    pub fn with_hosts(csv: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.import(csv).succeeded();
        sandbox
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// Any program, with this cluster in its environment. A folder `conf` is its `LSF_ENVDIR`.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let (mut command, conf) = (Command::new(program.as_ref()), self.folder.path().join("conf"));
        command
            .current_dir(&self.folder)
            .env("LOADSTONE_CLUSTER", &self.cluster)
            .env_remove("LSF_ENVDIR")
            .stdin(Stdio::null());
        command.envs(conf.exists().then_some(("LSF_ENVDIR", conf)));
        command
    }

    pub fn run(&self, words: &[&str]) -> Ran {
        Ran::of(self.command(program(words[0])).args(&words[1..]))
    }

    #[track_caller]
    pub fn json(&self, words: &[&str]) -> Vec<Value> {
        self.run(&[words, &["--json"]].concat()).succeeded().records()
    }

    pub fn import(&self, contents: impl AsRef<[u8]>) -> Ran {
        self.write("hosts.csv", contents);
        self.run(&["lim-agent", "import", "hosts.csv"])
    }

    /// Every host as `shmtool hosts` shows it, but for its age.
    #[track_caller]
    pub fn hosts(&self) -> Vec<Value> {
        let mut hosts = self.json(&["shmtool", "hosts"]);
        hosts.iter_mut().for_each(|host| assert!(host.as_object_mut().unwrap().shift_remove("age_seconds").is_some()));
        hosts
    }

    /// The hosts that match, best first, with blanks between.
    #[track_caller]
    pub fn matching(&self, requirement: &str) -> String {
        let hosts = self.json(&["shmtool", "hosts", "-R", requirement]);
        hosts.iter().map(|host| host["host"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    pub fn agent(&self, host: &str) -> Daemon {
        let mut command = self.command(program("lim-agent"));
        Daemon(command.args(["run", "--host", host, "--interval", "0.2"]).stderr(Stdio::null()).spawn().unwrap())
    }

    pub fn record(&self, host: &str) -> Option<Value> {
        self.run(&["shmtool", "host", host, "--json"]).records().pop()
    }

    /// Waits until `host` has this status, and returns its record.
    pub fn await_status(&self, host: &str, status: &str) -> Value {
        eventually(&format!("{host} is {status}"), || self.record(host).filter(|record| record["status"] == status))
    }

    /// The files in /dev/shm of the cluster, and of any whose name is this one's, a dot and more.
    pub fn files(&self) -> Vec<PathBuf> {
        let files = std::fs::read_dir("/dev/shm").unwrap().map(|file| file.unwrap().path());
        files
            .filter(|path| {
                ["@", "."].iter().any(|end| path.to_string_lossy().contains(&format!(".{}{end}", self.cluster)))
            })
            .collect()
    }

    pub fn segment(&self, role: &str) -> PathBuf {
        self.files().into_iter().find(|path| path.extension().is_some_and(|found| found == role)).unwrap()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.files().into_iter().for_each(|path| drop(std::fs::remove_file(path)));
    }
}
