//! A job's input and output files.

use std::{
    fs::{self, File, OpenOptions},
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use model::JobId;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::account::Account;

/// Where the output of a job with no `-o` goes, since there is no mail. Dropping it deletes the file if that is empty.
pub struct UnaskedOutput {
    path: PathBuf,
    pub file: File,
    own: Account,
    other: Option<Account>,
}

impl UnaskedOutput {
    /// In the first that the job may write in: its working folder, the home folder, or the temporary one.
    pub fn open(id: JobId, folder: &Path, own: &Account, other: Option<&Account>) -> Result<Self> {
        let open_in = |folder: &Path| {
            let path = folder.join(format!("lsf-{}.out", file_stem(id)));
            open(&path, File::options().create(true).append(true)).map(|file| (path, file))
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
        Ok(UnaskedOutput { path, file, own: own.clone(), other: other.cloned() })
    }
}

impl Drop for UnaskedOutput {
    fn drop(&mut self) {
        if self.file.metadata().is_ok_and(|file| file.len() == 0) {
            self.own.acting_for(self.other.as_ref(), || Ok(fs::remove_file(&self.path)?)).ok();
        }
    }
}

/// Opening must not wait, as it would for a pipe, or the job could not even be killed.
pub fn open(path: &Path, options: &mut OpenOptions) -> Result<File> {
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

pub fn output(id: JobId, path: &Path, overwrites: bool, extension: &str) -> Result<(PathBuf, File)> {
    let is_folder = path.as_os_str().as_bytes().ends_with(b"/") || path.is_dir();
    let path = if is_folder { path.join(format!("{}.{extension}", file_stem(id))) } else { path.into() };
    path.parent().into_iter().try_for_each(fs::create_dir_all).with_context(|| path.display().to_string())?;
    let file = open(&path, File::options().create(true).append(true))?;
    if overwrites && file.metadata()?.is_file() {
        file.set_len(0)?;
    }
    Ok((path, file))
}
