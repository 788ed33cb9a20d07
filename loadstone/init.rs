//! `loadstone init`

use std::{
    fs,
    os::unix::fs::{DirBuilderExt, symlink},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use cli::{ClusterChoice, Output};

use crate::lsf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder in which to make conf, state and bin
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// This host's job slots [default: one per CPU]
    #[arg(long, value_name = "N")]
    slots: Option<u32>,
}

pub fn run(choice: &ClusterChoice, arguments: &Arguments) -> Result<()> {
    let folder = std::path::absolute(&arguments.folder)?;
    let [conf, state, bin] = ["conf", "state", "bin"].map(|name| folder.join(name));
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
        // Last, since it is what marks the folder as done.
        ("lsf.conf".into(), include_str!("templates/lsf.conf")),
    ];
    let write = || {
        [conf.join("elims"), conf.join(format!("lsbatch/{cluster}/configdir")), bin.clone()]
            .iter()
            .try_for_each(fs::create_dir_all)?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&state)?;
        let program = std::env::current_exe()?;
        for command in lsf::Command::augment_subcommands(clap::Command::new("")).get_subcommands() {
            fs::remove_file(bin.join(command.get_name())).ok();
            symlink(&program, bin.join(command.get_name()))?;
        }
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
    write().with_context(|| folder.display().to_string())?;
    Output::with(false, |out| {
        let quoted = |path: PathBuf| format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"));
        out.line(format!("# Cluster {cluster}, with the master {master}. Paste these, then start `lim-agent run`."))?;
        out.line(format!("export LSF_ENVDIR={}", quoted(conf)))?;
        Ok(out.line(format!("export PATH={}:\"$PATH\"", quoted(bin)))?)
    })
}
