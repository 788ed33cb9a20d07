//! `bparams`

use anyhow::Result;
use cli::{Cluster, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// Show every parameter in force
    #[arg(short = 'a', short_alias = 'l')]
    all: bool,
}

impl Arguments {
    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let parameters = cluster.board()?.parameters;
        if !self.all {
            let mut queues = parameters.iter().filter(|(key, _)| key == "DEFAULT_QUEUE");
            return Ok(queues.try_for_each(|(_, queues)| out.line(format_args!("Default Queues:  {queues}")))?);
        }
        out.line("lsb.params configuration in force:")?;
        Ok(parameters.iter().try_for_each(|(key, value)| out.line(format_args!("    {key} = {value}")))?)
    }
}
