//! Man pages and shell completions, from the definitions of the commands.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::{Generator, Shell};

/// Where each shell looks, below `share`.
const SHELLS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Fish, "fish/vendor_completions.d"),
    (Shell::Zsh, "zsh/vendor-completions"),
];

/// Write this program's man pages and shell completions
#[derive(clap::Args)]
pub struct Manual {
    /// The folder below which to put them, such as ~/.local/share
    #[arg(value_name = "SHARE")]
    folder: PathBuf,
}

impl Manual {
    /// Writes a page for the program and for each of its subcommands, and a script for each shell.
    pub fn write(&self, mut program: Command) -> Result<()> {
        let (name, folder) = (program.get_name().to_string(), |below| {
            let folder = self.folder.join(below);
            fs::create_dir_all(&folder).map(|()| folder)
        });
        let mut write = || {
            clap_mangen::generate_to(program.clone(), folder("man/man1")?)?;
            SHELLS.into_iter().try_for_each(|(shell, below)| {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut program, &name, &mut script);
                // For bash, clap_complete 4.6 spells a hyphen in the program's name in two ways that must match.
                let script = String::from_utf8_lossy(&script)
                    .replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"));
                fs::write(folder(below)?.join(shell.file_name(&name)), script)
            })
        };
        write().with_context(|| self.folder.display().to_string())
    }
}
