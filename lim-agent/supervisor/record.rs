//! The file that says which attempt a supervisor was last given.
//!
//! The agent writes it before it passes the attempt on. So a later agent knows the host's attempts without asking any
//! supervisor, and a supervisor that has to leave puts the attempt's end here.

use std::{
    fs::File,
    io,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use jobs::{
    AttemptId, DispatchStamp,
    protocol::{AgentReport, HeldAttempt, Launch},
};
use rpc::frames;
use serde::{Deserialize, Serialize};

/// Any user can put a link or a pipe under a name in /dev/shm that has been deleted.
const CAREFULLY: i32 = libc::O_NOFOLLOW | libc::O_NONBLOCK;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub attempt: HeldAttempt,
    pub stamp: DispatchStamp,
    /// The attempt's last report, once its supervisor has left without having delivered that.
    pub final_report: Option<AgentReport>,
}

fn if_own(file: File) -> io::Result<File> {
    if file.metadata()?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok(file)
}

impl Record {
    pub fn of(id: AttemptId, launch: &Launch) -> Self {
        let attempt = HeldAttempt { id, allocation: launch.allocation.clone() };
        Record { attempt, stamp: launch.stamp, final_report: None }
    }

    /// The record of the supervisor that has this socket.
    pub fn path_beside(socket: &Path) -> PathBuf {
        socket.with_added_extension("job")
    }

    pub fn open_for_writing(path: &Path) -> io::Result<File> {
        if_own(File::options().create(true).truncate(false).write(true).mode(0o600).custom_flags(CAREFULLY).open(path)?)
    }

    /// The frame's length says where it ends, so the rest of a longer record may stay in the file.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        Record::open_for_writing(path)?.write_all_at(&frames::frame(self), 0)
    }

    pub fn read(path: &Path) -> Option<Self> {
        let file = File::options().read(true).custom_flags(CAREFULLY).open(path).and_then(if_own).ok()?;
        frames::receive(file).ok()
    }
}
