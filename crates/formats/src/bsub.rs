//! bsub's options, from a command line, a script's `#BSUB` lines, or a line of a pack file.

use std::ops::RangeInclusive;

use model::{JobRequest, Text, Units};

use crate::{
    Error, TextFile,
    config::{name_list, run_time},
};

const MAX_ARRAY_SIZE: usize = 1_000_000;
const MAX_SLOTS: u32 = 10_000_000;

/// The options that take a value, each before any that it starts with.
const WITH_VALUE: [&str; 20] = [
    "-nnodes", "-cwd", "-env", "-gpu", "-We", "-oo", "-eo", "-J", "-q", "-P", "-n", "-R", "-m", "-W", "-M", "-o", "-e",
    "-i", "-G", "-w",
];
const FLAGS: [&str; 3] = ["-x", "-H", "-K"];
/// LSF's other options that could be taken for one of ours with its value joined on.
const LOOK_ALIKES: [&str; 16] = [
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
    "-pack",
    "-nn",
];

/// One submission.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Submission {
    /// What decides where and when it runs. The user is left empty.
    pub request: JobRequest,
    /// `-J`, without any array indices.
    pub name: Option<Text>,
    /// The indices in `-J name[1-10]`.
    pub array: Vec<u32>,
    /// `-M`, in megabytes.
    pub memory_limit: Option<f64>,
    /// `-H`
    pub is_held: bool,
    /// The options that are kept as they were written, such as `-o` and `-env`, in order.
    pub others: Vec<(&'static str, String)>,
    /// The command and its arguments.
    pub command: Vec<String>,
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
        let mut words = split(line)?.into_iter().peekable();
        words.next_if_eq("bsub");
        Submission::from_words(words, units)
    }

    /// Reads the `#BSUB` lines of a script, and then the command line's options, which win.
    pub fn from_script(
        script: &TextFile,
        words: impl IntoIterator<Item = String>,
        units: Units,
    ) -> Result<Self, Error> {
        let mut submission = Submission::default();
        for (number, line) in (1..).zip(script.text.lines()) {
            let directive = line.trim_start().strip_prefix('#').and_then(|rest| rest.trim_start().strip_prefix("BSUB"));
            if let Some(options) = directive.filter(|options| options.trim_start().starts_with('-')) {
                let added = split(options).and_then(|words| submission.add_words(words, units));
                let stray = submission
                    .command
                    .first()
                    .map(|word| format!("`{word}` is not an option; does a value with blanks need quotes?"));
                added.and(stray.map_or(Ok(()), Err)).map_err(|message| script.place(number).error(message))?;
            }
        }
        let from_script = std::mem::take(&mut submission.request.requirements);
        submission.add_words(words, units).map_err(|message| script.error(message))?;
        if submission.request.requirements.is_empty() {
            submission.request.requirements = from_script;
        }
        submission.finished().map_err(|message| script.error(message))
    }

    fn add_words(&mut self, words: impl IntoIterator<Item = String>, units: Units) -> Result<(), String> {
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next_if(|word| word.starts_with('-')).filter(|word| word != "--") {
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
        let request = &mut self.request;
        match option {
            "-q" => request.queues = value.split_whitespace().map(Text::from).collect(),
            "-P" => request.project = Some(value.into()),
            "-n" => {
                request.slots =
                    Some(slot_range(value).ok_or_else(|| format!("give min[,max] slots, from 1 to {MAX_SLOTS}"))?)
            }
            "-nnodes" => {
                self.nodes =
                    Some(*slot_range(value).filter(|_| !value.contains(',')).ok_or("give a number of hosts")?.start())
            }
            "-R" => request.requirements.push(value.into()),
            "-m" => request.hosts = Some(name_list(value)?),
            "-x" => request.is_exclusive = true,
            "-H" => self.is_held = true,
            "-W" => request.run_limit = Some(run_time(value).ok_or("give [hours:]minutes")?),
            "-M" => {
                let (digits, suffix) = model::split_suffix(value);
                let unit = if suffix.is_empty() { Some(units.memory) } else { model::megabytes_in(suffix) };
                let size = digits.parse::<f64>().ok().zip(unit).map(|(number, unit)| number * unit);
                self.memory_limit =
                    Some(size.filter(|size| size.is_finite() && *size > 0.0).ok_or("give a size such as 4000 or 4GB")?);
            }
            "-J" => {
                let (name, indices) = value.split_once('[').unwrap_or((value, ""));
                self.name = Some(name.into());
                self.array = if indices.is_empty() { Vec::new() } else { array_indices(indices)? };
            }
            _ => self.others.push((option, value.into())),
        }
        Ok(())
    }

    /// `-nnodes` is so many hosts, with the slots of `-n` spread over them or else one on each.
    fn finished(mut self) -> Result<Self, String> {
        if let Some(nodes) = self.nodes.take() {
            let slots = *self.request.slots.get_or_insert(nodes..=nodes).end();
            if slots.div_ceil(slots.div_ceil(nodes)) != nodes {
                return Err(format!("{slots} slots cannot be spread evenly over -nnodes {nodes}"));
            }
            self.request.requirements.push(format!("span[ptile={}]", slots.div_ceil(nodes)));
        }
        Ok(self)
    }
}

fn split(line: &str) -> Result<Vec<String>, String> {
    shlex::split(line).ok_or_else(|| "a quote is never closed".into())
}

fn slot_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (fewest, most) = text.split_once(',').unwrap_or((text, text));
    let (fewest, most) = (fewest.trim().parse().ok()?, most.trim().parse().ok()?);
    (1 <= fewest && fewest <= most && most <= MAX_SLOTS).then_some(fewest..=most)
}

/// Reads `1-10:2,15]`.
fn array_indices(text: &str) -> Result<Vec<u32>, String> {
    let list = text
        .strip_suffix(']')
        .ok_or("an array is name[1-10:2,15]; a limit on running elements (%) is not supported")?;
    let mut indices = Vec::new();
    for item in list.split(',').map(str::trim) {
        let (range, step) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [Ok(first @ 1..), Ok(last), Ok(step @ 1..)] = [first, last, step].map(str::parse::<u32>) else {
            return Err(format!("`{item}` is not first[-last[:step]], counted from 1"));
        };
        indices.extend((first..=last).step_by(step as usize).take(MAX_ARRAY_SIZE + 1 - indices.len()));
        if first > last || indices.len() > MAX_ARRAY_SIZE {
            return Err(format!("an array's ranges rise, and it has at most {MAX_ARRAY_SIZE} elements"));
        }
    }
    indices.sort_unstable();
    indices.dedup();
    Ok(indices)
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
        assert_eq!(Ok(&from_script), line("-J 'run[1,3,5]' -W 30 '-R span[hosts=1]' -M 2048 -n 4,4 -q short").as_ref());
        assert_eq!(
            (from_script.array, from_script.memory_limit, from_script.request.run_limit),
            (vec![1, 3, 5], Some(2048.0), Some(1800))
        );
    }

    #[test]
    fn options_end_at_the_command() {
        let submission = line("-nnodes 2 -n 7 -env all -oo out ls -x").unwrap();
        assert_eq!(
            (submission.command, submission.request.requirements),
            (vec!["ls".into(), "-x".into()], vec!["span[ptile=4]".into()])
        );
        assert_eq!(submission.others, [("-env", "all".into()), ("-oo", "out".into())]);
    }

    #[test]
    fn a_bad_option_is_named() {
        for (text, cause) in [
            ("-mig 5", "-mig is not supported"),
            ("-n 4,2", "-n 4,2: give"),
            ("-q", "needs a value"),
            ("-J 'a", "never closed"),
            ("-J a[1-4000000000]", "at most"),
        ] {
            assert!(line(text).is_err_and(|message| message.contains(cause)), "{text}");
        }
    }
}
