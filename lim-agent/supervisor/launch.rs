//! From a dispatch to a process.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{Read, Write},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use jobs::{Redirect, protocol::Launch};
use model::JobId;
use nix::{
    fcntl::{AT_FDCWD, AtFlags},
    sys::stat::{Mode, umask},
    unistd::{AccessFlags, faccessat},
};
use tempfile::TempPath;

use super::{
    account::Account,
    environment,
    files::{UnaskedOutput, open, output},
    process, report,
};

/// A job's first process, and what lasts as long as the job.
pub struct Launched {
    pub pid: u32,
    /// The output file, if it gets a report.
    pub report: Option<File>,
    pub unasked: Option<UnaskedOutput>,
    _script: Option<TempPath>,
}

pub fn launch(id: JobId, launch: &Launch, own: &Account) -> Result<Launched> {
    let (spec, other) = (&launch.submitted.spec, own.other_for(&launch.submitted)?);
    let filled = |path: &str| {
        let path = PathBuf::from(path.replace("%J", &id.number().to_string()).replace("%I", &id.index().to_string()));
        path.strip_prefix("~").map_or(path.clone(), |rest| other.as_ref().unwrap_or(own).home.join(rest))
    };
    let folder: PathBuf =
        Path::new(&launch.submitted.folder).join(filled(spec.folder.as_deref().unwrap_or("."))).components().collect();
    umask(Mode::from_bits_truncate(launch.payload.umask));

    let (mut command, report, unasked, script) = own.acting_for(other.as_ref(), || {
        spec.folder
            .iter()
            .try_for_each(|_| fs::create_dir_all(&folder))
            .and(fs::metadata(folder.join(".")))
            .with_context(|| format!("the working folder {}", folder.display()))?;
        let file = |redirect: &Option<Redirect>, extension| {
            redirect
                .as_ref()
                .map(|redirect| output(id, &folder.join(filled(&redirect.path)), redirect.overwrites, extension))
                .transpose()
        };
        let (out, errors) = (file(&spec.output, "out")?, file(&spec.errors, "err")?);
        let input =
            spec.input.as_ref().map(|path| open(&folder.join(filled(path)), File::options().read(true))).transpose()?;
        let paths = [&out, &errors].map(|file| file.as_ref().map(|(path, _)| path.as_path()));
        let environment = environment::of(id, launch, other.as_ref().unwrap_or(own), &folder, paths);

        let mut script = None;
        let mut command = match launch.payload.script.as_deref() {
            Some(text) => {
                match launch.payload.script_path.as_deref().map(Path::new).filter(|path| is_unchanged(path, text)) {
                    Some(path) => interpreted(path, text, &spec.command),
                    None => interpreted(
                        script.insert(write_script(id, text).context("writing the script")?),
                        text,
                        &spec.command,
                    ),
                }
            }
            None => {
                let search_path = environment.get(OsStr::new("PATH"));
                search_path.and_then(|path| plain(&spec.command, path, &folder)).unwrap_or_else(|| shell(&spec.command))
            }
        };
        let wants_report =
            environment.get(OsStr::new("LSB_JOB_REPORT_MAIL")).is_none_or(|value| !value.eq_ignore_ascii_case("n"));
        command.env_clear().envs(environment);
        let copy = |file: Option<&File>| file.map(File::try_clone).transpose();
        let mut report = copy(
            out.as_ref()
                .map(|(_, file)| file)
                .filter(|file| wants_report && file.metadata().is_ok_and(|found| found.is_file())),
        )?;
        report
            .iter_mut()
            .try_for_each(|file| file.write_all(report::opening(id, launch, &folder).as_bytes()))
            .context("writing the output file")?;
        let stream = |file: Option<File>| file.map_or_else(Stdio::null, Stdio::from);
        let unasked = out.is_none().then(|| UnaskedOutput::open(id, &folder, own, other.as_ref())).transpose()?;
        let out = out.as_ref().map(|(_, file)| file).or(unasked.as_ref().map(|unasked| &unasked.file));
        let errors = errors.as_ref().map(|(_, file)| file).or(out);
        command.stdin(stream(input)).stdout(stream(copy(out)?)).stderr(stream(copy(errors)?));
        Ok((command, report, unasked, script))
    })?;

    match &other {
        Some(account) => process::run_as(&mut command, account, &folder)?,
        None => _ = command.current_dir(&folder),
    }
    let child = command.process_group(0).spawn().with_context(|| command.get_program().display().to_string())?;
    Ok(Launched { pid: child.id(), report, unasked, _script: script })
}

fn is_unchanged(path: &Path, text: &[u8]) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() == text.len() as u64)
        && fs::read(path).is_ok_and(|now| now == text)
}

fn write_script(id: JobId, text: &[u8]) -> std::io::Result<TempPath> {
    let mut file = tempfile::Builder::new().prefix(&format!("job{}.", id.number())).tempfile()?;
    file.write_all(text).map(|()| file.into_temp_path())
}

/// The `#!` line is read here and not by the kernel, so that /tmp may be mounted noexec.
fn interpreted(path: &Path, text: &[u8], arguments: &str) -> Command {
    let line = text.strip_prefix(b"#!").and_then(|rest| rest.split(|&byte| byte == b'\n').next()).unwrap_or(b"/bin/sh");
    let mut words =
        line.trim_ascii().splitn(2, u8::is_ascii_whitespace).map(|word| OsStr::from_bytes(word.trim_ascii()));
    let mut command = if arguments.is_empty() {
        Command::new(words.next().unwrap_or_default())
    } else {
        shell(&format!("exec \"$0\" \"$@\" {arguments}"))
    };
    command.args(words).arg(path);
    command
}

fn shell(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "--", line]);
    command
}

/// A line that a shell would only split at its blanks and run, without that shell.
fn plain(line: &str, search_path: &OsStr, folder: &Path) -> Option<Command> {
    let mut words = line.split(' ').filter(|word| !word.is_empty());
    let is_plain = line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _-./:=,+@%".contains(&byte));
    let name = words.next().filter(|name| is_plain && !name.contains('='))?;
    let places = std::env::split_paths(if name.contains('/') { OsStr::new("") } else { search_path });
    let is_runnable =
        |path: &PathBuf| faccessat(AT_FDCWD, path, AccessFlags::X_OK, AtFlags::AT_EACCESS).is_ok() && path.is_file();
    let program = places.map(|place| folder.join(place).join(name)).find(is_runnable)?;
    // A script with no `#!` line is for the shell to run.
    let mut start = [0; 2];
    File::open(&program)
        .and_then(|mut file| file.read_exact(&mut start))
        .ok()
        .filter(|()| [*b"#!", *b"\x7fE"].contains(&start))?;
    let mut command = Command::new(program);
    command.arg0(name).args(words);
    Some(command)
}
