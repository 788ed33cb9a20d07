//! `loadstone enroll` and `revoke`

use std::path::PathBuf;

use anyhow::{Context, Error, Result, bail, ensure};
use cli::{Cluster, Output};
use itertools::Itertools;
use model::HostName;
use rpc::{Authority, Register};

#[derive(clap::Args)]
pub struct Enroll {
    /// The hosts; node[01-10] stands for ten
    #[arg(required = true, value_name = "HOST")]
    hosts: Vec<String>,
    /// The only users who may submit from these hosts, and whose jobs they run [default: all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = user)]
    users: Vec<String>,
}

#[derive(clap::Args)]
pub struct Revoke {
    /// The hosts; node[01-10] stands for ten
    #[arg(required = true, value_name = "HOST")]
    hosts: Vec<String>,
}

fn user(name: &str) -> Result<String, &'static str> {
    let is_valid = !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c.is_control());
    is_valid.then(|| name.into()).ok_or("a user's name is one word")
}

fn host_names(patterns: &[String]) -> Result<Vec<HostName>> {
    let names = patterns.iter().map(|pattern| formats::config::expand_ranges(pattern).map_err(Error::msg)).flatten_ok();
    names.map(|name| name.and_then(|name| name.parse().with_context(|| format!("`{name}`")))).collect()
}

fn tls_folder(cluster: &Cluster) -> Result<PathBuf> {
    let site = cluster.configuration()?;
    site.master()?.context("the configuration names no master: set LSF_MASTER_LIST in lsf.conf")?;
    Ok(site.tls_folder())
}

impl Enroll {
    pub fn run(&self, cluster: &Cluster) -> Result<()> {
        let (hosts, folder) = (host_names(&self.hosts)?, tls_folder(cluster)?);
        let files = Authority::open(&folder)?.enroll(&hosts, &self.users)?;
        Output::with(false, |out| {
            files.iter().try_for_each(|file| out.line(file.display()))?;
            eprintln!(
                "Each file holds a host's key. Give it to that host alone, as tls/hosts/NAME.pem in its LSF_ENVDIR."
            );
            Ok(())
        })
    }
}

impl Revoke {
    pub fn run(&self, cluster: &Cluster) -> Result<()> {
        let (hosts, folder) = (host_names(&self.hosts)?, tls_folder(cluster)?);
        ensure!(
            Register::path(&folder).exists(),
            "no host has been enrolled in {}; is this the master?",
            folder.display()
        );
        let unknown = Authority::open(&folder)?.revoke(&hosts)?;
        let revoked = cli::plural(hosts.len() - unknown.len(), "host");
        if !unknown.is_empty() {
            bail!("revoked {revoked}, but these were not enrolled: {}", unknown.iter().join(" "));
        }
        Output::with(false, |out| Ok(out.line(format!("Revoked {revoked}."))?))
    }
}
