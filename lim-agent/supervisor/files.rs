//! A job's input and output files.

use std::{
    fs::{self, File, OpenOptions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use jobs::{Redirect, Spec};
use model::JobId;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::{account::Account, command::Invocation, paths::Paths, pipes::Pipes};

/// One of a job's standard streams.
pub struct Stream {
    pub path: PathBuf,
    /// Nothing for a named pipe, which the job's own first process opens.
    file: Option<File>,
}

impl Stream {
    fn open(path: PathBuf, options: &mut OpenOptions) -> Result<Self> {
        let is_pipe = path.metadata().is_ok_and(|found| found.file_type().is_fifo());
        let file = if is_pipe { None } else { Some(open_without_waiting(&path, options)?) };
        Ok(Stream { path, file })
    }

    fn for_output(id: JobId, redirect: &Redirect, paths: &Paths, extension: &str) -> Result<Self> {
        let mut path = paths.of_file(&redirect.path);
        if path.as_os_str().as_bytes().ends_with(b"/") || path.is_dir() {
            path.push(format!("{}.{extension}", file_stem(id)));
        }
        if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
            fs::create_dir_all(folder).with_context(|| path.display().to_string())?;
        }
        let stream = Stream::open(path, File::options().create(true).append(true))?;
        if redirect.overwrites
            && let Some(file) = stream.regular_file()
        {
            file.set_len(0)?;
        }
        Ok(stream)
    }

    fn regular_file(&self) -> Option<&File> {
        self.file.as_ref().filter(|file| file.metadata().is_ok_and(|found| found.is_file()))
    }
}

/// Those that the job's options name.
pub struct Streams {
    input: Option<Stream>,
    pub output: Option<Stream>,
    pub errors: Option<Stream>,
}

impl Streams {
    pub fn open(id: JobId, spec: &Spec, paths: &Paths) -> Result<Self> {
        let input = spec.input.as_ref().map(|path| Stream::open(paths.of_file(path), File::options().read(true)));
        let input = input.transpose()?;
        let output = spec.output.as_ref().map(|redirect| Stream::for_output(id, redirect, paths, "out")).transpose()?;
        let errors = spec.errors.as_ref().map(|redirect| Stream::for_output(id, redirect, paths, "err")).transpose()?;
        Ok(Streams { input, output, errors })
    }

    /// The output, if it is a file that a report can be added to.
    pub fn regular_output(&self) -> io::Result<Option<File>> {
        self.output.as_ref().and_then(Stream::regular_file).map(File::try_clone).transpose()
    }

    /// A command with these streams. Errors go with the output unless they have a stream of their own.
    pub fn command_for(&self, invocation: Invocation) -> io::Result<Command> {
        let input = self.input.as_ref();
        let output = self.output.as_ref();
        let errors = self.errors.as_ref().or(output);
        let pipe = |stream: Option<&Stream>| Some(stream.filter(|stream| stream.file.is_none())?.path.clone());
        let stdio = |stream: Option<&Stream>| match stream.and_then(|stream| stream.file.as_ref()) {
            Some(file) => file.try_clone().map(Stdio::from),
            None => Ok(Stdio::null()),
        };
        let pipes = Pipes { input: pipe(input), output: pipe(output), errors: pipe(errors) };
        let mut command = pipes.before(invocation).command();
        command.stdin(stdio(input)?).stdout(stdio(output)?).stderr(stdio(errors)?);
        Ok(command)
    }
}

/// Where the output of a job with no `-o` goes, since there is no mail. Dropping it deletes the file if that is empty.
pub struct DefaultOutput {
    path: PathBuf,
    file: File,
    own: Account,
    other: Option<Account>,
}

impl DefaultOutput {
    /// In the first that the job may write in: its working folder, the home folder, or the temporary one.
    pub fn open(id: JobId, folder: &Path, own: &Account, other: Option<&Account>) -> Result<Self> {
        let open_in = |folder: &Path| {
            let path = folder.join(format!("lsf-{}.out", file_stem(id)));
            open_without_waiting(&path, File::options().create(true).append(true)).map(|file| (path, file))
        };
        // Any user may write there, so the name cannot be one that is known beforehand.
        let temporary = || {
            let (file, path) =
                tempfile::Builder::new().prefix(&format!("lsf-{}.", file_stem(id))).append(true).tempfile()?.keep()?;
            anyhow::Ok((path, file))
        };
        let (path, file) = open_in(folder)
            .or_else(|_| open_in(&other.unwrap_or(own).home))
            .or_else(|_| temporary())
            .context("there is no place for the output, so give -o")?;
        Ok(DefaultOutput { path, file, own: own.clone(), other: other.cloned() })
    }

    pub fn stream(&self) -> io::Result<Stream> {
        Ok(Stream { path: self.path.clone(), file: Some(self.file.try_clone()?) })
    }
}

impl Drop for DefaultOutput {
    fn drop(&mut self) {
        if self.file.metadata().is_ok_and(|file| file.len() == 0) {
            self.own.acting_for(self.other.as_ref(), || Ok(fs::remove_file(&self.path)?)).ok();
        }
    }
}

/// Opening must not wait, as it may for a device, or the job could not even be killed.
fn open_without_waiting(path: &Path, options: &mut OpenOptions) -> Result<File> {
    let file = options
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
        .with_context(|| path.display().to_string())?;
    let flags = OFlag::from_bits_retain(fcntl(&file, FcntlArg::F_GETFL)?);
    fcntl(&file, FcntlArg::F_SETFL(flags - OFlag::O_NONBLOCK))?;
    Ok(file)
}

fn file_stem(id: JobId) -> String {
    if id.index() == 0 { id.to_string() } else { format!("{}.{}", id.number(), id.index()) }
}
