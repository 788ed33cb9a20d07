//! Real jobs, on a cluster whose master is `m`.

mod accounts;
mod bad_hosts;
mod command_lines;
mod control;
mod faults;
mod habits;
mod memory;
mod other_releases;
mod processes;
mod queries;
mod reconfiguring;
mod recovery;
mod restoring;
mod running;
mod selection;
mod site_files;
mod starvation;
mod submitting;

use std::{fs, process::Command};

use nix::{sys::signal::Signal, unistd::Pid};

use crate::{site::*, support::*};

/// A job that runs until the file `go` is there, or the test's folder is not.
pub const UNTIL_GO: &str = "until [ -e go ] || [ ! -e conf ]; do sleep 0.02; done";

pub struct Farm {
    pub scheduler: Option<Daemon>,
    pub master: Option<Daemon>,
    pub site: Site,
}

impl std::ops::Deref for Farm {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Farm {
    /// `settings` go in lsf.conf, and `files` are lsb.* files. Every host has two slots unless they say otherwise.
    pub fn configured(settings: &str, files: &[(&str, &str)]) -> Self {
        let settings = format!("LSF_UNIT_FOR_LIMITS=MB\nLSB_JOB_MEMLIMIT=Y\n{settings}");
        let farm = Farm { scheduler: None, master: None, site: Site::new(&settings, "") };
        farm.batch_file("lsb.hosts", "Begin Host\nHOST_NAME MXJ\ndefault 2\nEnd Host\n");
        files.iter().for_each(|(name, text)| farm.batch_file(name, text));
        farm
    }

    pub fn started(mut self) -> Self {
        self.master = Some(self.start("m"));
        self.start_scheduler();
        self.await_host("m", "ok");
        self
    }

    /// A farm whose agent is started by this shell line, in which `"$0" "$@"` is its command.
    pub fn with_agent_under(line: &str) -> Self {
        let mut farm = Farm::configured("", &[]);
        let mut command = farm.command("sh");
        command.args(["-c", line]).arg(program("lim-agent"));
        farm.master = Some(farm.start_with("m", command));
        farm.start_scheduler();
        farm.await_host("m", "ok");
        farm
    }

    pub fn new() -> Self {
        Farm::configured("", &[]).started()
    }

    pub fn batch_file(&self, name: &str, text: &str) {
        self.write(&format!("conf/lsbatch/farm/configdir/{name}"), text);
    }

    /// Builds `c/NAME.c` as `./NAME`.
    pub fn compile(&self, name: &str) {
        let source = format!("{}/tests/programs/batch/c/{name}.c", env!("CARGO_MANIFEST_DIR"));
        Ran::of(self.command("cc").args([&source, "-o", name])).succeeded();
    }

    /// Kills any that runs.
    pub fn start_scheduler(&mut self) {
        self.start_scheduler_with(self.command(program("sched")));
    }

    pub fn start_scheduler_with(&mut self, mut command: Command) {
        let log = fs::File::options().create(true).append(true).open(self.folder.path().join("sched.log")).unwrap();
        self.scheduler = None;
        self.scheduler = Some(Daemon(command.arg("run").stderr(log).spawn().unwrap()));
    }

    /// An LSF command, quoted as in a shell.
    pub fn command_on(&self, host: &str, line: &str) -> Command {
        let mut command = self.on(host, self.command(program("loadstone")));
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn lsf(&self, line: &str) -> Ran {
        Ran::of(&mut self.command_on("m", line))
    }

    #[track_caller]
    pub fn out(&self, line: &str) -> String {
        self.lsf(line).succeeded().out.trim_end().into()
    }

    /// The job's number.
    #[track_caller]
    pub fn submit(&self, options: &str) -> String {
        number_in(&self.out(&format!("bsub {options}")))
    }

    /// These fields of each job, with `,` between jobs.
    #[track_caller]
    pub fn fields(&self, fields: &str, jobs: &str) -> String {
        self.out(&format!("bjobs -noheader -o '{fields}' {jobs}")).replace('\n', ",")
    }

    pub fn await_fields(&self, fields: &str, jobs: &str, expected: &str) {
        let (mut seen, start) = (String::new(), std::time::Instant::now());
        eventually(&format!("{jobs} show `{expected}`"), || {
            let now = self.fields(fields, jobs);
            (start.elapsed().as_secs() > 5 && now != seen).then(|| eprintln!("{jobs} show `{now}`"));
            seen = if start.elapsed().as_secs() > 5 { now.clone() } else { String::new() };
            (now == expected).then_some(())
        });
    }

    pub fn await_host(&self, host: &str, status: &str) {
        eventually(&format!("bhosts shows {host} as {status}"), || {
            (self.lsf(&format!("bhosts -noheader -o status {host}")).out.trim() == status).then_some(())
        });
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    pub fn await_line(&self, name: &str) -> String {
        eventually(&format!("{name} is written"), || self.read(name).strip_suffix('\n').map(String::from))
    }

    /// The supervisors of the cluster on any host, by their command lines.
    pub fn supervisors(&self) -> Vec<procfs::process::Process> {
        let marks = ["@", "."].map(|end| format!("loadstone.{}{end}", self.cluster));
        let is_ours = |words: Vec<String>| {
            words.get(2).is_some_and(|path| words[1] == "supervise" && marks.iter().any(|mark| path.contains(mark)))
        };
        procfs::process::all_processes()
            .unwrap()
            .flatten()
            .filter(|process| process.cmdline().is_ok_and(is_ours))
            .collect()
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        (self.scheduler, self.master) = (None, None);
        fs::remove_dir_all(self.folder.path().join("conf")).ok();
        if !std::thread::panicking() {
            eventually("the supervisors have gone", || self.supervisors().is_empty().then_some(()));
        }
    }
}

#[track_caller]
pub fn number_in(text: &str) -> String {
    text.strip_prefix("Job <").and_then(|rest| rest.split_once('>')).unwrap().0.into()
}

pub fn is_alive(pid: &str) -> bool {
    procfs::process::Process::new(pid.parse().unwrap()).is_ok_and(|process| process.is_alive())
}

/// What is in the names of a host's supervisors' files in /dev/shm.
pub fn spool_role(host: &str) -> String {
    format!("b-{:08x}", host.parse::<model::HostName>().unwrap().key() as u32)
}

/// The process may have gone.
pub fn send(pid: i32, signal: Signal) {
    nix::sys::signal::kill(Pid::from_raw(pid), signal).ok();
}

impl Ran {
    #[track_caller]
    pub fn refused_with(self, cause: &str) -> Self {
        assert!(self.code == Some(255) && self.err.contains(cause), "expected `{cause}`: {self:#?}");
        self
    }
}
