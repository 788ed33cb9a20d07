//! What a job holds.

use model::HostIndex;
use smallvec::SmallVec;

use crate::BucketId;

/// Some of a job's tasks on one host. One with no tasks only keeps the host from other jobs.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// Nothing once the host has left the cluster.
    pub host: Option<HostIndex>,
    pub tasks: u32,
    pub need: u32,
    pub choice: u16,
    pub is_exclusive: bool,
}

impl Share {
    /// As the last of a job's shares, on a host that is not its first.
    #[inline]
    pub fn after_another(self) -> [Share; 2] {
        [Share { host: None, tasks: 0, ..self }, self]
    }
}

pub type Shares = SmallVec<[Share; 1]>;

#[derive(Debug)]
pub struct Running {
    pub bucket: BucketId,
    pub shares: Shares,
    pub submitted: u64,
    pub started: u64,
    /// Under backfill, the time by which it is taken to have ended.
    pub until: u64,
}
