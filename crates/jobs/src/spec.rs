//! What was submitted.

use model::{Consumer, JobId, JobRequest, Kilobytes, Text, is_default};
use serde::{Deserialize, Serialize};

use crate::{Array, Millis, dependency::Dependency};

/// What the options of one `bsub` say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// What decides where and when it runs.
    pub request: JobRequest,
    /// `-J`, without any array indices.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<Text>,
    /// The indices in `-J name[1-10]`.
    #[serde(skip_serializing_if = "is_default")]
    pub array: Option<Array>,
    /// The `!` of `-M 4GB!`: the job is killed at its memory limit, whatever lsf.conf says.
    #[serde(skip_serializing_if = "is_default")]
    pub has_hard_memory_limit: bool,
    /// `-H`
    #[serde(skip_serializing_if = "is_default")]
    pub is_held: bool,
    /// `-w`
    #[serde(skip_serializing_if = "is_default")]
    pub dependency: Option<String>,
    /// `-cwd`
    #[serde(skip_serializing_if = "is_default")]
    pub folder: Option<String>,
    /// `-i`
    #[serde(skip_serializing_if = "is_default")]
    pub input: Option<String>,
    /// `-o` or `-oo`
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<Redirect>,
    /// `-e` or `-eo`
    #[serde(skip_serializing_if = "is_default")]
    pub errors: Option<Redirect>,
    /// `-G`
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<Text>,
    /// The items of each `-env`.
    #[serde(skip_serializing_if = "is_default")]
    pub environment: Vec<String>,
    /// A line for the shell. With a script, what follows the script's name on that line.
    pub command: String,
}

/// Where a stream goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Redirect {
    /// The file, where `%J` stands for the job's number and `%I` for its index.
    pub path: String,
    /// Whether what it held is dropped first.
    pub overwrites: bool,
}

/// What the jobs of one `bsub` share, and only their owner and the administrators may see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Payload {
    /// Each `NAME=value`, followed by a zero byte.
    #[serde(with = "serde_bytes")]
    pub environment: Vec<u8>,
    /// The job script.
    #[serde(with = "serde_bytes")]
    pub script: Option<Vec<u8>>,
    /// The file mode creation mask.
    pub umask: u32,
    /// The file that the script was read from. It is run there if it is still the same, to find what lies beside it.
    pub script_path: Option<String>,
}

/// A request as its queue took it, with the defaults of the queue and the cluster filled in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EffectiveRequest {
    /// The queue.
    pub queue: Text,
    /// The project.
    pub project: Text,
    /// The job's requirement and its queue's, merged and normalised.
    pub requirement: String,
    /// The fewest slots that it can start on.
    pub slots: u32,
    /// Its run limit, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub run_limit: Option<u32>,
    /// The host or model on which the run limit is that long.
    #[serde(skip_serializing_if = "is_default")]
    pub run_limit_host: Option<Text>,
    /// Its memory limit.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_limit: Option<Kilobytes>,
}

impl EffectiveRequest {
    /// The request under which the job is admitted again. It keeps its queue, project and limits.
    pub fn applied_to(&self, typed: &JobRequest) -> JobRequest {
        JobRequest {
            queues: vec![self.queue.clone()],
            project: Some(self.project.clone()),
            run_limit: self.run_limit,
            run_limit_host: self.run_limit_host.clone(),
            memory_limit: self.memory_limit,
            ..typed.clone()
        }
    }
}

/// What `local` stands for in a job's requirement.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct HostKind {
    /// The submitting host's type.
    pub host_type: Option<Text>,
    /// Its model.
    pub model: Option<Text>,
}

/// A job or an array that the scheduler has accepted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Submitted {
    /// The number that `bsub` printed.
    pub number: u32,
    /// The number of the first submission of the same `bsub`, under which the [`Payload`] is kept.
    pub batch: u32,
    /// When.
    pub at: Millis,
    /// The host that it came from.
    pub host: Text,
    /// That host's type and model.
    pub host_kind: HostKind,
    /// The working folder of `bsub`.
    pub folder: String,
    /// The request as it was typed.
    pub spec: Spec,
    /// The request as its queue took it.
    pub effective: EffectiveRequest,
    /// Its `-w`, with the jobs that it names.
    #[serde(skip_serializing_if = "is_default")]
    pub dependency: Option<Dependency>,
    /// The start of its script on one line, if it has one.
    #[serde(skip_serializing_if = "is_default")]
    pub script_summary: Option<String>,
    /// Whether it may run under uid 0.
    #[serde(skip_serializing_if = "is_default")]
    pub may_be_root: bool,
}

impl Submitted {
    /// Its owner.
    pub fn user(&self) -> &str {
        &self.spec.request.user
    }

    /// The queue that took it.
    pub fn queue(&self) -> &str {
        &self.effective.queue
    }

    /// Its project.
    pub fn project(&self) -> &str {
        &self.effective.project
    }

    /// Its user, queue and project.
    pub fn consumer(&self) -> Consumer {
        Consumer { user: self.user().into(), queue: self.queue().into(), project: self.project().into() }
    }

    /// What it runs, for people.
    pub fn command(&self) -> &str {
        self.script_summary.as_deref().unwrap_or(&self.spec.command)
    }

    /// Its name, or else its command.
    pub fn name(&self) -> &str {
        self.spec.name.as_deref().unwrap_or(self.command())
    }

    /// The same as other users see it.
    pub fn public_name(&self) -> &str {
        self.spec.name.as_deref().unwrap_or(self.public_command())
    }

    fn public_command(&self) -> &str {
        let program = self.spec.command.split_whitespace().next().filter(|word| !word.contains('='));
        program.filter(|_| self.script_summary.is_none()).unwrap_or("(private)")
    }

    /// Drops what other users may not see.
    pub fn redact(&mut self) {
        self.spec.command = self.public_command().into();
        self.script_summary = None;
        self.spec.environment.clear();
    }

    /// Its jobs from this index on.
    pub fn jobs_from(&self, start: u32) -> impl Iterator<Item = JobId> {
        let elements = self.spec.array.iter().flat_map(move |array| array.indices.from(start));
        let alone = (self.spec.array.is_none() && start == 0).then_some(0);
        alone.into_iter().chain(elements).map(|index| JobId::new(self.number, index))
    }
}
