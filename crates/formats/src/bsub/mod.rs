//! bsub's options, from a command line, a script's `#BSUB` lines, or a line of a pack file.

mod command_line;
mod directives;

use std::ops::RangeInclusive;

use jobs::{Array, Redirect, Spec};
use model::{Text, Units};

pub use self::{
    command_line::{is_plain, quoted, shell_arguments, shell_line},
    directives::{Directive, Directives},
};
use crate::{
    Error, TextFile,
    config::{name_list, run_limit, run_time},
};

/// The most slots that a job may ask for.
pub const MAX_SLOTS: u32 = 10_000_000;

/// The options that take a value, each before any that it starts with.
const WITH_VALUE: [&str; 21] = [
    "-nnodes", "-pack", "-cwd", "-env", "-gpu", "-We", "-oo", "-eo", "-J", "-q", "-P", "-n", "-R", "-m", "-W", "-M",
    "-o", "-e", "-i", "-G", "-w",
];
/// What word processors make of a hyphen.
const DASHES: [char; 4] = ['–', '—', '−', '‑'];
const FLAGS: [&str; 3] = ["-x", "-H", "-K"];
/// LSF's other options that could be taken for one of ours with its value joined on.
const LOOK_ALIKES: [&str; 15] = [
    "-Jd",
    "-eptl",
    "-ext",
    "-extsched",
    "-mig",
    "-network",
    "-notify",
    "-outdir",
    "-is",
    "-wa",
    "-wt",
    "-Ep",
    "-Mp",
    "-json",
    "-nn",
];

/// One submission.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Submission {
    /// What the options say. The user and the command are left empty.
    pub spec: Spec,
    /// The command and its arguments.
    pub command: Vec<String>,
    /// `-K`
    pub waits: bool,
    /// `-pack`
    pub pack: Option<String>,
    /// The options that are read, but not applied.
    pub unapplied: Vec<&'static str>,
    nodes: Option<u32>,
}

impl Submission {
    /// Reads a command line without the word `bsub`.
    pub fn from_words(words: impl IntoIterator<Item = String>, units: Units) -> Result<Self, String> {
        let mut submission = Submission::default();
        submission.add_words(words, units)?;
        submission.finished()
    }

    /// Reads a line of a pack file, which is quoted as in a shell but expands nothing.
    pub fn from_line(line: &str, units: Units) -> Result<Self, String> {
        Submission::from_words(pack_words(line)?, units)
    }

    /// Reads the `#BSUB` lines of a script, and then the command line's options, which win.
    pub fn from_script(
        script: &TextFile,
        words: impl IntoIterator<Item = String>,
        units: Units,
    ) -> Result<Self, Error> {
        let mut submission = Submission::default();
        let directives = Directives::of(&script.text);
        if directives.has_lower_case_line {
            submission.unapplied.push("a #bsub line (only #BSUB counts)");
        }
        for Directive { line, options } in directives.lines {
            submission.add_directive(&options, units).map_err(|message| script.place(line).error(message))?;
        }
        let from_script = std::mem::take(&mut submission.spec.request.requirements);
        submission.add_words(words, units).map_err(|message| script.error(message))?;
        if submission.spec.request.requirements.is_empty() {
            submission.spec.request.requirements = from_script;
        }
        submission.finished().map_err(|message| script.error(message))
    }

    fn add_directive(&mut self, options: &str, units: Units) -> Result<(), String> {
        self.add_words(split(options.trim_start())?, units)?;
        match self.command.first() {
            Some(word) => {
                Err(format!("`{word}` is not an option: one starts with `-`, and a value with blanks needs quotes"))
            }
            None => Ok(()),
        }
    }

    fn add_words(&mut self, words: impl IntoIterator<Item = String>, units: Units) -> Result<(), String> {
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next_if(|word| word.starts_with('-') || word.starts_with(DASHES)) {
            let word = word.strip_prefix(DASHES).map(|rest| format!("-{rest}")).unwrap_or(word);
            if word == "--" {
                break;
            }
            let spelled = word.split_whitespace().next().unwrap_or_default();
            let option = FLAGS
                .into_iter()
                .find(|flag| *flag == word)
                .or_else(|| WITH_VALUE.into_iter().find(|option| word.starts_with(option)));
            let option = option
                .filter(|_| !LOOK_ALIKES.contains(&spelled))
                .ok_or_else(|| format!("the option {spelled:.40} is not supported"))?;
            let value = match word[option.len()..].trim_start() {
                "" if !FLAGS.contains(&option) => words.next().ok_or_else(|| format!("{option} needs a value"))?,
                joined => joined.into(),
            };
            self.set(option, &value, units).map_err(|expected| format!("{option} {value:.80}: {expected}"))?;
        }
        self.command.extend(words);
        Ok(())
    }

    fn set(&mut self, option: &'static str, value: &str, units: Units) -> Result<(), String> {
        let spec = &mut self.spec;
        crate::config::check_quotes(value)?;
        match option {
            "-q" => spec.request.queues = value.split_whitespace().map(Text::from).collect(),
            "-P" => spec.request.project = Some(value.into()),
            "-n" => {
                spec.request.slots =
                    Some(slot_range(value).ok_or_else(|| format!("give min[,max] slots, from 1 to {MAX_SLOTS}"))?)
            }
            "-nnodes" => {
                self.nodes =
                    Some(*slot_range(value).filter(|_| !value.contains(',')).ok_or("give a number of hosts")?.start())
            }
            "-R" => spec.request.requirements.push(value.into()),
            "-m" => spec.request.hosts = Some(name_list(value)?),
            "-x" => spec.request.is_exclusive = true,
            "-H" => spec.is_held = true,
            "-W" => {
                let limit = run_limit(value).ok_or("give [hours:]minutes[/host]")?;
                spec.request.run_limit = Some(limit.seconds);
                spec.request.run_limit_host = limit.host;
            }
            "-We" => spec.request.estimate = Some(run_time(value).ok_or("give [hours:]minutes")?),
            "-M" => {
                let size = value.strip_suffix('!');
                let limit = units.memory_limit(size.unwrap_or(value)).ok_or("give a size such as 4000 or 4GB")?;
                spec.request.memory_limit = Some(limit);
                spec.has_hard_memory_limit = size.is_some();
            }
            "-J" => {
                let (name, array) = Array::split(value)?;
                (spec.name, spec.array) = (Some(name).filter(|name| !name.is_empty()).map(Text::from), array);
            }
            "-o" | "-oo" => spec.output = Some(Redirect { path: value.into(), overwrites: option == "-oo" }),
            "-e" | "-eo" => spec.errors = Some(Redirect { path: value.into(), overwrites: option == "-eo" }),
            "-i" => spec.input = Some(value.into()),
            "-cwd" => spec.folder = Some(value.into()),
            "-env" => spec.environment.extend(environment_items(value)?),
            "-w" => spec.dependency = Some(value.into()),
            "-G" => {
                spec.group = Some(value.into());
                self.unapplied.push("-G (there is no fair share)");
            }
            "-K" => self.waits = true,
            "-pack" => self.pack = Some(value.into()),
            _ => self.unapplied.push(option),
        }
        Ok(())
    }

    /// `-nnodes` is so many hosts, with the slots of `-n` spread over them. With no `-n` the job has them whole.
    fn finished(mut self) -> Result<Self, String> {
        if let Some(nodes) = self.nodes.take() {
            self.spec.request.takes_whole_hosts = self.spec.request.slots.is_none();
            let slots = *self.spec.request.slots.get_or_insert(nodes..=nodes).end();
            if slots.div_ceil(slots.div_ceil(nodes)) != nodes {
                return Err(format!("{slots} slots cannot be spread evenly over -nnodes {nodes}"));
            }
            self.spec.request.requirements.push(format!("span[ptile={}]", slots.div_ceil(nodes)));
        }
        Ok(self)
    }
}

/// The words of a line of a pack file, without any `bsub` before them.
pub fn pack_words(line: &str) -> Result<Vec<String>, String> {
    let mut words = split(line)?.into_iter().peekable();
    words.next_if_eq("bsub");
    Ok(words.collect())
}

fn split(line: &str) -> Result<Vec<String>, String> {
    shlex::split(line).ok_or_else(|| "a quote is never closed".into())
}

fn slot_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (fewest, most) = text.split_once(',').unwrap_or((text, text));
    let (fewest, most) = (fewest.trim().parse().ok()?, most.trim().parse().ok()?);
    (1 <= fewest && fewest <= most && most <= MAX_SLOTS).then_some(fewest..=most)
}

/// Splits the value of `-env` at each comma that is not within quotes, and takes the quotes off.
fn environment_items(list: &str) -> Result<Vec<String>, String> {
    let mut quote = None;
    let items = list.split(|c| {
        quote = if Some(c) == quote { None } else { quote.or("'\"".contains(c).then_some(c)) };
        c == ',' && quote.is_none()
    });
    let item = |item: &str| {
        let (name, value) =
            item.trim().split_once('=').map_or((item.trim(), None), |(name, value)| (name, Some(value)));
        let unquoted = |value| {
            ['\'', '"']
                .into_iter()
                .find_map(|quote| str::strip_prefix(value, quote)?.strip_suffix(quote))
                .unwrap_or(value)
        };
        match value {
            _ if name.is_empty() || name.contains(char::is_whitespace) => {
                Err("give all, none, NAME, ~NAME or NAME=value, with commas between".into())
            }
            Some(value) => Ok(format!("{name}={}", unquoted(value))),
            None => Ok(name.into()),
        }
    };
    items.map(item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(text: &str) -> Result<Submission, String> {
        Submission::from_line(text, Units::default())
    }

    #[test]
    fn a_script_and_a_command_line_read_alike_in_the_spellings_that_clients_use() {
        let script = "#!/bin/sh\r\n#BSUB-J run[1-5:2]  # a comment\n# BSUB -W 0:30\n#BSUB -R \"span[hosts=1]\" -q long\n#BSUB -M 2GB\n#BSUB -n4\nwork\n";
        let from_script =
            Submission::from_script(&TextFile::new("script", script), ["-q".into(), "short".into()], Units::default())
                .unwrap();
        assert_eq!(Ok(&from_script), line("-J 'run[1-5:2]' -W 30 '-R span[hosts=1]' -M 2048 -n 4,4 –q short").as_ref());
        assert_eq!(
            (
                from_script.spec.array.unwrap().indices.from(0).collect(),
                from_script.spec.request.memory_limit,
                from_script.spec.request.run_limit
            ),
            (vec![1, 3, 5], Some(model::Kilobytes(2 << 20)), Some(1800))
        );
    }

    #[test]
    fn options_end_at_the_command() {
        let submission = line("-nnodes 2 -n 7 -env all -oo out ls -x").unwrap();
        assert_eq!(
            (submission.command, submission.spec.request.requirements),
            (vec!["ls".into(), "-x".into()], vec!["span[ptile=4]".into()])
        );
        assert_eq!(submission.spec.output, Some(Redirect { path: "out".into(), overwrites: true }));
    }

    #[test]
    fn a_bad_option_is_named() {
        for (text, cause) in [
            ("-mig 5", "-mig is not supported"),
            ("-n 4,2", "-n 4,2: give"),
            ("-q", "needs a value"),
            ("-J “a b” true", "curly"),
            ("-J 'a", "never closed"),
            ("-J a[1-4000000000]", "at most"),
        ] {
            assert!(line(text).is_err_and(|message| message.contains(cause)), "{text}");
        }
    }
}
