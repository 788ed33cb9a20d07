//! The parts of a site's configuration that are not honoured.

use indexmap::IndexSet;
use itertools::Itertools;

/// LSF's settings about its own installation, daemons, logs and tuning. Losing one changes nothing that a job sees.
const IRRELEVANT_KEYS: [&str; 41] = [
    "LSF_TOP",
    "LSF_VERSION",
    "LSF_BINDIR",
    "LSF_LIBDIR",
    "LSF_MANDIR",
    "LSF_INCLUDEDIR",
    "LSF_MACHDEP",
    "LSF_INDEP",
    "LSF_MISC",
    "LSF_LOGDIR",
    "LSF_LOG_MASK",
    "LSF_AUTH",
    "LSF_RSH",
    "LSF_ENABLE_EGO",
    "LSF_EGO_ENVDIR",
    "LSF_EGO_DAEMON_CONTROL",
    "LSF_STRICT_CHECKING",
    "LSF_STRICT_RESREQ",
    "LSF_SERVER_HOSTS",
    "LSF_LICENSE_FILE",
    "LSF_ENTITLEMENT_FILE",
    "LSF_DYNAMIC_HOST_WAIT_TIME",
    "LSF_NON_PRIVILEGED_PORTS",
    "LSB_LOCALDIR",
    "LSB_QUERY_ENH",
    "LSB_STDOUT_DIRECT",
    "LSB_MAX_JOB_DISPATCH_PER_SESSION",
    "PRODUCTS",
    "EXINTERVAL",
    "ELIM_POLL_INTERVAL",
    "MBD_SLEEP_TIME",
    "SBD_SLEEP_TIME",
    "MBD_REFRESH_TIME",
    "MAX_JOB_NUM",
    "MAX_INFO_DIRS",
    "MAX_SBD_CONNS",
    "MAX_SBD_FAIL",
    "JOB_SCHEDULING_INTERVAL",
    "NEWJOB_REFRESH",
    "CONDENSE_PENDING_REASONS",
    "NEW_JOB_SCHED_DELAY",
];
const IRRELEVANT_PREFIXES: [&str; 6] = ["LSF_DEBUG_", "LSB_DEBUG_", "LSF_TIME_", "LSB_TIME_", "EGO_", "SCHED_METRIC_"];
const IRRELEVANT_SUFFIXES: [&str; 5] = ["_PORT", "_DEBUG", "_CONNTIMEOUT", "_RECVTIMEOUT", "_LOG_MASK"];

/// Settings, sections and files that are not honoured, by whether that makes a difference.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ignored {
    changing_behaviour: IndexSet<String>,
    irrelevant: IndexSet<String>,
}

impl Ignored {
    /// Notes something that LSF would act on.
    pub(super) fn add(&mut self, what: impl Into<String>) {
        self.changing_behaviour.insert(what.into());
    }

    /// Notes a key, as `what`. One that is not known to be irrelevant counts as changing behaviour.
    pub(super) fn add_key(&mut self, key: &str, what: impl Into<String>) {
        let is_irrelevant = IRRELEVANT_KEYS.contains(&key)
            || IRRELEVANT_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
            || IRRELEVANT_SUFFIXES.iter().any(|suffix| key.ends_with(suffix));
        let kind = if is_irrelevant { &mut self.irrelevant } else { &mut self.changing_behaviour };
        kind.insert(what.into());
    }

    /// A line for each of the two kinds that is not empty.
    pub fn lines(&self) -> Vec<String> {
        let kinds = [("not honoured", &self.changing_behaviour), ("not needed here", &self.irrelevant)];
        let present = kinds.into_iter().filter(|(_, names)| !names.is_empty());
        present.map(|(title, names)| format!("{title}: {}", names.iter().join(", "))).collect()
    }
}
