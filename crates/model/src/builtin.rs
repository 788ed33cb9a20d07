//! The resources that every schema starts with, always under the same ids.

use crate::{Better, Kind, Resource, ResourceId};

macro_rules! builtins {
    ($($id:ident $name:literal $kind:ident $better:ident $dynamic:literal $description:literal;)*) => {
        #[expect(clippy::upper_case_acronyms)]
        enum Place { $($id),* }

        $(#[doc = $description] pub const $id: ResourceId = ResourceId(Place::$id as u32);)*

        /// How many there are.
        pub const COUNT: usize = [$($id),*].len();

        const NAMES: [&str; COUNT] = [$($name),*];

        pub(crate) fn resources() -> [Resource; COUNT] {
            [$(Resource {
                better: Better::$better,
                dynamic: $dynamic,
                consumable: LOAD_INDICES.contains(&$id),
                description: $description.into(),
                ..Resource::new($name, Kind::$kind)
            }),*]
        }
    };
}

builtins! {
    R15S     "r15s"     Number  Less    true  "Run queue length over 15 seconds";
    R1M      "r1m"      Number  Less    true  "Run queue length over 1 minute (alias: cpu)";
    R15M     "r15m"     Number  Less    true  "Run queue length over 15 minutes";
    UT       "ut"       Number  Less    true  "CPU use over 1 minute, from 0 to 1";
    PG       "pg"       Number  Less    true  "Pages swapped in and out per second";
    IO       "io"       Number  Less    true  "Local disk traffic in KB per second";
    LS       "ls"       Number  Less    true  "Users logged in (alias: login)";
    IT       "it"       Number  More    true  "Minutes since a terminal was used (alias: idle)";
    TMP      "tmp"      Number  More    true  "Free space in /tmp, in MB";
    SWP      "swp"      Number  More    true  "Free swap space in MB (alias: swap)";
    MEM      "mem"      Number  More    true  "Available memory in MB";
    SLOTS    "slots"    Number  More    true  "Free job slots";
    STATUS   "status"   String  Neither true  "Host status";
    NCPUS    "ncpus"    Number  More    false "CPUs";
    NDISKS   "ndisks"   Number  More    false "Local disks";
    MAXMEM   "maxmem"   Number  More    false "Total memory in MB";
    MAXSWP   "maxswp"   Number  More    false "Total swap space in MB";
    MAXTMP   "maxtmp"   Number  More    false "Total space in /tmp, in MB";
    CPUF     "cpuf"     Number  More    false "CPU speed factor";
    NPROCS   "nprocs"   Number  More    false "Physical processors";
    NCORES   "ncores"   Number  More    false "Cores per processor";
    NTHREADS "nthreads" Number  More    false "Threads per core";
    MAXSLOTS "maxslots" Number  More    false "Job slots in all";
    REXPRI   "rexpri"   Number  Neither false "Remote execution priority";
    SERVER   "server"   Boolean Neither false "Runs jobs";
    TYPE     "type"     String  Neither false "Host type";
    MODEL    "model"    String  Neither false "Host model";
    HNAME    "hname"    String  Neither false "Host name";
}

impl ResourceId {
    /// Whether it is one of these.
    pub fn is_builtin(self) -> bool {
        self.index() < COUNT
    }
}

/// The eleven sampled indices, in the order that LSF lists them.
pub const LOAD_INDICES: [ResourceId; 11] = [R15S, R1M, R15M, UT, PG, IO, LS, IT, TMP, SWP, MEM];
/// The indices that are scaled by [`crate::run_queue`].
pub const RUN_QUEUES: [ResourceId; 3] = [R15S, R1M, R15M];

/// The site resources in which hosts give their places on the network.
pub const COORDINATES: [&str; 3] = ["coord_x", "coord_y", "coord_z"];

/// The load index with this name or alias.
pub fn load_index(name: &str) -> Option<ResourceId> {
    let alias = ALIASES.into_iter().find(|(alias, _)| *alias == name).map(|(_, id)| id);
    alias.or_else(|| LOAD_INDICES.into_iter().find(|id| NAMES[id.index()] == name))
}

pub(crate) const ALIASES: [(&str, ResourceId); 5] =
    [("cpu", R1M), ("login", LS), ("logins", LS), ("idle", IT), ("swap", SWP)];
