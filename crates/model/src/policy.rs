//! A site's rules for batch work, as plain values. Requirements in them are still text.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Kilobytes, Text, TimeWindows};

/// Names of hosts, users, queues or projects, as LSF lists them: `all ~h3 rack1+2 gpu*`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NameList(pub Vec<ListItem>);

/// One word of a [`NameList`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ListItem {
    /// A name, a group, a pattern with `*`, `all`, `others` or `none`.
    pub name: Text,
    /// `~`: it is taken out of the list.
    pub is_excluded: bool,
    /// `+N`: the higher, the sooner a host is used.
    pub preference: u16,
}

impl ListItem {
    /// Whether it stands for everything that no other word names.
    pub fn is_catch_all(&self) -> bool {
        ["all", "others"].contains(&self.name.as_str())
    }

    /// Whether its name, taken as a pattern, matches.
    pub fn matches(&self, name: &str) -> bool {
        let Some((prefix, rest)) = self.name.split_once('*') else { return self.name == name };
        let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
        let inner = name.strip_prefix(prefix).and_then(|inner| inner.strip_suffix(suffix));
        middle.split('*').fold(inner, |left, piece| left?.split_once(piece).map(|(_, after)| after)).is_some()
    }
}

impl NameList {
    /// A list of one name.
    pub fn of(name: &str) -> Self {
        NameList(vec![ListItem { name: name.into(), is_excluded: false, preference: 0 }])
    }

    /// A list of everything but these names.
    pub fn all_but<'a>(names: impl IntoIterator<Item = &'a Text>) -> Self {
        let item = |name: &Text| ListItem { name: name.clone(), is_excluded: true, preference: 0 };
        NameList(names.into_iter().map(item).collect())
    }

    /// Whether it holds `name`. A list of nothing but exclusions holds everything else.
    pub fn holds(&self, name: &str, groups: &Groups) -> bool {
        self.holds_user(name, &[], groups)
    }

    /// The same for a user, whom the name of any of these UNIX groups also stands for.
    pub fn holds_user(&self, name: &str, unix_groups: &[Text], groups: &Groups) -> bool {
        let has = |item: &ListItem| match groups.get(&item.name) {
            Some(group) => group.holds_user(name, unix_groups, groups),
            None => item.is_catch_all() || item.matches(name) || unix_groups.contains(&item.name),
        };
        let (mut excluded, mut included) =
            (self.0.iter().filter(|item| item.is_excluded), self.0.iter().filter(|item| !item.is_excluded).peekable());
        (included.peek().is_none() || included.any(has)) && !excluded.any(has)
    }
}

/// Lists by name. Each may name only the groups before it.
pub type Groups = IndexMap<Text, NameList>;

/// What the lsb.* files say.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    /// The queues, or what is wrong with each.
    pub queues: IndexMap<Text, Result<Queue, String>>,
    /// The queues to try for a job that names none.
    pub default_queues: Vec<Text>,
    /// The project of a job that names none.
    pub default_project: Option<Text>,
    /// The order of a job that gives none.
    pub default_order: Option<String>,
    /// Drop every order key after one whose values are nearly all different.
    pub order_cutoff: bool,
    /// What a doubtful requirement leads to.
    pub lint: Lint,
    /// Host groups and compute units.
    pub host_groups: Groups,
    /// User groups.
    pub user_groups: Groups,
    /// The names in lists of users that stand for UNIX groups.
    pub unix_groups: Vec<Text>,
    /// The rows of lsb.hosts, by host, group, model, type or `default`.
    pub host_rules: Vec<(NameList, HostRule)>,
    /// Every limit, from whichever file.
    pub limits: Vec<Limit>,
    /// Each type of compute unit, the default first, with its units in the file's order.
    pub compute_units: IndexMap<Text, Vec<Text>>,
    /// The network, such as `torus:8x8x8`.
    pub topology: Option<String>,
    /// What an amount of each of these resources is for, where the requirement does not say.
    pub reservation_scopes: IndexMap<Text, Scope>,
    /// Whether any other amount is for each task.
    pub reserves_per_task: bool,
    /// What a job that does not fit means for the others.
    pub discipline: Discipline,
    /// The order of jobs in a queue that gives none.
    pub job_order: JobOrder,
    /// In any order, no job is passed by one that came more than so many seconds later.
    pub age_bound: u32,
    /// `CLEAN_PERIOD`: the seconds for which `bjobs` shows a finished job.
    pub clean_period: u32,
    /// `JOB_TERMINATE_INTERVAL`: the seconds between the signals that end a job.
    pub terminate_interval: u32,
    /// `LOADSTONE_RUNLIMIT_GRACE`: the seconds that a job has to save its work once its run limit is reached.
    pub run_limit_grace: u32,
    /// `ABS_RUNLIMIT`: a run limit is as long on every host, even if it names one.
    pub has_absolute_run_limits: bool,
    /// `JOB_DEP_LAST_SUB`: a name in a dependency stands only for the latest job of that name.
    pub depends_on_latest_only: bool,
    /// `LOADSTONE_DRAIN_TIMEOUT`: the seconds for which slots are first held idle for jobs with no run limit to end.
    pub drain_timeout: u32,
}

impl Default for Policy {
    fn default() -> Self {
        Policy {
            queues: IndexMap::new(),
            default_queues: Vec::new(),
            default_project: None,
            default_order: None,
            order_cutoff: false,
            lint: Lint::default(),
            host_groups: Groups::new(),
            user_groups: Groups::new(),
            unix_groups: Vec::new(),
            host_rules: Vec::new(),
            limits: Vec::new(),
            compute_units: IndexMap::new(),
            topology: None,
            reservation_scopes: IndexMap::new(),
            reserves_per_task: false,
            discipline: Discipline::default(),
            job_order: JobOrder::default(),
            age_bound: 60 * 3600,
            clean_period: 24 * 3600,
            terminate_interval: 10,
            run_limit_grace: 600,
            has_absolute_run_limits: false,
            depends_on_latest_only: false,
            drain_timeout: 3600,
        }
    }
}

/// What a job that does not fit means for those behind it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Discipline {
    /// They wait, unless it can never run or its queue is closed.
    Fifo,
    /// They go ahead.
    FirstFit,
    /// They go ahead where they do not delay it, if it is among the first so many that wait for its hosts.
    Backfill(u32),
}

impl Discipline {
    /// The depth of backfill, unless another is given.
    pub const USUAL_DEPTH: u32 = 4;
    /// The greatest depth.
    pub const GREATEST_DEPTH: u32 = 10_000;
    /// Each by name.
    pub const NAMED: [(&str, Discipline); 3] = [
        ("fifo", Discipline::Fifo),
        ("first-fit", Discipline::FirstFit),
        ("backfill", Discipline::Backfill(Self::USUAL_DEPTH)),
    ];

    /// Its name.
    pub fn name(self) -> &'static str {
        let is_same = |(_, other): &(&str, Discipline)| std::mem::discriminant(other) == std::mem::discriminant(&self);
        Self::NAMED.into_iter().find(is_same).map_or("", |(name, _)| name)
    }

    /// Its depth, if it has one.
    pub fn depth(self) -> Option<u32> {
        if let Discipline::Backfill(depth) = self { Some(depth) } else { None }
    }
}

impl Default for Discipline {
    fn default() -> Self {
        Discipline::Backfill(Self::USUAL_DEPTH)
    }
}

/// Which of the jobs of one priority go first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum JobOrder {
    /// The oldest.
    #[default]
    Arrival,
    /// Those that are expected to run for the least time.
    ShortFirst,
    /// Those with the fewest slots.
    SmallFirst,
}

impl JobOrder {
    /// Each by name, in the order above.
    pub const NAMED: [(&str, JobOrder); 3] =
        [("arrival", JobOrder::Arrival), ("short-first", JobOrder::ShortFirst), ("small-first", JobOrder::SmallFirst)];

    /// Its name.
    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }
}

/// The value that `text` names, in any letter case and with `_` for `-`.
pub fn named<T: Copy>(all: &[(&str, T)], text: &str) -> Option<T> {
    all.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text.replace('_', "-"))).map(|(_, value)| *value)
}

/// `LSB_RESREQ_LINT`
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Lint {
    /// Accept the job, with a warning.
    #[default]
    Warn,
    /// Refuse it.
    Reject,
    /// Say nothing.
    Off,
}

/// What an amount is reserved for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scope {
    /// Once.
    Job,
    /// Each of the job's hosts.
    Host,
    /// Each of its tasks.
    Task,
}

/// When a host, or a queue on a host, takes more work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    /// The load indices, and the value beyond which each closes it.
    pub thresholds: Vec<(Text, f64)>,
    /// Its `DISPATCH_WINDOW` and `RUN_WINDOW`, as far as it has them.
    pub windows: Vec<TimeWindows>,
}

impl Gate {
    /// Whether each kind of window that it has is open so many minutes after the start of Sunday.
    pub fn is_open_at(&self, minute_of_week: u32) -> bool {
        self.windows.iter().all(|windows| windows.are_open(minute_of_week))
    }
}

/// A row of lsb.hosts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostRule {
    /// `MXJ`, where it is a number.
    pub slots: Option<u32>,
    /// `JL/U`
    pub slots_per_user: Option<u32>,
    /// Its thresholds and `DISPATCH_WINDOW`.
    pub gate: Gate,
    /// `ACCEPT`
    pub accept: Option<Text>,
}

/// One queue.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    /// The higher goes first.
    pub priority: i32,
    /// The hosts that it may use, if not all.
    pub hosts: Option<NameList>,
    /// The users who may use it, if not all.
    pub users: Option<NameList>,
    /// `RES_REQ`
    pub requirement: Option<String>,
    /// `RESRSV_LIMIT`: the least and most of each resource that a job may reserve.
    pub reservation_ranges: Vec<(Text, f64, f64)>,
    /// Its thresholds and `DISPATCH_WINDOW`.
    pub gate: Gate,
    /// The run limit of a job that gives none, in seconds.
    pub default_run_limit: Option<u32>,
    /// The longest that a job may ask for.
    pub longest_run_limit: Option<u32>,
    /// The host or model in `RUNLIMIT = 10:00/hostA`.
    pub run_limit_host: Option<Text>,
    /// `JOB_ORDER`
    pub job_order: Option<JobOrder>,
    /// `MEMLIMIT`: the limit of a job that gives no `-M`.
    pub default_memory_limit: Option<Kilobytes>,
    /// The highest that a job may ask for.
    pub highest_memory_limit: Option<Kilobytes>,
    /// `TASKLIMIT`: the fewest slots of a job, those of one that gives no `-n`, and the most.
    pub slots: Option<[u32; 3]>,
    /// Whether jobs may ask for whole hosts.
    pub allows_exclusive: bool,
    /// The types of compute unit that jobs may ask for whole; an empty name is the default type.
    pub exclusive_units: Vec<Text>,
    /// Its settings as they were written, for showing.
    pub settings: Vec<Setting>,
}

/// One line of a section of the lsb.* files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// Its key.
    pub key: Text,
    /// Its value, as it was written.
    pub value: String,
    /// Whether it has any effect.
    pub is_honoured: bool,
}

/// A bound on what some jobs hold at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limit {
    /// What pending reasons call it.
    pub name: Text,
    /// Whose jobs count.
    pub users: Consumers,
    /// From which queues.
    pub queues: Consumers,
    /// Of which projects.
    pub projects: Consumers,
    /// On which hosts.
    pub hosts: Consumers,
    /// What is counted.
    pub measure: Measure,
    /// How much there may be.
    pub bound: Bound,
}

/// Which users, queues, projects or hosts a [`Limit`] is about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Consumers {
    /// All together.
    #[default]
    All,
    /// These together.
    Together(NameList),
    /// Each of these alone.
    Each(NameList),
}

/// What a [`Limit`] counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Measure {
    /// Job slots.
    Slots,
    /// Jobs.
    Jobs,
    /// The reservations of a resource.
    Resource(Text),
}

/// How much a [`Limit`] allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Bound {
    /// So much.
    Fixed(f64),
    /// So many times each host's value of a static resource.
    PerHost(f64, crate::ResourceId),
}

impl Limit {
    /// A limit on all jobs together.
    pub fn new(name: impl Into<Text>, measure: Measure, bound: Bound) -> Self {
        let (users, queues, projects, hosts) = Default::default();
        Limit { name: name.into(), users, queues, projects, hosts, measure, bound }
    }
}
