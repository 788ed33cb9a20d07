//! Why a job does not start, in LSF's words.

use std::fmt;

use crate::Text;

/// One cause. They are listed in the order in which a host is checked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    /// `-H`
    Held,
    /// An administrator's `bstop`.
    HeldByAdministrator,
    /// It may have run already, since the job store was restored from an older copy.
    HeldAfterRestore,
    /// Its `-w` does not hold yet.
    Dependency,
    /// Its `-w` can no longer hold.
    DependencyFailed,
    /// As many of its array as `%` allows are ahead of it.
    ArrayLimit,
    /// Under `fifo`, a job ahead of it waits.
    BehindAnotherJob,
    /// Its queue is outside its dispatch window.
    QueueWindow,
    /// The host is not in its `-m`.
    NotAsked,
    /// The host is not in the queue's `HOSTS`.
    NotInQueue,
    /// An earlier attempt of the job could not start on the host.
    FailedToStart,
    /// The host runs no jobs.
    NotAServer,
    /// The host is `unavail`.
    NoLoad,
    /// The host's agent is not in touch with the scheduler.
    Unreachable,
    /// The host's agent runs only other users' jobs.
    OtherUser,
    /// The user's jobs keep failing on the host, and not on others.
    UserBarred,
    /// The host has this status, which is not `ok`.
    Closed(Text),
    /// The host is outside its dispatch window.
    HostWindow,
    /// The host is not of the submitting host's type.
    OtherType,
    /// The host fails the queue's select.
    QueueSelect,
    /// The host fails the job's select.
    Select,
    /// The host is kept for jobs that name its exclusive resource.
    KeptForResource,
    /// This load index is beyond the host's or the queue's threshold.
    Threshold(Text),
    /// The host is in no compute unit of the type asked for.
    NoComputeUnit,
    /// The host's `ACCEPT` does not take the job.
    NotAccepted,
    /// The host runs an exclusive job.
    RunsExclusiveJob,
    /// The job is exclusive, and the host is not empty.
    NotEmpty,
    /// A job on the host has another value for this label.
    Resident(Text),
    /// The host has too few slots.
    Slots,
    /// There is too little of this resource; the flag says that it is built in.
    Reserve(Text, bool),
    /// The limit of this name is reached.
    Limit(Text),
    /// The host would do, but all such hosts together have too few slots.
    TooFewSlots,
    /// The host would do, but not in the way that span, same or cu ask.
    Spanning,
    /// The host would do for one part of a compound, but the parts do not all fit at once.
    PartsTogether,
    /// The host would do, but such hosts do not make up the shape.
    NoShape,
    /// No shape of its size holds its I/O nodes, or has that size at all: why, and what would do.
    NoSuchShape(Text),
    /// The host would do, but what the job needs is promised to a job ahead of it.
    Promised,
    /// The search for a placement reached its limit, so there may be one.
    Undecided,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words = match self {
            Reason::Held => "Job was suspended by the user while pending",
            Reason::HeldByAdministrator => "Job was suspended by an administrator while pending",
            Reason::HeldAfterRestore => {
                "Held for the administrator: the job store was restored from an older copy, so it may have run already"
            }
            Reason::FailedToStart => "The job could not start there before",
            Reason::UserBarred => "This user's jobs keep failing there, and not on other hosts",
            Reason::Dependency => "Job dependency condition not satisfied",
            Reason::DependencyFailed => "Dependency condition invalid or never satisfied",
            Reason::ArrayLimit => "The job array has reached its running element limit",
            Reason::BehindAnotherJob => "A job ahead of it in first-come order is pending",
            Reason::QueueWindow => "The queue is inactivated by its time windows",
            Reason::NotAsked => "Not specified in job submission",
            Reason::NotInQueue => "Not usable to the queue",
            Reason::NotAServer => "Not a batch server host",
            Reason::NoLoad => "Load information unavailable",
            Reason::Closed(status) if status.starts_with("closed") => "Closed by LSF administrator",
            Reason::Closed(status) => return write!(f, "The host's status is {status}"),
            Reason::Unreachable => "Unable to reach the host's agent",
            Reason::OtherUser => "The host's agent does not run this user's jobs",
            Reason::HostWindow => "Closed by the host's dispatch windows",
            Reason::OtherType => "Not the same type as the submission host",
            Reason::QueueSelect => "Queue's resource requirements not satisfied",
            Reason::Select => "Job's resource requirements not satisfied",
            Reason::KeptForResource => "Kept for jobs that ask for its exclusive resource",
            Reason::Threshold(index) if index == "ut" => "The CPU utilization (ut) is beyond threshold",
            Reason::Threshold(index) if index == "mem" => "The available memory (mem) is low",
            Reason::Threshold(index) if crate::builtin::load_index(index).is_some() => {
                return write!(f, "Load index ({index}) is beyond threshold");
            }
            Reason::Threshold(index) => return write!(f, "External load index ({index}) is beyond threshold"),
            Reason::NoComputeUnit => "Not in a compute unit of the required type",
            Reason::NotAccepted => "The host's ACCEPT expression does not take the job",
            Reason::RunsExclusiveJob => "Running an exclusive job",
            Reason::NotEmpty => "Job's requirement for exclusive execution not satisfied",
            Reason::Resident(label) => return write!(f, "A job with another resident value ({label}) is on the host"),
            Reason::Slots => "Job slot limit reached",
            Reason::Reserve(resource, true) => {
                return write!(f, "Job requirements for reserving resource ({resource}) not satisfied");
            }
            Reason::Reserve(resource, false) => {
                return write!(f, "Job's requirements for reserving resource ({resource}) not satisfied");
            }
            Reason::Limit(name) => return write!(f, "Resource limit reached ({name})"),
            Reason::TooFewSlots => "Not enough job slot(s)",
            Reason::PartsTogether => "The parts of the compound requirement fit alone, but not together",
            Reason::NoShape => "The free hosts do not make up the job's shape",
            Reason::NoSuchShape(why) => return write!(f, "The shape cannot be had: {why}"),
            Reason::Promised => "Reserved for a job ahead of it, which it would delay",
            Reason::Undecided => "No placement was found within the search limit",
            Reason::Spanning => "Not enough hosts to meet the job's spanning requirement",
        };
        f.write_str(words)
    }
}

/// What a [`Shortfall`] counts.
#[derive(Clone, Debug, PartialEq)]
pub enum Unit {
    /// Memory, swap or disk.
    Megabytes,
    /// So many of what this names in the singular.
    Count(Text),
}

/// What a [`Shortfall`] measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Among {
    /// The host that allows most.
    Hosts,
    /// All the hosts together.
    All,
    /// The group of hosts, alike as `same` asks, that allows most.
    Groups,
    /// As many of the best compute units as `cu` allows.
    Units,
    /// Hosts with no free slot. What is `needed` is then all the slots that they have.
    FullHosts,
}

/// How far the nearest host is from enough.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    /// What the job needs.
    pub needed: f64,
    /// The most that is to be had.
    pub allowed: f64,
    /// What allows that much.
    pub among: Among,
    /// The unit of both.
    pub unit: Unit,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // Rounded apart, so that what is too little never reads as enough.
        let (needed, allowed) = match self.unit {
            Unit::Megabytes => (self.needed.ceil(), self.allowed.floor()),
            Unit::Count(_) => (self.needed, self.allowed),
        };
        let amount = |amount: f64| match &self.unit {
            Unit::Megabytes if amount >= 1024.0 && (amount / 256.0).fract() == 0.0 => format!("{} GB", amount / 1024.0),
            Unit::Megabytes => format!("{amount} MB"),
            Unit::Count(noun) if ["slot", "job"].contains(&noun.as_str()) && amount != 1.0 => {
                format!("{amount} {noun}s")
            }
            Unit::Count(noun) => format!("{amount} {noun}"),
        };
        let who = match self.among {
            Among::Hosts => "largest host allows",
            Among::All => "these hosts together allow",
            Among::Groups => "largest group of like hosts allows",
            Among::Units => "the compute units that it may use allow",
            Among::FullHosts if needed == 0.0 => return f.write_str("there are no job slots"),
            Among::FullHosts if needed == 1.0 => return f.write_str("its one slot is in use"),
            Among::FullHosts => return write!(f, "all {needed} slots are in use"),
        };
        write!(f, "needs {}, {who} {}", amount(needed), amount(allowed))
    }
}

/// One line of a [`Pending`].
#[derive(Clone, Debug, PartialEq)]
pub struct PendingReason {
    /// The cause.
    pub reason: Reason,
    /// The hosts on which it is the first cause.
    pub hosts: usize,
    /// Whether it would hold on those hosts even if they were idle.
    pub is_lasting: bool,
    /// The amounts, where it is about one.
    pub shortfall: Option<Shortfall>,
}

/// Why a job waits.
#[derive(Clone, Debug, PartialEq)]
pub struct Pending {
    /// Commonest first. Their hosts add up to the cluster's.
    pub reasons: Vec<PendingReason>,
    /// Whether it would not start even on an idle cluster.
    pub can_never_run: bool,
    /// The minutes after submission from which its next alternative may be tried, if one is still to come.
    pub next_alternative: Option<u64>,
}

/// When a job with a reservation will start. Times are seconds on the planner's clock.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Promised {
    /// By this time, if jobs keep their limits.
    By(u64),
    /// When jobs that have no limit have ended. Its hosts are held until then.
    WhenDrained,
}

impl Promised {
    /// Its time, if that is known.
    pub fn time(self) -> Option<u64> {
        match self {
            Promised::By(time) => Some(time),
            Promised::WhenDrained => None,
        }
    }

    /// In words, with the time as `spelt` gives it.
    pub fn in_words(self, spelt: impl Fn(u64) -> String) -> String {
        match self {
            Promised::By(time) => format!("Expected to start {}", spelt(time)),
            Promised::WhenDrained => "Expected to start once jobs with no run limit have ended".into(),
        }
    }
}
