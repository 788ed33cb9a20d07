//! A command's words as one line for the shell.
//!
//! LSF joins the words and gives them to a shell, so its users write `bsub sort in \> out`. But a word such as
//! `'two words'` or `'a|b'` was quoted so that it would stay text. Each word is therefore judged by its form.

use std::path::Path;

use nix::unistd::{AccessFlags, access};

const SEPARATORS: [&str; 6] = ["|", "|&", "||", "&&", ";", "&"];
/// Each comes before any that it starts with.
const REDIRECTIONS: [&str; 8] = ["<<<", ">>", ">|", ">&", "<&", "<>", ">", "<"];
/// The options of `find` whose command ends in a `;` of its own.
const FIND_ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
/// The words that start a command and are no program.
const SHELL_WORDS: [&str; 20] = [
    ".", "source", "cd", "pushd", "popd", "echo", "eval", "exec", "exit", "export", "set", "unset", "time", "ulimit",
    "umask", "wait", "do", "done", "then", "fi",
];

/// The line for a whole command. Its first word is shell text, unless it is the path of a file.
pub fn shell_line(words: &[String]) -> String {
    let Some((first, arguments)) = words.split_first() else { return String::new() };
    let is_file = !first.chars().all(is_plain) && Path::new(first).is_file();
    let program = if is_file { quoted(first) } else { first.clone() };
    if arguments.is_empty() { program } else { format!("{program} {}", shell_arguments(arguments)) }
}

/// The part of the line after the program. Each word stays text, unless it is an operator, a redirection, or a bare
/// word with variables or patterns.
pub fn shell_arguments(words: &[String]) -> String {
    let mut spelt = Vec::with_capacity(words.len());
    let mut is_in_find_action = false;
    for (place, word) in words.iter().enumerate() {
        if is_in_find_action && [";", r"\;"].contains(&word.as_str()) {
            is_in_find_action = false;
            spelt.push(quoted(";"));
            continue;
        }
        is_in_find_action = FIND_ACTIONS.contains(&word.as_str()) || (is_in_find_action && word != "+");
        let is_for_shell = is_bare(word)
            || SEPARATORS.contains(&word.as_str())
            || is_redirection(word)
            || ends_a_command(word, words.get(place + 1));
        spelt.push(if is_for_shell { word.clone() } else { quoted(word) });
    }
    spelt.join(" ")
}

/// A word that a shell takes as it is.
pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Whether a character means nothing to a shell.
pub fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "_-./:=,+@%".contains(c)
}

/// Whether a shell would do no more to a word than fill in its variables and patterns.
fn is_bare(word: &str) -> bool {
    let has_brackets = word.contains('[') && word.contains(']');
    let is_allowed = |c| is_plain(c) || "${}*?~[]".contains(c) || (has_brackets && "!^".contains(c));
    // Without a `$` before them, braces are a regular expression's or JSON's more often than a shell's.
    let has_only_variables_braces = word.matches('{').count() == word.matches("${").count();
    !word.is_empty() && word.chars().all(is_allowed) && has_only_variables_braces
}

/// `>`, `2>&1`, `&>log`, `1>>out.$LSB_JOBID` and their like.
fn is_redirection(word: &str) -> bool {
    let operator = word.strip_prefix('&').unwrap_or_else(|| word.trim_start_matches(|c: char| c.is_ascii_digit()));
    let target = REDIRECTIONS.into_iter().find_map(|redirection| operator.strip_prefix(redirection));
    target.is_some_and(|target| target.is_empty() || is_bare(target))
}

/// Whether a separator is joined to the end of a word, as in `bsub echo a\; echo b` but not `bsub sed 's/a/b/;' file`.
fn ends_a_command(word: &str, next: Option<&String>) -> bool {
    let Some(last_word) = [";", "&&", "&"].into_iter().find_map(|separator| word.strip_suffix(separator)) else {
        return false;
    };
    (is_bare(last_word) || is_redirection(last_word)) && next.is_some_and(|next| starts_a_command(next))
}

/// Whether a word is a program or an exported function where `bsub` runs, or one of the shell's own.
fn starts_a_command(word: &str) -> bool {
    let is_program = |path: &Path| path.is_file() && access(path, AccessFlags::X_OK).is_ok();
    if word.contains('/') {
        return is_program(Path::new(word));
    }
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let is_known = SHELL_WORDS.contains(&word)
        || std::env::var_os(format!("BASH_FUNC_{word}%%")).is_some()
        || std::env::split_paths(&search_path).any(|folder| is_program(&folder.join(word)));
    // A data file may be called `test` or `script`.
    is_known && (!Path::new(word).is_file() || is_program(Path::new(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_go_to_the_shell_and_text_stays_text() {
        for (words, line) in [
            (&["echo", "hi", "1>f", "&>", "g", "2>&-", "<>t"][..], "echo hi 1>f &> g 2>&- <>t"),
            (&["echo", "a;", "echo", "b", "&", "wait"], "echo a; echo b & wait"),
            (&["ls", "in[12].txt", "[!a]*", "${HOME}/x"], "ls in[12].txt [!a]* ${HOME}/x"),
            (&["sort in", ">", "out"], "sort in > out"),
            (&["sed", "s/a/b/;", "data", "x&"], "sed 's/a/b/;' data 'x&'"),
            (&["find", "-exec", "rm", "{}", ";", ";", "ls"], "find -exec rm '{}' ';' ; ls"),
            (&["cd /tmp;", "pwd"], "cd /tmp; pwd"),
            (
                &["grep", "a|b", "two words", "$(id)", "", "a{1,2}", "<b>"],
                "grep 'a|b' 'two words' '$(id)' '' 'a{1,2}' '<b>'",
            ),
            (&["cut", "-d;", "in", "--sep=;", "x", "print;", "-n"], "cut '-d;' in '--sep=;' x 'print;' -n"),
        ] {
            assert_eq!(shell_line(&Vec::from_iter(words.iter().map(|word| word.to_string()))), line);
        }
    }
}
