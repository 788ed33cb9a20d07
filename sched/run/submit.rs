//! Taking jobs in.

use anyhow::Result;
use itertools::Itertools;
use jobs::{
    HostKind, Payload, Spec, State, Submitted,
    dependency::{Dependency, Named},
    protocol::{Batch, Filter, Receipt},
};
use model::{JobId, Text};
use resreq::Submitter;
use store::Viewer;

use super::{callers::Caller, round::Scheduler};

/// The kernel's limit on one argument, less a margin.
const LONGEST_COMMAND: usize = 120_000;
const LONGEST_TEXT: usize = 4094;
const LARGEST_SPEC: usize = 2 << 20;
const LARGEST_PAYLOAD: usize = 20 << 20;

fn check(spec: &Spec) -> Result<(), String> {
    let paths = [&spec.output, &spec.errors]
        .into_iter()
        .flatten()
        .map(|redirect| &redirect.path)
        .chain(&spec.folder)
        .chain(&spec.input);
    let mut texts = paths
        .map(String::as_str)
        .chain([&spec.name, &spec.request.project, &spec.group].into_iter().flatten().map(Text::as_str));
    let slots = spec.request.slots.clone().unwrap_or(1..=1);
    match () {
        _ if spec.command.len() > LONGEST_COMMAND => {
            Err(format!("a command has at most {LONGEST_COMMAND} bytes: put it in a script"))
        }
        _ if texts.any(|text| text.len() > LONGEST_TEXT) => {
            Err(format!("a name or path has at most {LONGEST_TEXT} bytes"))
        }
        _ if slots.is_empty() || *slots.start() == 0 || *slots.end() > formats::bsub::MAX_SLOTS => {
            Err("Bad number of processors".into())
        }
        _ if jobs::encode(spec).len() > LARGEST_SPEC => {
            Err(format!("a job's options have at most {} MB", LARGEST_SPEC >> 20))
        }
        _ => Ok(()),
    }
}

/// The script's commands on one line, as LSF shows them.
fn summary(script: &[u8]) -> String {
    let start = String::from_utf8_lossy(&script[..script.len().min(LONGEST_TEXT)]);
    start.lines().map(str::trim).filter(|line| !line.is_empty()).join(";").replace('\0', " ")
}

impl Scheduler {
    pub fn submit(
        &mut self,
        caller: &Caller,
        Batch { token, folder, payload, specs }: Batch,
    ) -> Result<Vec<Result<Receipt, String>>> {
        if let Some(receipts) = self.store.records.receipts(&caller.user, token)? {
            return Ok(receipts);
        }
        if folder.len() > LONGEST_TEXT
            || payload.environment.len() + payload.script.as_ref().map_or(0, Vec::len) > LARGEST_PAYLOAD
        {
            return Ok(vec![Err(format!("a script and environment have at most {} MB", LARGEST_PAYLOAD >> 20))]);
        }
        let snapshot = self.table.planner.snapshot();
        let master = || snapshot.schema().about.master.clone().or_else(|| Some(cli::this_host().ok()?.as_str().into()));
        let host = caller.host.clone().or_else(master).unwrap_or_default();
        let submitter = snapshot.roster.find(&host).map(|host| Submitter::at(snapshot, host));
        let common = Submitted {
            batch: self.table.last_number.saturating_add(1),
            at: cli::now_millis(),
            host_kind: submitter
                .map(|Submitter { host_type, model }| HostKind { host_type, model })
                .unwrap_or_default(),
            script_summary: payload.script.as_deref().map(summary),
            may_be_root: caller.may_be_root,
            host,
            folder,
            ..Submitted::default()
        };
        let mut receipts = Vec::with_capacity(specs.len());
        for mut spec in specs {
            spec.request.user.clone_from(&caller.user);
            receipts.push(match check(&spec).and_then(|()| self.dependency_of(&spec)) {
                Ok(dependency) => self.table.accept(Submitted { spec, dependency, ..common.clone() })?,
                Err(fault) => Err(fault),
            });
        }
        if receipts.iter().any(Result::is_ok) {
            self.store.add_batch(common.batch, &caller.user, token, &receipts, &payload)?;
        }
        Ok(receipts)
    }

    fn dependency_of(&self, spec: &Spec) -> Result<Option<Dependency>, String> {
        let Some(text) = &spec.dependency else { return Ok(None) };
        let find = |named: &Named, index: Option<u32>| {
            let found = self.submissions_named(named, index, &spec.request.user).map_err(|error| error.to_string())?;
            match named {
                _ if !found.is_empty() => Ok(found),
                Named::Number(number) => {
                    Err(format!("{}: No matching job found", JobId::new(*number, index.unwrap_or(0))))
                }
                Named::Name(name) => Err(format!("{name:.80}: No matching job found")),
            }
        };
        Dependency::read(text, find).map(Some).map_err(|fault| format!("Dependency condition: {fault}"))
    }

    /// A name stands for all the user's jobs of that name that `bjobs -a` shows, or under `JOB_DEP_LAST_SUB` the latest.
    fn submissions_named(&self, named: &Named, index: Option<u32>, user: &Text) -> Result<Vec<u32>, store::Error> {
        let records = &self.store.records;
        let candidates = match named {
            Named::Number(number) => vec![*number],
            Named::Name(name) => {
                let filter = Filter {
                    user: Some(user.clone()),
                    name: Some(name.clone()),
                    states: State::ALL.into(),
                    ..Filter::default()
                };
                records.numbers(&filter, &Viewer::User(user.clone()), self.server.horizon())?
            }
        };
        let mut found = Vec::new();
        for number in candidates.into_iter().rev() {
            let Some(submitted) = records.submission(number)? else { continue };
            let has_element = |index| submitted.spec.array.as_ref().is_some_and(|array| array.indices.contains(index));
            if index.is_none_or(has_element) {
                found.push(number);
                if self.table.rules.policy().depends_on_latest_only {
                    break;
                }
            }
        }
        Ok(found)
    }

    pub fn payload(&self, caller: &Caller, number: u32) -> Result<Result<Payload, &'static str>> {
        let Some(submitted) = self.store.records.submission(number)? else {
            return Ok(Err("No matching job found"));
        };
        Ok(match caller.may_touch(submitted.user()) {
            true => self
                .store
                .records
                .payload(submitted.batch)?
                .ok_or("Job has already finished, and its script and environment are gone"),
            false => Err("User permission denied"),
        })
    }
}
