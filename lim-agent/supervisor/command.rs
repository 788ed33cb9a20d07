//! The program that a job's first process runs.
//!
//! A line that is only a program and its arguments is run directly. Any other gets a shell in front of it, which is
//! bash where there is one: dash drops exported functions, and variables whose names it could not have set.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::Read,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use formats::bsub::{is_plain, quoted};
use nix::{
    fcntl::{AT_FDCWD, AtFlags},
    sys::signal::Signal,
    unistd::{AccessFlags, faccessat},
};
use procfs::process::Process;

use super::environment::Environment;

/// What the front shell runs, with the job's line as `$1`. Like LSF, it waits for the line's background jobs.
const FRONT_SHELL_SCRIPT: &str = r#"trap exit PWR; trap 'exit 130' VTALRM; eval "shift; $1"; set -- $?; wait; exit $1"#;
/// Has the front shell exit once its current command has, with that command's status.
pub const EXIT_AS_COMMAND: Signal = Signal::SIGPWR;
/// The same, with the status of a command that SIGINT has ended.
pub const EXIT_INTERRUPTED: Signal = Signal::SIGVTALRM;

/// A program and its arguments.
pub struct Invocation {
    pub program: OsString,
    /// The first is the name under which it runs.
    pub arguments: Vec<OsString>,
}

impl Invocation {
    /// For a command line, whose programs are looked for as a shell in `folder` would.
    pub fn of_line(line: &str, environment: &Environment, folder: &Path) -> Self {
        let direct = || {
            let words = plain_words(line)?;
            let program = find_program(words.first()?, environment, folder)?.into();
            Some(Invocation { program, arguments: words.into_iter().map(OsString::from).collect() })
        };
        direct().unwrap_or_else(|| Invocation::through_shell("sh".into(), line.into()))
    }

    /// For a script that holds `text`, where `rest` follows its name on the command line.
    ///
    /// The `#!` line is read here and not by the kernel, so that /tmp may be mounted noexec.
    pub fn of_script(path: &Path, text: &[u8], rest: &str) -> Self {
        let spelt = |word: &OsStr| quoted(&word.to_string_lossy());
        let Some(line) = text.strip_prefix(b"#!").and_then(|after| after.split(|&byte| byte == b'\n').next()) else {
            return Invocation::through_shell(path.into(), format!(". {} {rest}", spelt(path.as_os_str())));
        };
        let interpreter = line.trim_ascii().splitn(2, u8::is_ascii_whitespace);
        let mut arguments: Vec<OsString> =
            interpreter.map(|word| OsStr::from_bytes(word.trim_ascii()).into()).collect();
        arguments.push(path.into());
        let Some(words) = plain_words(rest) else {
            let start: Vec<_> = arguments.iter().map(|word| spelt(word)).collect();
            return Invocation::through_shell("sh".into(), format!("{} {rest}", start.join(" ")));
        };
        arguments.extend(words.into_iter().map(OsString::from));
        Invocation { program: arguments[0].clone(), arguments }
    }

    /// `name` is the shell's `$0`.
    fn through_shell(name: OsString, line: String) -> Self {
        // With SSH_CLIENT in its environment, bash would read ~/.bashrc.
        let shell: &[&str] = if Path::new("/bin/bash").exists() { &["/bin/bash", "--norc"] } else { &["/bin/sh"] };
        let mut arguments: Vec<OsString> =
            shell.iter().chain(&["-c", FRONT_SHELL_SCRIPT]).map(OsString::from).collect();
        arguments.extend([name, line.into()]);
        Invocation { program: arguments[0].clone(), arguments }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        if let Some((name, arguments)) = self.arguments.split_first() {
            command.arg0(name).args(arguments);
        }
        command
    }
}

/// Whether a process is the front shell, or a subshell of it.
pub fn is_front_shell(pid: i32) -> bool {
    let words = Process::new(pid).and_then(|process| process.cmdline()).unwrap_or_default();
    words.iter().take(4).any(|word| word == FRONT_SHELL_SCRIPT)
}

/// The words of a line that a shell would only split at its blanks and take the single quotes off.
fn plain_words(line: &str) -> Option<Vec<String>> {
    let is_plain_text = |text: &str| text.chars().all(|c| c == ' ' || is_plain(c));
    // A quote within a quoted word is written `'\''`, and changes nothing about what is quoted.
    let simplified = line.replace(r"'\''", "");
    let mut unquoted = simplified.split('\'').step_by(2);
    if unquoted.all(is_plain_text) { shlex::split(line) } else { None }
}

/// Nothing if a shell has to decide what the name means.
fn find_program(name: &str, environment: &Environment, folder: &Path) -> Option<PathBuf> {
    if name.contains('=') || environment.contains_key(OsStr::new(&format!("BASH_FUNC_{name}%%"))) {
        return None;
    }
    let search_path = if name.contains('/') { OsStr::new("") } else { environment.get(OsStr::new("PATH"))? };
    let is_runnable =
        |path: &PathBuf| faccessat(AT_FDCWD, path, AccessFlags::X_OK, AtFlags::AT_EACCESS).is_ok() && path.is_file();
    let program = std::env::split_paths(search_path).map(|place| folder.join(place).join(name)).find(is_runnable)?;
    // A script with no `#!` line is for the shell to run.
    let mut start = [0; 2];
    File::open(&program).and_then(|mut file| file.read_exact(&mut start)).ok()?;
    [*b"#!", *b"\x7fE"].contains(&start).then_some(program)
}
