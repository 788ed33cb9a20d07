use std::{
    fmt,
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt},
    os::unix::net::UnixStream,
    path::PathBuf,
    time::SystemTime,
};

use nix::unistd::geteuid;

use crate::Error;

pub(crate) const FOLDER: &str = "/dev/shm";
/// Anyone may read, and only the owner write.
pub(crate) const PUBLIC_MODE: u32 = 0o644;

/// The part of a file's name that nobody else can guess.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId(pub u64);

impl FileId {
    /// A new one, never 0.
    pub fn random() -> Self {
        // A keyed hash whose key comes from the kernel: past ids say nothing of the next.
        FileId(RandomState::new().hash_one(()) | 1)
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The files of one cluster, named `loadstone.CLUSTER@ID.ROLE`.
#[derive(Clone, Debug)]
pub struct Namespace {
    cluster: String,
    administrator: Option<u32>,
}

impl Namespace {
    /// The files of `cluster` that belong to root, to this account or to the `administrator`'s.
    pub fn new(cluster: &str, administrator: Option<u32>) -> Result<Self, Error> {
        let is_plain = cluster.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        if !is_plain || !(1..=60).contains(&cluster.len()) {
            return Err(Error::ClusterName(cluster.into()));
        }
        Ok(Namespace { cluster: cluster.into(), administrator })
    }

    /// The cluster's name.
    pub fn cluster(&self) -> &str {
        &self.cluster
    }

    /// The cluster's files that a trusted account owns.
    pub fn list(&self) -> Result<Vec<Entry>, Error> {
        Ok(self.list_all()?.into_iter().filter(|entry| self.trusts(entry.owner)).collect())
    }

    /// A connection to whoever listens in `role`.
    pub fn connect(&self, role: &str) -> Option<UnixStream> {
        self.list().ok()?.iter().filter(|entry| entry.role == role).find_map(|entry| entry.connect().ok())
    }

    /// An account that is not trusted and has files under this cluster's name.
    pub fn stranger(&self) -> Option<u32> {
        self.list_all().ok()?.into_iter().map(|entry| entry.owner).find(|&owner| !self.trusts(owner))
    }

    /// The file of the same owner as `entry` with another id and role.
    pub fn sibling(&self, entry: &Entry, id: FileId, role: &str) -> Entry {
        Entry { path: self.path(id, role), id, role: role.into(), ..*entry }
    }

    /// Where the file with this id and role would be.
    pub fn path(&self, id: FileId, role: &str) -> PathBuf {
        format!("{FOLDER}/{}{id}.{role}", self.prefix()).into()
    }

    fn prefix(&self) -> String {
        format!("loadstone.{}@", self.cluster)
    }

    /// Whether this is root, this account or the administrator's.
    pub fn trusts(&self, owner: u32) -> bool {
        owner == 0 || owner == geteuid().as_raw() || Some(owner) == self.administrator
    }

    fn list_all(&self) -> Result<Vec<Entry>, Error> {
        let prefix = self.prefix();
        let describe = |file: fs::DirEntry| {
            let name = file.file_name().into_string().ok()?;
            let (id, role) = name.strip_prefix(&prefix)?.split_once('.')?;
            let id = FileId(u64::from_str_radix(id, 16).ok()?);
            let metadata = file.metadata().ok().filter(|found| found.is_file() || found.file_type().is_socket())?;
            let (owner, bytes, modified) = (metadata.uid(), metadata.len(), metadata.modified().ok()?);
            Some(Entry { path: file.path(), id, role: role.into(), owner, bytes, modified })
        };
        Ok(fs::read_dir(FOLDER).map_err(Error::at(FOLDER))?.flatten().filter_map(describe).collect())
    }
}

/// One of a cluster's files, as it was when listed.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Where it is.
    pub path: PathBuf,
    /// The random part of its name.
    pub id: FileId,
    /// The last part of its name.
    pub role: String,
    /// Its owner's uid.
    pub owner: u32,
    /// Its size.
    pub bytes: u64,
    /// When it was made.
    pub modified: SystemTime,
}

impl Entry {
    /// Whether this account owns it.
    pub fn is_mine(&self) -> bool {
        self.owner == geteuid().as_raw()
    }

    /// Whether it belongs to the scheduler or to running jobs, and so does not come and go with the tables.
    pub fn is_about_jobs(&self) -> bool {
        self.role.starts_with("b-")
    }

    /// Connects to a socket, if its listener is still the account that was listed.
    pub fn connect(&self) -> std::io::Result<UnixStream> {
        let stream = UnixStream::connect(&self.path)?;
        let listener = nix::sys::socket::getsockopt(&stream, nix::sys::socket::sockopt::PeerCredentials)?.uid();
        if listener == self.owner { Ok(stream) } else { Err(std::io::ErrorKind::PermissionDenied.into()) }
    }

    /// Deletes it. Whoever has it mapped keeps what they have.
    pub fn remove(&self) -> Result<(), Error> {
        match fs::remove_file(&self.path).map_err(Error::at(&self.path)) {
            Err(error) if !error.is_missing() => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) fn open(&self, write: bool) -> Result<File, Error> {
        // Since the listing, the name may have passed to a stranger's file, link or pipe.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).write(write).custom_flags(flags).open(&self.path);
        let file = file.map_err(Error::at(&self.path))?;
        let metadata = file.metadata().map_err(Error::at(&self.path))?;
        if !metadata.is_file() || metadata.uid() != self.owner || metadata.mode() & 0o022 != 0 {
            return Err(Error::Untrusted(self.path.clone()));
        }
        Ok(file)
    }
}
