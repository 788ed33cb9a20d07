//! A job's environment: the submitter's as `-env` changes it, and LSF's variables over that.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use itertools::Itertools;
use jobs::protocol::Launch;
use model::JobId;

use super::{
    account::Account,
    files::{Stream, Streams},
};

/// The variable that tells whose a process is, should its supervisor die.
pub const MARK: &str = "LOADSTONE_SUPERVISOR";
/// The kernel refuses a variable of more than 128 KB.
const LONGEST_VALUE: usize = 100_000;

pub type Environment<'a> = BTreeMap<&'a OsStr, Cow<'a, OsStr>>;

fn submitted(launch: &Launch) -> Environment<'_> {
    let variables = launch.payload.environment.split(|&byte| byte == 0).filter_map(|variable| {
        let (name, value) = variable.split_at(variable.iter().position(|&byte| byte == b'=')?);
        Some((OsStr::from_bytes(name), OsStr::from_bytes(&value[1..]).into()))
    });
    let (all, rules): (Environment, _) = (variables.collect(), &launch.submitted.spec.environment);
    if rules.is_empty() {
        return all;
    }
    let mut kept = Environment::new();
    for rule in rules {
        match (rule.split_once('='), rule.strip_prefix('~')) {
            (Some((name, value)), _) => _ = kept.insert(name.as_ref(), OsStr::new(value).into()),
            (_, Some(name)) => _ = kept.remove(OsStr::new(name)),
            _ if rule == "all" => kept = all.clone().into_iter().chain(kept).collect(),
            _ => kept.extend(all.get_key_value(OsStr::new(rule)).map(|(name, value)| (*name, value.clone()))),
        }
    }
    kept
}

pub fn of<'a>(id: JobId, launch: &'a Launch, account: &Account, folder: &Path, streams: &Streams) -> Environment<'a> {
    let (job, mut environment) = (&launch.submitted, submitted(launch));
    let usual: [(_, OsString); 4] = [
        ("PATH", "/usr/local/bin:/usr/bin:/bin".into()),
        ("HOME", account.home.clone().into()),
        ("USER", account.name.clone().into()),
        ("LOGNAME", account.name.clone().into()),
    ];
    let is_wanted =
        |(name, _): &(&str, _)| !job.spec.environment.iter().any(|rule| rule.strip_prefix('~') == Some(name));
    usual
        .into_iter()
        .filter(is_wanted)
        .for_each(|(name, value)| _ = environment.entry(name.as_ref()).or_insert(value.into()));

    let slots = launch.allocation.slots();
    let hosts = launch.allocation.task_hosts();
    let each_slot = hosts.clone().flat_map(|part| std::iter::repeat_n(&part.host, part.tasks as usize));
    let (indices, element) = (job.spec.array.as_ref().map(|array| &array.indices), format!("[{}]", id.index()));
    let texts = [
        ("LSB_JOBID", Some(id.number().to_string())),
        ("LSB_BATCH_JID", Some(id.to_string())),
        ("LSB_JOBINDEX", Some(id.index().to_string())),
        ("LSB_JOBINDEX_END", indices.map(|indices| indices.last().to_string())),
        ("LSB_JOBINDEX_STEP", indices.map(|indices| indices.step_at(id.index()).to_string())),
        ("LSB_JOBNAME", Some(format!("{:.4000}{}", job.name(), if indices.is_some() { &element } else { "" }))),
        ("LSB_QUEUE", Some(job.queue().into())),
        ("LSB_PROJECT_NAME", Some(job.project().into())),
        ("LSB_HOSTS", Some(each_slot.take(LONGEST_VALUE).join(" "))),
        ("LSB_MCPU_HOSTS", Some(hosts.map(|part| format!("{} {}", part.host, part.tasks)).join(" "))),
        ("LSB_DJOB_NUMPROC", Some(slots.to_string())),
        ("LSB_MAX_NUM_PROCESSORS", Some(slots.to_string())),
        ("LSB_SUB_HOST", Some(job.host.to_string())),
        ("LS_SUBCWD", Some(job.folder.clone())),
    ];
    let path_of = |stream: &Option<Stream>| stream.as_ref().map(|stream| stream.path.clone());
    let paths = [
        ("PWD", Some(folder.into())),
        ("LSB_OUTPUTFILE", path_of(&streams.output)),
        ("LSB_ERRORFILE", path_of(&streams.errors)),
    ];
    // With these, the job's own commands find the cluster from its host, and its agent finds the job.
    let own = ["LSF_ENVDIR", "LOADSTONE_CLUSTER", MARK].map(|name| (name, std::env::var_os(name)));
    let texts = texts.map(|(name, text)| (name, text.map(OsString::from)));
    for (name, value) in texts.into_iter().chain(paths.map(|(name, path)| (name, path.map(OsString::from)))).chain(own)
    {
        match value.filter(|value| value.len() <= LONGEST_VALUE) {
            Some(value) => environment.insert(name.as_ref(), value.into()),
            None => environment.remove(OsStr::new(name)),
        };
    }
    environment
}
