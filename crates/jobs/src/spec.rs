//! What was submitted.

use model::{JobId, JobRequest, Text};
use serde::{Deserialize, Serialize};

use crate::{Array, Millis, dependency::Dependency};

/// What the options of one `bsub` say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// What decides where and when it runs.
    pub request: JobRequest,
    /// `-J`, without any array indices.
    pub name: Option<Text>,
    /// The indices in `-J name[1-10]`.
    pub array: Option<Array>,
    /// `-M`, in megabytes.
    pub memory_limit: Option<f64>,
    /// `-H`
    pub is_held: bool,
    /// `-w`
    pub dependency: Option<String>,
    /// `-cwd`
    pub folder: Option<String>,
    /// `-i`
    pub input: Option<String>,
    /// `-o` or `-oo`
    pub output: Option<Redirect>,
    /// `-e` or `-eo`
    pub errors: Option<Redirect>,
    /// `-G`
    pub group: Option<Text>,
    /// The items of each `-env`.
    pub environment: Vec<String>,
    /// A line for the shell. With a script, that script's arguments.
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
    #[serde(default)]
    pub script_path: Option<String>,
}

/// A job or an array that the scheduler has accepted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Submitted {
    /// The number that `bsub` printed.
    pub number: u32,
    /// The number of the first submission of the same `bsub`, under which the [`Payload`] is kept.
    pub batch: u32,
    /// When.
    pub at: Millis,
    /// The host that it came from.
    pub host: Text,
    /// That host's type and model, which `local` stands for.
    pub host_kinds: [Option<Text>; 2],
    /// The working folder of `bsub`.
    pub folder: String,
    /// What it asks for, with the user, queue, project and limits that it was given.
    pub spec: Spec,
    /// Its requirement and its queue's, merged and normalised.
    pub combined: String,
    /// The fewest slots that it can start on.
    pub slots: u32,
    /// Its `-w`, with the jobs that it names.
    pub dependency: Option<Dependency>,
    /// The start of its script on one line, if it has one.
    pub script_summary: Option<String>,
    /// Whether it may run under uid 0.
    pub may_be_root: bool,
}

impl Submitted {
    /// Its owner.
    pub fn user(&self) -> &str {
        &self.spec.request.user
    }

    /// The queue that took it.
    pub fn queue(&self) -> &str {
        self.spec.request.queues.first().map_or("", |queue| queue)
    }

    /// Its project.
    pub fn project(&self) -> &str {
        self.spec.request.project.as_deref().unwrap_or_default()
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
        (self.spec.command, self.script_summary) = (self.public_command().into(), None);
        self.spec.environment.clear();
    }

    /// Its jobs from this index on.
    pub fn jobs_from(&self, start: u32) -> impl Iterator<Item = JobId> {
        let elements = self.spec.array.iter().flat_map(move |array| array.indices.from(start));
        let alone = (self.spec.array.is_none() && start == 0).then_some(0);
        alone.into_iter().chain(elements).map(|index| JobId::new(self.number, index))
    }
}
