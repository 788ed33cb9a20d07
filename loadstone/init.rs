//! `loadstone init`

use std::{
    fs,
    os::unix::fs::{DirBuilderExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cli::{ClusterChoice, Output};
use formats::bsub::quoted;

use crate::lsf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder in which to make conf, state and bin
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// This host's job slots [default: one per CPU]
    #[arg(long, value_name = "N")]
    pub slots: Option<u32>,
    /// The kind of shell for which to print the lines to paste
    #[arg(long, default_value = "sh")]
    pub shell: Shell,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    #[value(alias = "bash", alias = "zsh", alias = "ksh")]
    Sh,
    #[value(alias = "tcsh")]
    Csh,
}

impl Arguments {
    pub fn folder(&self) -> std::io::Result<PathBuf> {
        std::path::absolute(&self.folder)
    }
}

pub fn run(choice: &ClusterChoice, arguments: &Arguments) -> Result<()> {
    let folder = arguments.folder()?;
    write_configuration(choice, arguments).and_then(|()| link_commands(&folder))?;
    Output::with(false, |out| {
        // An interactive csh has no comments, and its `eval` joins all lines into one.
        let advice = "# Paste these, then start `lim-agent run` and `loadstone sched run`.";
        match arguments.shell {
            Shell::Sh => out.line(advice)?,
            Shell::Csh => eprintln!("{advice}"),
        }
        print_exports(&folder, &ClusterChoice::default(), arguments.shell, out)
    })
}

pub fn write_configuration(choice: &ClusterChoice, arguments: &Arguments) -> Result<()> {
    let folder = arguments.folder()?;
    let [conf, state] = ["conf", "state"].map(|name| folder.join(name));
    ensure!(!conf.join("lsf.conf").exists(), "{} already holds a cluster's configuration", conf.display());
    let path = conf.to_str().filter(|path| !path.contains(|c: char| c.is_control() || "\"$`\\".contains(c)));
    let path = path.context(
        "lsf.conf cannot hold this folder's name: choose one with no double quote, `$`, backquote or backslash",
    )?;
    // Two folders must not share tables by default, and one user's must not hide another's.
    let own_name = || format!("loadstone_{:04x}", shm::FileId::random().0 >> 48);
    let cluster = shm::Namespace::new(&choice.cluster.clone().unwrap_or_else(own_name), None)?.cluster().to_string();
    let (master, administrator) = (cli::this_host()?, cli::this_user());
    let slots = arguments.slots.map_or("!".into(), |slots| slots.to_string());

    let files = [
        ("lsf.shared".into(), include_str!("templates/lsf.shared")),
        (format!("lsf.cluster.{cluster}"), include_str!("templates/lsf.cluster")),
        (format!("lsbatch/{cluster}/configdir/lsb.hosts"), include_str!("templates/lsb.hosts")),
        (format!("lsbatch/{cluster}/configdir/lsb.params"), include_str!("templates/lsb.params")),
        (format!("lsbatch/{cluster}/configdir/lsb.queues"), include_str!("templates/lsb.queues")),
        // Last, since it is what marks the folder as done.
        ("lsf.conf".into(), include_str!("templates/lsf.conf")),
    ];
    let write = || {
        [conf.join("elims"), conf.join(format!("lsbatch/{cluster}/configdir"))]
            .iter()
            .try_for_each(fs::create_dir_all)?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&state)?;
        let values = [
            ("@CLUSTER@", &*cluster),
            ("@MASTER@", master.as_str()),
            ("@ADMINISTRATOR@", &administrator),
            ("@SLOTS@", &slots),
            ("@CONF@", path),
        ];
        let filled =
            |template: &str| values.iter().fold(template.to_string(), |text, (mark, value)| text.replace(mark, value));
        files.iter().try_for_each(|(name, template)| fs::write(conf.join(name), filled(template)))
    };
    write().with_context(|| folder.display().to_string())
}

pub fn link_commands(folder: &Path) -> Result<()> {
    let (bin, program) = (folder.join("bin"), std::env::current_exe()?);
    let link = |command: clap::Command| {
        fs::remove_file(bin.join(command.get_name())).ok();
        symlink(&program, bin.join(command.get_name()))
    };
    fs::create_dir_all(&bin)
        .and_then(|()| lsf::programs().try_for_each(link))
        .with_context(|| bin.display().to_string())
}

pub fn print_exports(folder: &Path, choice: &ClusterChoice, shell: Shell, out: &mut Output) -> Result<()> {
    let [conf, bin] = ["conf", "bin"].map(|name| quoted(&folder.join(name).to_string_lossy()));
    let mut variables = vec![("LSF_ENVDIR", conf)];
    variables.extend(choice.cluster.clone().map(|name| ("LOADSTONE_CLUSTER", name)));
    variables.push(("PATH", format!("{bin}:\"$PATH\"")));
    for (name, value) in variables {
        match shell {
            Shell::Sh => out.line(format!("export {name}={value}"))?,
            Shell::Csh => out.line(format!("setenv {name} {};", value.replace('!', r"\!")))?,
        }
    }
    Ok(())
}
