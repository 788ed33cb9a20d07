//! `all ~h3 rack1+2 node[01-10]`

use model::{
    Text,
    policy::{ListItem, NameList},
};

use super::expand_ranges;

/// Reads a list of hosts, users, queues or projects.
pub fn name_list(text: &str) -> Result<NameList, String> {
    let mut items = Vec::new();
    for word in text.split(|c: char| c.is_whitespace() || "()".contains(c)).filter(|word| !word.is_empty()) {
        check_quotes(word).map_err(|fault| format!("`{word}`: {fault}"))?;
        if word.ends_with('!') {
            return Err(format!("`{word}`: members from a program, and first-host candidates, are not supported"));
        }
        let (name, preference) = match word.rsplit_once('+') {
            Some((name, "")) => (name, 1),
            Some((name, level)) => {
                (name, level.parse().map_err(|_| format!("`{word}`: a preference is a whole number"))?)
            }
            None => (word, 0),
        };
        let names = expand_ranges(name.trim_start_matches('~').trim_end_matches('/'))?;
        items.extend(names.into_iter().map(|each| ListItem {
            name: each.into(),
            is_excluded: name.starts_with('~'),
            preference,
        }));
        if items.len() > 1_000_000 {
            return Err("a list has at most a million names".into());
        }
    }
    if items.is_empty() { Err("the list is empty".into()) } else { Ok(NameList(items)) }
}

/// Refuses a value that a word processor has quoted.
pub fn check_quotes(value: &str) -> Result<(), String> {
    if value.starts_with(['“', '”', '„', '‘', '’']) {
        Err("write plain quotes, not curly ones".into())
    } else {
        Ok(())
    }
}

/// `[hours:]minutes` as seconds.
pub fn run_time(text: &str) -> Option<u32> {
    let (hours, minutes) = text.split_once(':').unwrap_or(("0", text));
    let minutes =
        60.0 * f64::from(hours.parse::<u32>().ok()?) + minutes.parse::<f64>().ok().filter(|minutes| *minutes >= 0.0)?;
    (minutes * 60.0 < f64::from(u32::MAX)).then_some((minutes * 60.0).round() as u32)
}

/// `[hours:]minutes[/host]`
pub struct RunLimit {
    pub seconds: u32,
    /// The host or model on which it is that long.
    pub host: Option<Text>,
}

pub fn run_limit(text: &str) -> Option<RunLimit> {
    match text.split_once('/') {
        Some((_, "")) => None,
        Some((time, host)) => Some(RunLimit { seconds: run_time(time)?, host: Some(host.into()) }),
        None => Some(RunLimit { seconds: run_time(text)?, host: None }),
    }
}
