//! From a dispatch to a process.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::Write,
    os::unix::process::CommandExt,
    path::Path,
    process::Command,
    sync::LazyLock,
};

use anyhow::{Context, Result};
use jobs::protocol::Launch;
use model::JobId;
use nix::sys::{
    resource::{RLIM_INFINITY, Resource, getrlimit},
    stat::{Mode, umask},
};
use tempfile::TempPath;

use super::{
    account::Account,
    command::Invocation,
    environment::{self, Environment},
    files::{DefaultOutput, Streams},
    paths::Paths,
    process, report,
};

/// A job's first process, and what lasts as long as the job.
pub struct Launched {
    pub pid: u32,
    /// The output file, if it gets a report.
    pub report: Option<File>,
    pub default_output: Option<DefaultOutput>,
    _script: Option<TempPath>,
}

pub fn launch(id: JobId, launch: &Launch, own: &Account) -> Result<Launched> {
    let other = own.other_for(&launch.submitted)?;
    let paths = Paths::new(id, launch, &other.as_ref().unwrap_or(own).home);
    umask(Mode::from_bits_truncate(launch.payload.umask));
    limit_resident_size(launch)?;
    let (mut command, mut launched) =
        own.acting_for(other.as_ref(), || prepare(id, launch, &paths, own, other.as_ref()))?;
    match &other {
        Some(account) => process::run_as(&mut command, account, &paths.folder)?,
        None => {
            command.current_dir(&paths.folder);
        }
    }
    let child = command.process_group(0).spawn().with_context(|| command.get_program().display().to_string())?;
    launched.pid = child.id();
    Ok(launched)
}

/// Linux takes `RLIMIT_RSS` only as a hint, so the supervisor can set it on itself for the job to inherit.
fn limit_resident_size(launch: &Launch) -> Result<()> {
    static INHERITED: LazyLock<u64> =
        LazyLock::new(|| getrlimit(Resource::RLIMIT_RSS).map_or(RLIM_INFINITY, |(soft, _)| soft));
    let inherited = *INHERITED;
    let bytes = match launch.submitted.effective.memory_limit {
        Some(limit) if launch.memory_enforcement.limits_each_process => limit.0.saturating_mul(1024),
        _ => inherited,
    };
    Ok(process::set_soft_limit(Resource::RLIMIT_RSS, bytes)?)
}

/// Does all that touches files, which it must do with the rights of the job's owner.
fn prepare(
    id: JobId,
    launch: &Launch,
    paths: &Paths,
    own: &Account,
    other: Option<&Account>,
) -> Result<(Command, Launched)> {
    let spec = &launch.submitted.spec;
    let folder = &paths.folder;
    let at_folder = || format!("the working folder {}", folder.display());
    if spec.folder.is_some() {
        fs::create_dir_all(folder).with_context(at_folder)?;
    }
    fs::metadata(folder.join(".")).with_context(at_folder)?;

    let mut streams = Streams::open(id, spec, paths)?;
    let environment = environment::of(id, launch, other.unwrap_or(own), folder, &streams);
    let mut launched = Launched { pid: 0, report: None, default_output: None, _script: None };
    let invocation = match launch.payload.script.as_deref() {
        None => Invocation::of_line(&spec.command, &environment, folder),
        Some(text) => {
            match launch.payload.script_path.as_deref().map(Path::new).filter(|path| is_unchanged(path, text)) {
                Some(path) => Invocation::of_script(path, text, &spec.command),
                None => {
                    let copy = launched._script.insert(write_script(id, text).context("writing the script")?);
                    Invocation::of_script(copy, text, &spec.command)
                }
            }
        }
    };
    if spec.output.is_none() {
        let output = launched.default_output.insert(DefaultOutput::open(id, folder, own, other)?);
        streams.output = Some(output.stream()?);
    } else if wants_report(&environment) {
        launched.report = streams.regular_output()?;
    }
    if let Some(file) = &mut launched.report {
        file.write_all(report::opening(id, launch, folder).as_bytes()).context("writing the output file")?;
    }
    let mut command = streams.command_for(invocation)?;
    command.env_clear().envs(environment);
    Ok((command, launched))
}

fn wants_report(environment: &Environment) -> bool {
    environment.get(OsStr::new("LSB_JOB_REPORT_MAIL")).is_none_or(|value| !value.eq_ignore_ascii_case("n"))
}

fn is_unchanged(path: &Path, text: &[u8]) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() == text.len() as u64)
        && fs::read(path).is_ok_and(|now| now == text)
}

fn write_script(id: JobId, text: &[u8]) -> std::io::Result<TempPath> {
    let mut file = tempfile::Builder::new().prefix(&format!("job{}.", id.number())).tempfile()?;
    file.write_all(text).map(|()| file.into_temp_path())
}
