//! `lsadmin`

use anyhow::{Result, ensure};
use cli::{Cluster, Output, plural};
use formats::config::{Farm, SchedulerSettings};
use indexmap::IndexMap;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the configuration
    Ckconfig(Options),
    /// Check the configuration, and have the master's agent apply it
    Reconfig {
        #[command(flatten)]
        options: Options,
        /// Ask no questions, which is also the default
        #[arg(short = 'f')]
        _force: bool,
    },
    /// Show the settings of lsf.conf
    Showconf {
        /// The daemon
        #[arg(value_parser = ["lim"])]
        _daemon: String,
    },
}

#[derive(clap::Args)]
pub struct Options {
    /// Also say what the files configure
    #[arg(short = 'v')]
    is_verbose: bool,
}

/// Clients look here for the folders, so those are given even where the file leaves them to their defaults.
pub fn show_configuration(cluster: &Cluster, out: &mut Output) -> Result<()> {
    let site = cluster.configuration()?;
    let mut settings = IndexMap::<_, String>::new();
    settings.extend(site.conf.keys().filter_map(|key| Some((key, site.conf.get(key)?.into()))));
    let folders = [
        ("LSF_ENVDIR", &site.envdir),
        ("LSF_CONFDIR", &site.folder),
        ("LSB_SHAREDIR", &SchedulerSettings::of(site)?.share_folder),
    ];
    settings.extend(folders.map(|(key, folder)| (key, folder.display().to_string())));
    settings.sort_keys();
    out.line(format!("Configuration of cluster {} on this host", cluster.names.cluster()))?;
    Ok(settings.iter().try_for_each(|(key, value)| out.line(format!("    {key} = {value}")))?)
}

impl Command {
    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let (Command::Ckconfig(options) | Command::Reconfig { options, .. }) = self else {
            return show_configuration(cluster, out);
        };
        let site = cluster.configuration()?;
        ensure!(site.envdir.join("lsf.conf").exists(), "{} has no lsf.conf", site.envdir.display());
        let farm = Farm::read(site)?;
        for line in farm.ignored.lines() {
            let (first, rest) = line.split_at(1);
            out.line(format_args!("{}{rest}", first.to_uppercase()))?;
        }
        farm.doubts.iter().try_for_each(|doubt| out.line(format!("Warning: {doubt}")))?;
        if options.is_verbose {
            let (hosts, resources) = (
                plural(farm.hosts().count(), "listed host"),
                plural(site.schema().site_resources().len(), "declared resource"),
            );
            let master = farm.master.as_ref().map_or("no master".into(), |master| format!("the master {master}"));
            out.line(format!("Cluster {} has {master}, {hosts} and {resources}.", cluster.names.cluster()))?;
        }
        out.line("No errors found.")?;
        if let Command::Reconfig { .. } = self {
            let agents = cluster.sockets(cli::CONTROL_SOCKET)?;
            let master = farm.master.as_ref().map_or("this host".into(), |master| format!("the master, `{master}`"));
            ensure!(
                !agents.is_empty(),
                "no agent keeps the tables here: run this on {master}, while `lim-agent run` runs there"
            );
            agents.iter().try_for_each(|socket| rpc::request_reconfiguration(socket, rpc::Reread::Everything))?;
            out.line("The new configuration is in force.")?;
        }
        Ok(())
    }
}
