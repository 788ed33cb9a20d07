//! The site's own programs that report resources: `elim.*` for as long as the agent runs, and `eslim.*` once.

mod process;

use std::{
    io::PipeWriter,
    path::Path,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use crossbeam::channel::Sender;
use itertools::Itertools;
use model::{Text, bookkeeping::MAX_ELIMS};
use nix::unistd::{AccessFlags, access};
use process::{Program, SharedState, Supervisor};
use rpc::{Assignment, Externals};

struct Running {
    program: Program,
    state: SharedState,
    /// Closing it ends the program.
    _wanted: PipeWriter,
    thread: JoinHandle<()>,
}

pub struct Elims {
    running: Vec<Running>,
    changed: Sender<()>,
    is_on_master: bool,
    /// The restarts of those that are no longer run.
    past_restarts: u64,
}

impl Elims {
    pub fn new(changed: Sender<()>, is_on_master: bool) -> Self {
        Elims { running: Vec::new(), changed, is_on_master, past_restarts: 0 }
    }

    /// Runs the programs in `folder`. One that already runs just so is left alone.
    pub fn run(&mut self, folder: Option<&Path>, assignment: &Assignment) {
        let programs = folder.map_or(Vec::new(), |folder| self.programs_in(folder, assignment));
        for old in self.running.extract_if(.., |running| !programs.contains(&running.program)) {
            self.past_restarts += u64::from(old.state.lock().restarts);
        }
        for program in programs {
            if self.running.iter().all(|running| running.program != program) {
                let name = program.name.clone();
                self.running
                    .extend(self.start(program).inspect_err(|cause| tracing::error!("cannot run {name:?}: {cause}")));
            }
        }
    }

    fn start(&self, program: Program) -> std::io::Result<Running> {
        let ((reader, wanted), state) = (std::io::pipe()?, SharedState::default());
        let supervisor = Supervisor {
            program: program.clone(),
            state: state.clone(),
            changed: self.changed.clone(),
            wanted: reader,
        };
        Ok(Running { program, state, _wanted: wanted, thread: std::thread::Builder::new().spawn(|| supervisor.run())? })
    }

    fn programs_in(&self, folder: &Path, assignment: &Assignment) -> Vec<Program> {
        let files = std::fs::read_dir(folder)
            .inspect_err(|cause| tracing::warn!("no ELIM runs: LSF_SERVERDIR {}: {cause}", folder.display()));
        let program = |file: std::fs::DirEntry| {
            let (name, path) = (file.file_name().to_string_lossy().replace(char::is_whitespace, "_"), file.path());
            let is_static = name.starts_with("eslim.");
            (is_static || name == "elim" || name.starts_with("elim.")).then_some(())?;
            access(&path, AccessFlags::X_OK)
                .inspect_err(|_| tracing::warn!("{name:?} is not run, since it is not executable"))
                .ok()?;
            let mut assignment = assignment.clone();
            assignment.resources.retain(|_| !is_static);
            let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
            Some(Program {
                name: format!("{name:.100}").into(),
                path,
                modified,
                is_static,
                is_on_master: self.is_on_master,
                assignment,
            })
        };
        let mut programs = files
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(program)
            .sorted_by(|a, b| a.name.cmp(&b.name))
            .collect_vec();
        for extra in programs.drain(MAX_ELIMS.min(programs.len())..) {
            tracing::warn!("{:?} is not run: a host has at most {MAX_ELIMS} ELIMs", extra.name);
        }
        programs
    }

    /// The newest believed value of each resource, from the `eslim`s or from the others.
    fn values(&self, is_static: bool) -> Vec<(Text, Text)> {
        let mut values = Vec::new();
        for Running { program, state, .. } in
            self.running.iter().filter(|running| running.program.is_static == is_static)
        {
            let (state, max_age) = (state.lock(), program.assignment.settings.max_age.filter(|_| !is_static));
            if state.reported.is_some_and(|time| time.elapsed() <= max_age.unwrap_or(Duration::MAX)) {
                values.extend(
                    state
                        .values
                        .iter()
                        .map(|(name, (value, time))| (name.clone(), std::cmp::Reverse(*time), value.clone())),
                );
            }
        }
        values.sort_unstable();
        values.into_iter().dedup_by(|newest, older| newest.0 == older.0).map(|(name, _, value)| (name, value)).collect()
    }

    pub fn static_values(&self) -> Vec<(Text, Text)> {
        self.values(true)
    }

    /// What the ELIMs have said, and the seconds from each one's last report until `now`.
    pub fn externals(&self, now: Instant) -> (Externals, Vec<f64>) {
        let elims = || self.running.iter().filter(|running| !running.program.is_static);
        let restarts = self.past_restarts + elims().map(|elim| u64::from(elim.state.lock().restarts)).sum::<u64>();
        let ages = elims().map(|elim| elim.state.lock().reported.map_or(f64::NAN, |time| (now - time).as_secs_f64()));
        (
            Externals {
                elims: elims().map(|elim| elim.program.name.clone()).collect(),
                values: self.values(false),
                restarts,
            },
            ages.collect(),
        )
    }
}

impl Drop for Elims {
    /// Gives the programs time to end, but does not wait on one that the kernel cannot kill.
    fn drop(&mut self) {
        let threads = self.running.drain(..).map(|running| running.thread).collect_vec();
        let deadline = Instant::now() + Duration::from_secs(2);
        while !threads.iter().all(JoinHandle::is_finished) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
