//! What a running job holds.
//!
//! An allocation is worked out once, when its job is placed, and is stored with the dispatch. It names hosts and
//! resources, and not rules or requirements, so it means the same under any later configuration.

use serde::{Deserialize, Serialize};

use crate::{Text, is_default};

/// All that one attempt of a job holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    /// Whose limits it counts against.
    pub consumer: Consumer,
    /// Its hosts, each once. The command runs on the first.
    pub hosts: Vec<HostAllocation>,
}

/// The names by which limits choose the jobs that they count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Consumer {
    /// The job's owner.
    pub user: Text,
    /// Its queue.
    pub queue: Text,
    /// Its project.
    pub project: Text,
}

/// What a job holds on one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostAllocation {
    /// The host.
    pub host: Text,
    /// The job's tasks there. With none, the job only keeps other jobs from the host.
    pub tasks: u32,
    /// Whether no other job may use the host.
    #[serde(skip_serializing_if = "is_default")]
    pub is_exclusive: bool,
    /// What those tasks reserve together, of the host's own resources and of the pools that it shares.
    #[serde(skip_serializing_if = "is_default")]
    pub amounts: Vec<ReservedAmount>,
    /// The numbered devices that the job has there.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<Device>,
    /// The labels of `resident[...]`, which keep jobs with other values away.
    #[serde(skip_serializing_if = "is_default")]
    pub resident: Vec<Label>,
    /// The labels of `prefer[...]`, which only attract later jobs.
    #[serde(skip_serializing_if = "is_default")]
    pub preferred: Vec<Label>,
}

/// An amount of one resource. Sizes are in megabytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReservedAmount {
    /// The resource.
    pub resource: Text,
    /// What is held at the start.
    pub amount: f64,
    /// How the amount changes, if its `rusage` has a `duration`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub phases: Vec<Phase>,
}

/// One step of an amount that changes while the job runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    /// What is held when the phase begins.
    pub amount: f64,
    /// How long the phase lasts, unless that is until the job ends.
    pub seconds: Option<u32>,
    /// Whether the amount moves steadily to that of the next phase.
    pub decays: bool,
}

/// One of a host's numbered devices, such as a GPU or a core.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// The resource that counts such devices.
    pub resource: Text,
    /// The host's number for the device.
    pub number: u32,
}

/// `db=nr`
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label {
    /// `db`
    pub name: Text,
    /// `nr`
    pub value: Text,
}

impl Allocation {
    /// The hosts on which the job has tasks.
    pub fn task_hosts(&self) -> impl Iterator<Item = &HostAllocation> + Clone {
        self.hosts.iter().filter(|host| host.tasks > 0)
    }

    /// The slots on all its hosts.
    pub fn slots(&self) -> u32 {
        self.hosts.iter().map(|host| host.tasks).sum()
    }

    /// The host that runs the command.
    pub fn first_host(&self) -> &str {
        self.hosts.first().map_or("", |first| &first.host)
    }

    /// What it reserves on all its hosts together, by resource.
    pub fn totals(&self) -> indexmap::IndexMap<&Text, f64> {
        let mut totals = indexmap::IndexMap::new();
        for reserved in self.hosts.iter().flat_map(|host| &host.amounts) {
            *totals.entry(&reserved.resource).or_default() += reserved.amount;
        }
        totals
    }
}
