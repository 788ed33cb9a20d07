//! The script that `bsub` is given.

use std::{
    fs::File,
    io::{IsTerminal, Read},
};

use anyhow::{Result, anyhow, ensure};
use formats::{TextFile, bsub::Directives};
use itertools::Itertools;

const LARGEST_SCRIPT: u64 = 16 << 20;

fn read_script(source: impl Read) -> Result<Vec<u8>> {
    let mut script = Vec::new();
    source.take(LARGEST_SCRIPT + 1).read_to_end(&mut script).map_err(|cause| anyhow!("reading the script: {cause}"))?;
    ensure!(script.len() as u64 <= LARGEST_SCRIPT, "a script has at most {} MB", LARGEST_SCRIPT >> 20);
    Ok(script)
}

/// No interpreter reads what Windows saves.
fn is_foreign(script: &[u8]) -> bool {
    let first_line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
    first_line.contains(&b'\r')
        || [&b"\xef\xbb\xbf"[..], b"\xff\xfe", b"\xfe\xff"].iter().any(|mark| script.starts_with(mark))
}

/// The script as its interpreter needs it: in plain UTF-8, and with nothing of a `#BSUB` line outside a comment.
fn cleaned(script: Vec<u8>) -> Vec<u8> {
    let script = if is_foreign(&script) { TextFile::decode("", &script).text.into() } else { script };
    let bare_lines = Directives::of(&String::from_utf8_lossy(&script)).bare_continuations;
    if bare_lines.is_empty() {
        return script;
    }
    let mut commented = Vec::with_capacity(script.len() + bare_lines.len());
    for (number, line) in (1..).zip(script.split_inclusive(|&byte| byte == b'\n')) {
        if bare_lines.binary_search(&number).is_ok() {
            commented.push(b'#');
        }
        commented.extend(line);
    }
    commented
}

pub fn on_input() -> Result<Vec<u8>> {
    std::io::stdin().is_terminal().then(|| eprintln!("Type the job's commands, and then Ctrl-D."));
    let script = cleaned(read_script(std::io::stdin())?);
    ensure!(!script.trim_ascii().is_empty(), "No command is specified");
    ensure!(!script.iter().take(2).contains(&0), "the script is not text that a shell can read: save it as UTF-8");
    Ok(script)
}

/// The file that a command names, if it is a script with `#BSUB` lines or from Windows. Any other program is run where it lies.
pub fn with_directives(path: &str) -> Result<Option<Vec<u8>>> {
    let is_small = std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SCRIPT);
    let script = is_small.then(|| File::open(path).ok()).flatten().filter(|file| {
        let mut start = [0; 4];
        std::os::unix::fs::FileExt::read_exact_at(file, &mut start, 0).is_ok() && start != *b"\x7fELF"
    });
    let is_taken = |script: &Vec<u8>| {
        let text = TextFile::decode("", script).text;
        Directives::of(&text).are_present() || (is_foreign(script) && text.starts_with("#!"))
    };
    Ok(script.map(read_script).transpose()?.filter(is_taken).map(cleaned))
}
