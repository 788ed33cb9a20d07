//! One ELIM, on a thread of its own, so that nothing it does can hold up the agent.

use std::{
    io::{self, PipeReader, Read},
    os::{fd::AsFd, unix::process::CommandExt},
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam::channel::Sender;
use formats::elim::Parser;
use indexmap::{IndexMap, IndexSet};
use model::{Text, builtin};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::{SigSet, Signal, killpg},
    unistd::Pid,
};
use parking_lot::Mutex;
use rpc::Assignment;

/// The exit status by which an ELIM says that it has nothing to report here. Some hard-code the second.
const ABORT_VALUES: [i32; 2] = [97, 99];
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(90);
const SECOND: Duration = Duration::from_secs(1);
const MOST_REPORTS_PER_SECOND: usize = 1000;
const MOST_BYTES_PER_SECOND: usize = 4 << 20;
/// With this, all of a host's ELIMs together fit in one report to the master.
const MOST_VALUE_BYTES: usize = 24 << 10;

/// What to run, and how. An ELIM is restarted when this changes.
#[derive(Clone, PartialEq)]
pub struct Program {
    pub name: Text,
    pub path: PathBuf,
    pub modified: Option<std::time::SystemTime>,
    /// An `eslim`: its first report gives static values, and ends it.
    pub is_static: bool,
    pub is_on_master: bool,
    pub assignment: Assignment,
}

/// What an ELIM has said since it last started.
#[derive(Default)]
pub struct State {
    /// Each value, and when it came.
    pub values: IndexMap<Text, (Text, Instant)>,
    pub reported: Option<Instant>,
    pub restarts: u32,
}

pub type SharedState = Arc<Mutex<State>>;

enum Ending {
    /// It is not to run again.
    Finished,
    Fault(String),
}

pub struct Supervisor {
    pub program: Program,
    pub state: SharedState,
    /// Told whenever a value changes.
    pub changed: Sender<()>,
    /// Closed when the ELIM is no longer wanted.
    pub wanted: PipeReader,
}

impl Supervisor {
    pub fn run(self) {
        let (name, mut pause, mut skipped) =
            (self.program.name.escape_debug().to_string(), FIRST_PAUSE, IndexSet::new());
        loop {
            let start = Instant::now();
            let ending = match self.spawn() {
                Ok((mut child, output)) => {
                    let ending = self
                        .listen(&mut child, output, &mut skipped)
                        .unwrap_or_else(|cause| Ending::Fault(cause.to_string()));
                    self.forget_values(&ending);
                    if end(&mut child).is_some_and(|code| ABORT_VALUES.contains(&code)) {
                        Ending::Finished
                    } else {
                        ending
                    }
                }
                Err(cause) => Ending::Fault(format!("cannot be started: {cause}")),
            };
            let Ending::Fault(fault) = ending else { return };
            let restarts = self.state.lock().restarts;
            if self.program.is_static
                || self.program.assignment.settings.most_restarts.is_some_and(|most| restarts >= most)
            {
                return tracing::warn!("{name} {fault}; its values are unknown, and it is not restarted");
            }
            pause = if start.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { pause };
            tracing::warn!("{name} {fault}; its values are unknown until it is restarted in {pause:?}");
            if self.wait(None, pause).is_none() {
                return;
            }
            pause = (2 * pause).min(LONGEST_PAUSE);
            self.state.lock().restarts += 1;
        }
    }

    #[expect(unsafe_code, reason = "the only way to act in the child before it runs the program")]
    fn spawn(&self) -> io::Result<(Child, ChildStdout)> {
        let mut command = Command::new(&self.program.path);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).process_group(0);
        command.env("LSF_MASTER", if self.program.is_on_master { "Y" } else { "N" });
        command
            .env("LSF_RESOURCES", self.program.assignment.resources.join(" "))
            .env("ELIM_ABORT_VALUE", ABORT_VALUES[0].to_string());
        if let Some(folder) = self.program.path.parent() {
            command.env("LSF_SERVERDIR", folder).current_dir(folder);
        }
        // It must hear the signals that the agent has blocked, and end even if the agent is killed.
        let prepare =
            || Ok(SigSet::empty().thread_set_mask().and_then(|()| nix::sys::prctl::set_pdeathsig(Signal::SIGKILL))?);
        // SAFETY: between fork and exec the closure makes two system calls, and neither allocates nor locks.
        let mut child = unsafe { command.pre_exec(prepare) }.spawn()?;
        let output = child.stdout.take().expect("it was asked for");
        Ok((child, output))
    }

    /// Waits for up to `time`, and says whether there is output; nothing if the ELIM is no longer wanted.
    fn wait(&self, output: Option<&ChildStdout>, time: Duration) -> Option<bool> {
        let files = [Some(self.wanted.as_fd()), output.map(AsFd::as_fd)];
        let mut files: Vec<_> = files.into_iter().flatten().map(|file| PollFd::new(file, PollFlags::POLLIN)).collect();
        poll(&mut files, PollTimeout::try_from(time).unwrap_or(PollTimeout::MAX)).ok();
        let is_ready = |index: usize| files.get(index).and_then(PollFd::any) == Some(true);
        (!is_ready(0)).then(|| is_ready(1))
    }

    fn listen(&self, child: &mut Child, mut output: ChildStdout, skipped: &mut IndexSet<Text>) -> io::Result<Ending> {
        let (block_time, fault) =
            (self.program.assignment.settings.block_time, |fault: &str| Ok(Ending::Fault(fault.into())));
        let (mut parser, mut buffer) = (Parser::default(), [0; 4096]);
        let mut deadline = self.program.is_static.then(|| Instant::now() + LONGEST_PAUSE);
        let (mut second, mut bytes, mut reports) = (Instant::now(), 0, 0);
        loop {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return fault("did not finish a report in time");
            }
            let patience = deadline.map_or(SECOND, |deadline| (deadline - Instant::now()).min(SECOND));
            let read = match self.wait(Some(&output), patience + Duration::from_millis(1)) {
                None => return Ok(Ending::Finished),
                // A child of its own can keep the pipe open after it has gone.
                Some(false) if child.try_wait()?.is_some() => 0,
                Some(false) => continue,
                Some(true) => output.read(&mut buffer)?,
            };
            if second.elapsed() > SECOND {
                (second, bytes, reports) = (Instant::now(), 0, 0);
            }
            // The end of the output also ends its last word.
            for &byte in if read == 0 { b" " } else { &buffer[..read] } {
                match parser.push(byte).and_then(|report| report.map(|report| self.take(report, skipped)).transpose()) {
                    Err(cause) => return fault(&cause),
                    Ok(Some(())) if self.program.is_static => return Ok(Ending::Finished),
                    Ok(Some(())) => (reports, deadline) = (reports + 1, None),
                    Ok(None) => {}
                }
            }
            bytes += read;
            deadline = deadline.or_else(|| parser.is_mid_report().then(|| Instant::now() + block_time));
            if read == 0 {
                return fault("ended");
            } else if reports > MOST_REPORTS_PER_SECOND || bytes > MOST_BYTES_PER_SECOND {
                return fault("floods");
            }
        }
    }

    fn take(&self, report: Vec<(Text, Text)>, skipped: &mut IndexSet<Text>) -> Result<(), String> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let mut has_changed = state.reported.replace(now).is_none();
        for (name, value) in report {
            let is_index = builtin::load_index(&name).is_some();
            if self.program.is_static || is_index || self.program.assignment.resources.binary_search(&name).is_ok() {
                has_changed |= state.values.insert(name, (value.clone(), now)).is_none_or(|(old, _)| old != value);
            } else if skipped.len() < 100 && skipped.insert(name.clone()) {
                tracing::warn!(
                    "{:?} reports {name:?}, which lsf.shared and the ResourceMap do not ask of this host",
                    self.program.name
                );
            }
        }
        if state.values.iter().map(|(name, (value, _))| name.len() + value.len() + 8).sum::<usize>() > MOST_VALUE_BYTES
        {
            state.values.clear();
            return Err(format!("reports more than {MOST_VALUE_BYTES} bytes of values"));
        }
        has_changed.then(|| self.changed.try_send(()));
        Ok(())
    }

    fn forget_values(&self, ending: &Ending) {
        if matches!(ending, Ending::Fault(_)) {
            let mut state = self.state.lock();
            (state.values, state.reported) = Default::default();
            self.changed.try_send(()).ok();
        }
    }
}

/// Ends an ELIM and all that it started, gently first, and returns its exit status if it exited.
fn end(child: &mut Child) -> Option<i32> {
    let group = Pid::from_raw(child.id() as i32);
    let mut has_ended = |milliseconds| {
        let deadline = Instant::now() + Duration::from_millis(milliseconds);
        while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        !matches!(child.try_wait(), Ok(None))
    };
    // One that has closed its output is about to exit, and its status matters.
    if !has_ended(50) {
        killpg(group, Signal::SIGTERM).ok();
        has_ended(500);
    }
    killpg(group, Signal::SIGKILL).ok();
    child.wait().ok()?.code()
}
