//! The settings that the agents honour, as typed values.

use std::{
    net::{IpAddr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use jobs::protocol::MemoryEnforcement;
use model::{ElimSettings, Text, policy::named};

use super::{Conf, Site, address_range::AddressRange};
use crate::Error;

/// The keys of lsf.conf and of the cluster file's Parameters that mean something to us.
pub(super) const HONOURED: [&str; 32] = [
    "LSB_MEMLIMIT_ENFORCE",
    "EGO_DEFINE_NCPUS",
    "LSB_NTRIES",
    "LSB_BJOBS_CONSISTENT_EXIT_CODE",
    "LSB_BJOBS_FORMAT",
    "LSB_BHOSTS_FORMAT",
    "LSB_BQUEUES_FORMAT",
    "LSF_LSHOSTS_FORMAT",
    "LSF_LSLOAD_FORMAT",
    "LSB_SHAREDIR",
    "LSB_JOB_MEMLIMIT",
    "LOADSTONE_REMOTE_ROOT",
    "LOADSTONE_REMOTE_ADMIN",
    "LSF_ENVDIR",
    "LSB_RESREQ_LINT",
    "LSF_CONFDIR",
    "LSB_CONFDIR",
    "LSF_SERVERDIR",
    "LSF_MASTER_LIST",
    "LSF_LIM_PORT",
    "LSF_LOCAL_RESOURCES",
    "LSF_UNIT_FOR_LIMITS",
    "LSF_ENABLE_TMP_UNIT",
    "LSF_DYNAMIC_HOST_TIMEOUT",
    "LSF_HOST_ADDR_RANGE",
    "LSF_ELIM_BLOCKTIME",
    "LSF_ELIM_RESTARTS",
    "LOADSTONE_ELIM_MAX_AGE",
    "LOADSTONE_TLS_DIR",
    "LOADSTONE_MASTER_ADDRESS",
    "LOADSTONE_LISTEN_ADDRESS",
    "LOADSTONE_METRICS_ADDRESS",
];

/// What every agent takes from its own lsf.conf.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentSettings {
    /// The master's port.
    pub port: u16,
    /// Where to find the master, if not under its name.
    pub master_address: Option<String>,
    /// The folder of ELIMs.
    pub serverdir: Option<PathBuf>,
    /// The static values that the host gives itself.
    pub local_resources: Vec<(Text, Text)>,
}

/// What the master takes from lsf.conf and the cluster's file.
#[derive(Clone, Debug, PartialEq)]
pub struct MasterSettings {
    /// Where agents connect.
    pub listen: SocketAddr,
    /// Where Prometheus connects.
    pub metrics: Option<SocketAddr>,
    /// The addresses from which agents may connect.
    pub address_range: Option<AddressRange>,
    /// How long an unlisted host may be silent before it is forgotten.
    pub host_timeout: Option<Duration>,
    /// How every host runs its ELIMs.
    pub elims: ElimSettings,
    /// `EGO_DEFINE_NCPUS`
    pub cpu_unit: CpuUnit,
}

/// What `ncpus` counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CpuUnit {
    /// Sockets.
    Processors,
    /// Cores.
    Cores,
    /// Hardware threads.
    #[default]
    Threads,
}

impl CpuUnit {
    /// Each by LSF's word.
    pub(super) const NAMED: [(&str, CpuUnit); 3] =
        [("procs", CpuUnit::Processors), ("cores", CpuUnit::Cores), ("threads", CpuUnit::Threads)];
}

/// What the scheduler takes from lsf.conf.
#[derive(Clone, Debug)]
pub struct SchedulerSettings {
    /// `LSB_SHAREDIR`: each cluster's job store is in a folder of its name there.
    pub share_folder: PathBuf,
    /// Whether root may submit from other hosts.
    pub allows_remote_root: bool,
    /// Whether administrators are that on other hosts too.
    pub allows_remote_administration: bool,
    /// What a memory limit does.
    pub memory_enforcement: MemoryEnforcement,
}

impl SchedulerSettings {
    /// The job store's folder. It goes by the configured name of the cluster, whatever its tables are called.
    pub fn store_folder(&self, site: &Site, tables: &str) -> PathBuf {
        self.share_folder.join(site.cluster_name().unwrap_or(tables))
    }

    /// Reads them.
    pub fn of(site: &Site) -> Result<Self, Error> {
        let flag = |key| site.conf.parsed(key, "Y or N", super::yes_or_no).map(|flag| flag == Some(true));
        let is_per_job = flag("LSB_JOB_MEMLIMIT")?;
        let kills_job = flag("LSB_MEMLIMIT_ENFORCE")? || is_per_job;
        Ok(SchedulerSettings {
            share_folder: site.envdir.join(site.conf.get("LSB_SHAREDIR").unwrap_or("../state")),
            allows_remote_root: flag("LOADSTONE_REMOTE_ROOT")?,
            allows_remote_administration: flag("LOADSTONE_REMOTE_ADMIN")?,
            memory_enforcement: MemoryEnforcement { kills_job, limits_each_process: !is_per_job },
        })
    }
}

/// A time above zero: a number of `unit` seconds, or one with `s`, `m` or `h`.
fn time(text: &str, unit: f64) -> Option<Duration> {
    let (digits, suffix) = model::split_suffix(text);
    let (_, unit) = [("", unit), ("s", 1.0), ("m", 60.0), ("h", 3600.0)]
        .into_iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(suffix))?;
    Some(digits.parse::<f64>().ok()? * unit)
        .filter(|seconds| (1e-3..1e9).contains(seconds))
        .map(Duration::from_secs_f64)
}

/// `[resource linux] [resourcemap 4*lic] [type X]`
fn local_resources(text: &str) -> Option<Vec<(Text, Text)>> {
    let mut values = Vec::new();
    for item in text.split_terminator(']') {
        let (keyword, rest) = item.trim().strip_prefix('[')?.trim().split_once(char::is_whitespace)?;
        for word in rest.split_whitespace() {
            let (name, value) = match keyword.to_ascii_lowercase().as_str() {
                "resource" => (word, "1"),
                "resourcemap" => word.rsplit_once('*').map(|(value, name)| (name, value))?,
                "type" => ("type", word),
                "model" => ("model", word),
                _ => return None,
            };
            values.push(model::Schema::is_name(name).then(|| (name.into(), value.into()))?);
        }
    }
    Some(values)
}

/// LSF's profile.lsf sets `LSF_SERVERDIR` in the environment, since it differs by the type of host.
pub(super) fn serverdir(site: &Site) -> Option<PathBuf> {
    let configured = site.conf.get("LSF_SERVERDIR").map(PathBuf::from);
    let inherited = || std::env::var_os("LSF_SERVERDIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(site.envdir.join(configured.or_else(inherited)?))
}

impl AgentSettings {
    /// Reads them.
    pub fn of(site: &Site) -> Result<Self, Error> {
        let (conf, example) = (&site.conf, "like \"[resource linux] [resourcemap 4*lic]\"");
        Ok(AgentSettings {
            port: conf
                .parsed("LSF_LIM_PORT", "a port number", |port| port.parse().ok().filter(|&port| port > 0))?
                .unwrap_or(7869),
            master_address: conf.get("LOADSTONE_MASTER_ADDRESS").map(String::from),
            serverdir: serverdir(site),
            local_resources: conf.parsed("LSF_LOCAL_RESOURCES", example, local_resources)?.unwrap_or_default(),
        })
    }
}

impl MasterSettings {
    /// `conf` holds the settings of both files, since sites put several of these in either.
    pub(super) fn of(conf: &Conf, port: u16) -> Result<Self, Error> {
        let seconds = |key| conf.parsed(key, "a number of seconds above 0", |text| time(text, 1.0));
        let listen = conf.parsed("LOADSTONE_LISTEN_ADDRESS", "an IP address", |text| text.parse::<IpAddr>().ok())?;
        Ok(MasterSettings {
            listen: SocketAddr::new(listen.unwrap_or(Ipv6Addr::UNSPECIFIED.into()), port),
            metrics: conf.parsed(
                "LOADSTONE_METRICS_ADDRESS",
                "an IP address and port such as 127.0.0.1:9869",
                |text| text.parse().ok(),
            )?,
            address_range: conf.parsed(
                "LSF_HOST_ADDR_RANGE",
                "patterns such as 10.1.*.* or 10.1.2-9",
                AddressRange::parse,
            )?,
            host_timeout: conf
                .parsed("LSF_DYNAMIC_HOST_TIMEOUT", "hours, or a time such as 30m", |text| time(text, 3600.0))?,
            cpu_unit: conf
                .parsed("EGO_DEFINE_NCPUS", "procs, cores or threads", |text| named(&CpuUnit::NAMED, text))?
                .unwrap_or_default(),
            elims: ElimSettings {
                block_time: seconds("LSF_ELIM_BLOCKTIME")?.unwrap_or(Duration::from_secs(4)),
                most_restarts: conf.parsed("LSF_ELIM_RESTARTS", "a whole number", |text| text.parse().ok())?,
                max_age: seconds("LOADSTONE_ELIM_MAX_AGE")?,
            },
        })
    }
}
