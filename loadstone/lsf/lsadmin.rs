//! `lsadmin`

use anyhow::{Context, Result, ensure};
use cli::{Cluster, Output, plural};
use formats::config::Farm;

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
}

#[derive(clap::Args)]
pub struct Options {
    /// Also say what the files configure
    #[arg(short = 'v')]
    is_verbose: bool,
}

impl Command {
    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let (Command::Ckconfig(options) | Command::Reconfig { options, .. }) = self;
        let site = cluster.site.as_ref().context("set LSF_ENVDIR to the folder of lsf.conf")?;
        ensure!(site.envdir.join("lsf.conf").exists(), "{} has no lsf.conf", site.envdir.display());
        let farm = Farm::read(site)?;
        if !farm.ignored.is_empty() {
            out.line(format!("Not honoured: {}", farm.ignored.join(", ")))?;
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
            agents.iter().try_for_each(|socket| rpc::request_reconfiguration(socket))?;
            out.line("The new configuration is in force.")?;
        }
        Ok(())
    }
}
