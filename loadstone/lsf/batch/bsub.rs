//! `bsub`

use std::{ffi::OsString, io::Write, os::unix::ffi::OsStrExt, path::Path};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use cli::{Cluster, Output, printable};
use formats::{
    TextFile,
    bsub::{Submission, pack_words, shell_arguments, shell_line},
};
use itertools::Itertools;
use jobs::{
    Payload, Spec, State,
    protocol::{Action, Batch, Control, Controlled, Detail, Extent, Filter, JobRange, Query, Receipt, Request},
};
use nix::sys::{
    signal::{SigSet, Signal},
    stat::{Mode, umask},
};

use super::script;
use crate::lsf::Exit;

/// The lines of a pack that are sent at a time, so that the scheduler goes on starting jobs in between.
const PACK_ROUND: usize = 2000;

#[derive(clap::Args)]
#[command(after_help = OPTIONS)]
pub struct Arguments {
    /// Options, and then a command or a script with #BSUB lines [default: a script on standard input]
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "WORD")]
    pub words: Vec<OsString>,
}

const OPTIONS: &str = "\
Options:
  -J NAME[[1-9:2]%LIMIT]   the name, and an array's indices
  -q QUEUE, -P PROJECT     the queue, and the project
  -n MIN[,MAX]             slots
  -nnodes N                hosts to spread them over, or to take whole
  -R RESREQ                a requirement
  -m HOSTS, -x             the hosts to use, and whole hosts
  -W, -We [HOURS:]MINUTES  the run limit, and the expected time
  -M SIZE[!]               the memory limit
  -o, -e FILE              append output and errors there
  -oo, -eo FILE            the same, but overwrite
  -i FILE, -cwd FOLDER     the input, and the working folder
  -env LIST                all, none, NAME, ~NAME or NAME=value
  -w CONDITION, -H         wait for other jobs, or for bresume
  -K                       wait for the job, and exit as it does
  -pack FILE               submit a job for each line";

/// bsub has a reader of its own, so for shells to offer its options they are given as the values of its words.
pub fn with_options(bsub: clap::Command) -> clap::Command {
    let options = OPTIONS.split([' ', ',']).filter(|word| word.starts_with('-')).collect_vec();
    bsub.mut_arg("words", |words| words.value_parser(options).hide_possible_values(true))
}

impl Arguments {
    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let text = |word: &OsString| word.to_str().map(String::from).with_context(|| format!("{word:?} is not UTF-8"));
        let submitted = self.words.iter().map(text).try_collect().and_then(|words| submit(cluster, words, out));
        submitted.map_err(|error| {
            match error.is::<Exit>() || error.is::<cli::InDoubt>() || error.is::<std::io::Error>() {
                true => error,
                false => not_submitted("", &format!("{error:#}")).into(),
            }
        })
    }
}

fn not_submitted(place: &str, reason: &str) -> Exit {
    eprintln!("{place}{}. Job not submitted.", reason.lines().map(printable).join("\n"));
    Exit::FAILURE
}

fn submit(cluster: &Cluster, words: Vec<String>, out: &mut Output) -> Result<()> {
    let mut submission = Submission::from_words(words.clone(), cluster.units).map_err(Error::msg)?;
    if let Some(path) = &submission.pack {
        ensure!(
            words.len() <= 2 && submission.command.is_empty(),
            "-pack takes no other option: put those on each line"
        );
        ensure!(std::env::var_os("BSUB_CHK_RESREQ").is_none(), "BSUB_CHK_RESREQ checks one job, and not a pack");
        return pack(cluster, Path::new(path), out);
    }
    let is_check = std::env::var_os("BSUB_CHK_RESREQ").is_some();
    let script = match submission.command.first() {
        None if is_check && !submission.spec.request.requirements.is_empty() => None,
        None => Some(("standard input".into(), script::on_input()?)),
        Some(path) => script::with_directives(path)?.map(|script| (path.clone(), script)),
    };
    submission.spec.command = shell_line(&submission.command);
    if let Some((name, script)) = &script {
        let text = TextFile::new(name.as_str(), &String::from_utf8_lossy(script));
        submission = Submission::from_script(&text, words, cluster.units)?;
        ensure!(submission.pack.is_none(), "-pack cannot stand in a script");
        submission.spec.command = shell_arguments(submission.command.get(1..).unwrap_or_default());
    }
    if is_check {
        return check_requirements(cluster, &submission.spec, out);
    }
    let is_default = submission.spec.request.queues.is_empty();
    apply_defaults(&mut submission.spec);
    submission.unapplied.iter().for_each(|option| cli::warn(format!("{option}: not applied")));
    let path = submission.command.first().filter(|_| script.is_some());
    let receipt =
        send(cluster, vec![submission.spec], script.map(|(_, script)| script), path)?.pop().context("no answer")?;
    let number = acknowledge(receipt.map_err(Error::msg)?, is_default, out)?;
    if submission.waits { wait(cluster, number, out) } else { Ok(()) }
}

/// `BSUB_CHK_RESREQ`: the requirements are read, and nothing is submitted.
fn check_requirements(cluster: &Cluster, spec: &Spec, out: &mut Output) -> Result<()> {
    let schema = cluster.schema().ok();
    let context = resreq::Context { schema: schema.as_deref(), units: cluster.units, submitter: None };
    let mut warnings = Vec::new();
    resreq::parse(&spec.request.requirements, &context, &mut warnings)
        .map_err(|diagnostic| anyhow!("{}\nBad resource requirement syntax", diagnostic.as_error()))?;
    for warning in warnings {
        eprintln!("{}", warning.as_warning());
    }
    Ok(out.line("Resource requirement string is valid.")?)
}

/// Fills in what the options leave open from the variables that LSF has for that.
fn apply_defaults(spec: &mut Spec) {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    if spec.request.queues.is_empty() {
        spec.request.queues =
            variable("LSB_DEFAULTQUEUE").unwrap_or_default().split_whitespace().map(Into::into).collect();
    }
    if spec.request.project.is_none() {
        spec.request.project = variable("LSB_DEFAULTPROJECT").map(Into::into);
    }
    if spec.folder.is_none() {
        spec.folder = variable("LSB_JOB_CWD");
    }
}

fn send(
    cluster: &Cluster,
    specs: Vec<Spec>,
    script: Option<Vec<u8>>,
    path: Option<&String>,
) -> Result<Vec<Result<Receipt, String>>> {
    let mut environment = Vec::new();
    for (name, value) in std::env::vars_os() {
        environment.extend([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
    }
    let mask = umask(Mode::empty());
    umask(mask);
    let folder = std::env::current_dir().map_err(|cause| anyhow!("the working folder: {cause}"))?;
    let script_path = path.and_then(|path| Some(folder.join(path).to_str()?.into()));
    let folder = folder.to_str().context("the working folder's name is not UTF-8")?.into();
    let payload = Payload { environment, script, umask: mask.bits(), script_path };
    cluster.ask(&Request::Submit(Batch { token: shm::FileId::random().0, folder, payload, specs }))
}

/// `BSUB_QUIET` leaves out all that tells of a submission's progress. Errors and warnings stay.
fn is_quiet() -> bool {
    std::env::var_os("BSUB_QUIET").is_some()
}

fn acknowledge(Receipt { number, queue, warnings }: Receipt, is_default: bool, out: &mut Output) -> Result<u32> {
    warnings.iter().flat_map(|warning| warning.lines()).for_each(|line| eprintln!("{}", printable(line)));
    let line = format!("Job <{number}> is submitted to {}queue <{queue}>.", if is_default { "default " } else { "" });
    if is_quiet() {
        return Ok(number);
    }
    if std::env::var_os("BSUB_STDERR").is_some() {
        eprintln!("{}", printable(&line));
    } else {
        out.line(line)?;
    }
    Ok(number)
}

fn pack(cluster: &Cluster, path: &Path, out: &mut Output) -> Result<()> {
    let read = |text: &str| -> Result<_> {
        let words = pack_words(text).map_err(Error::msg)?;
        let mut submission = Submission::from_words(words.clone(), cluster.units).map_err(Error::msg)?;
        let program = submission
            .command
            .first()
            .filter(|word| !word.starts_with('<'))
            .context("No command is specified")?
            .clone();
        // The lines share one environment and no script, so a script is run where it lies.
        if let Some(script) = script::with_directives(&program)? {
            ensure!(
                std::fs::read(&program)? == script,
                "{program} was saved on Windows or continues a #BSUB line outside a comment, and a pack runs it as it is: \
                 mend it, or submit it alone"
            );
            submission = Submission::from_script(&TextFile::decode(program.as_str(), &script), words, cluster.units)?;
            submission.command[0] = if program.contains('/') { program } else { format!("./{program}") };
        }
        ensure!(!submission.waits && submission.pack.is_none(), "-K and -pack cannot stand in a pack");
        submission.unapplied.iter().for_each(|option| cli::warn(format!("{option}: not applied")));
        Ok(Spec { command: shell_line(&submission.command), ..submission.spec })
    };
    let (file, mut outcome, mut printed) = (TextFile::read(path)?, Ok(()), Ok(()));
    for lines in &file.entries().chunks(PACK_ROUND) {
        let (mut places, mut specs) = (Vec::new(), Vec::new());
        let mut refuse =
            |line: usize, reason: &str| outcome = Err(not_submitted(&format!("{}:{line}: ", file.name), reason));
        for (line, text) in lines {
            match read(&text) {
                Ok(mut spec) => {
                    places.push((line, spec.request.queues.is_empty()));
                    apply_defaults(&mut spec);
                    specs.push(spec);
                }
                Err(reason) => refuse(line, &reason.to_string()),
            }
        }
        let rest = || format!("{}: line {} and those after it", file.name, places.first().map_or(0, |(line, _)| *line));
        let receipts = send(cluster, specs, None, None).with_context(rest)?;
        for (&(line, is_default), receipt) in places.iter().zip(receipts) {
            match receipt {
                // A reader that has gone, as in `| head`, must not cut the pack short.
                Ok(receipt) => printed = printed.and(acknowledge(receipt, is_default, out).map(drop)),
                Err(reason) => refuse(line, &reason),
            }
        }
        printed = printed.and(out.stream.flush().map_err(Error::from));
    }
    outcome.map_err(Error::from).and(printed)
}

/// `-K`. An interrupt kills the job, and a second one leaves it to end by itself.
fn wait(cluster: &Cluster, number: u32, out: &mut Output) -> Result<()> {
    let filter = Filter {
        ids: vec![JobRange::whole(number)],
        states: State::FINISHED.into(),
        is_historic: true,
        ..Filter::default()
    };
    let unfinished = Filter { states: State::UNFINISHED.into(), ..filter.clone() };
    let request = Request::Control(Control { filter: unfinished, extent: Extent::All, action: Action::KILL });
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    let killer = cluster.clone();
    std::thread::spawn(move || {
        signals.wait().ok();
        signals.thread_unblock().ok();
        if let Err(error) = killer.ask::<Controlled>(&request) {
            cli::warn(error);
        }
        loop {
            std::thread::park();
        }
    });
    out.stream.flush()?;
    if !is_quiet() {
        eprintln!("<<Waiting for dispatch ...>>");
    }
    let mut code = 0;
    let waited = cluster.ask::<()>(&Request::Wait { number }).and_then(|()| {
        cluster.list(Query { filter, detail: Detail::Stored }, |listed| {
            for job in listed.jobs.iter().map(|listed| &listed.job).filter(|job| job.state() == State::Exited) {
                job.exit_reason(listed.submitted.user())
                    .iter()
                    .for_each(|reason| eprintln!("<<{}>>", printable(reason)));
                code = code.max(job.exit_code().filter(|&code| code > 0).unwrap_or(126));
            }
            Ok(())
        })
    });
    waited.map_err(|error| cli::InDoubt(format!("job <{number}> was submitted, but: {error:#}")))?;
    if !is_quiet() {
        eprintln!("<<Job is finished>>");
    }
    if code == 0 { Ok(()) } else { bail!(Exit(code as u8)) }
}
