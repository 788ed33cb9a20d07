//! LSF's options in clap's spelling.
//!
//! LSF's long options have one dash, so clap would read `-sum` as `-s -u m`. Each word is therefore looked at first.

use std::ffi::OsString;

/// LSF's long options that could pass for some of our letters joined together, or for a letter with its value.
const LONG_OPTIONS: [&str; 20] = [
    "aff", "alloc", "app", "aps", "cname", "env", "gpu", "hms", "hostfile", "Jd", "json", "loc", "noheader", "psum",
    "rusage", "script", "sla", "ss", "stat", "sum",
];

/// An option of LSF's, or a slip, that the command does not have.
#[derive(Debug, thiserror::Error)]
#[error("{command}: the option {option:.40} is not supported")]
pub struct Unsupported {
    command: String,
    option: String,
}

/// What follows an option.
#[derive(PartialEq)]
enum Next {
    Value,
    Other,
}

/// Gives the words that follow the name of `command`, with two dashes before each long option.
pub fn respell(mut command: clap::Command, words: Vec<OsString>) -> Result<Vec<OsString>, Unsupported> {
    let name = command.get_name().to_string();
    command.build();
    let mut command = &command;
    let mut next = Next::Other;
    let mut respelt = Vec::with_capacity(words.len());
    for word in words {
        let text = word.to_string_lossy().into_owned();
        let is_value = std::mem::replace(&mut next, Next::Other) == Next::Value;
        let option = text.strip_prefix('-').filter(|rest| !is_value && !rest.is_empty() && !rest.starts_with('-'));
        let Some(option) = option else {
            if !is_value && let Some(subcommand) = command.find_subcommand(&text) {
                command = subcommand;
            }
            respelt.push(word);
            continue;
        };
        if command.get_arguments().any(|argument| argument.get_long() == Some(option)) {
            respelt.push(format!("-{text}").into());
            continue;
        }
        next =
            read_letters(command, option).ok_or_else(|| Unsupported { command: name.clone(), option: text.clone() })?;
        respelt.push(word);
    }
    Ok(respelt)
}

/// Nothing unless `letters` are the command's own short options, the last of which may have its value joined on.
fn read_letters(command: &clap::Command, letters: &str) -> Option<Next> {
    if LONG_OPTIONS.contains(&letters) {
        return None;
    }
    for (place, letter) in letters.char_indices() {
        let argument = command.get_arguments().find(|argument| argument.get_short() == Some(letter))?;
        if argument.get_action().takes_values() {
            let has_value = place + letter.len_utf8() < letters.len();
            return Some(if has_value { Next::Other } else { Next::Value });
        }
    }
    Some(Next::Other)
}
