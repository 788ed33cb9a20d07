use std::{
    fs::{self, File, Permissions},
    os::{
        fd::AsRawFd,
        unix::{
            fs::{OpenOptionsExt, PermissionsExt},
            net::UnixStream,
        },
    },
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use nix::fcntl::{AT_FDCWD, AtFlags, FcntlArg, fcntl};

use crate::{
    Entry, Error, FileId, Namespace,
    namespace::{FOLDER, PUBLIC_MODE},
};

const CLAIM: &str = "claim";
const CLAIM_PATIENCE: Duration = Duration::from_secs(60);

/// An empty file that shows that its maker is alive: the kernel drops the file's write lock when the process ends,
/// however it ends. Unlike a pid, that cannot be reused and means the same in every container.
#[derive(Debug)]
pub struct Presence {
    locked: Option<File>,
    path: PathBuf,
}

impl Entry {
    /// Whether it is the presence of a living process, or a socket on which one listens.
    pub fn is_in_use(&self) -> bool {
        Presence::is_held(self) || UnixStream::connect(&self.path).is_ok()
    }
}

impl Presence {
    /// Announces this process as `id` in `role`.
    pub fn announce(names: &Namespace, id: FileId, role: &str) -> Result<Self, Error> {
        let path = names.path(id, &format!("{role}-{}", std::process::id()));
        Ok(Presence { locked: Some(create_locked(&path)?), path })
    }

    /// Waits to be the only one who may create, replace or delete the cluster's segments.
    ///
    /// A lock under an agreed name could be taken by any user. Instead each contender announces itself and then
    /// looks for others: of two, at least one sees the other, and backs off.
    pub fn claim(names: &Namespace) -> Result<Self, Error> {
        let deadline = Instant::now() + CLAIM_PATIENCE;
        loop {
            let id = FileId::random();
            let claim = Presence::announce(names, id, CLAIM)?;
            match Presence::living(names, CLAIM)?.into_iter().find(|(other, _)| *other != id) {
                None => return Ok(claim),
                Some((_, pid)) if Instant::now() > deadline => return Err(Error::Busy(pid)),
                Some(_) => drop(claim),
            }
            std::thread::sleep(Duration::from_micros(fastrand::u64(..20_000)));
        }
    }

    /// The id and pid of each living process in `role`.
    pub fn living(names: &Namespace, role: &str) -> Result<Vec<(FileId, u32)>, Error> {
        let living = |entry: Entry| {
            let pid = entry.role.strip_prefix(role)?.strip_prefix('-')?.parse().ok()?;
            Presence::is_held(&entry).then_some((entry.id, pid))
        };
        Ok(names.list()?.into_iter().filter_map(living).collect())
    }

    /// Whether the file is the presence of a living process.
    pub(crate) fn is_held(entry: &Entry) -> bool {
        // Asking about a read lock finds only write locks, which a stranger with read access cannot take.
        let mut probe = whole_file(libc::F_RDLCK);
        let asked = entry.open(false).is_ok_and(|file| fcntl(&file, FcntlArg::F_OFD_GETLK(&mut probe)).is_ok());
        asked && i32::from(probe.l_type) != libc::F_UNLCK
    }

    /// Puts the file back if someone else deleted it.
    pub fn restore(&mut self) -> Result<(), Error> {
        if self.locked.is_some() && !self.path.exists() {
            self.locked = Some(create_locked(&self.path)?);
        }
        Ok(())
    }

    /// Deletes the file for good.
    pub fn withdraw(&mut self) {
        // If this fails the file is unlocked, which means the same, and the next writer sweeps it away.
        fs::remove_file(&self.path).ok();
        self.locked = None;
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.withdraw();
    }
}

fn create_locked(path: &Path) -> Result<File, Error> {
    // The file is locked before it has a name, so nobody sees it unlocked or gets to lock it first.
    let file = File::options().write(true).custom_flags(libc::O_TMPFILE).open(FOLDER).map_err(Error::at(FOLDER))?;
    fcntl(&file, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_WRLCK))).map_err(Error::at(path))?;
    file.set_permissions(Permissions::from_mode(PUBLIC_MODE)).map_err(Error::at(path))?;
    let nameless = format!("/proc/self/fd/{}", file.as_raw_fd());
    nix::unistd::linkat(AT_FDCWD, nameless.as_str(), AT_FDCWD, path, AtFlags::AT_SYMLINK_FOLLOW)
        .map_err(Error::at(path))?;
    Ok(file)
}

fn whole_file(lock_type: i32) -> libc::flock {
    libc::flock { l_type: lock_type as i16, l_whence: libc::SEEK_SET as i16, l_start: 0, l_len: 0, l_pid: 0 }
}
