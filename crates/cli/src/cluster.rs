use std::{os::unix::fs::MetadataExt, path::PathBuf};

use anyhow::{Context as _, Result};
use formats::config::Site;
use model::{Schema, Snapshot, Units};
use resreq::{Context, Submitter};
use shm::Namespace;

/// The role of the socket on which an agent that keeps the tables takes orders.
pub const CONTROL_SOCKET: &str = "control";
/// The role of the socket on which any other agent fetches the master's tables.
pub const RELAY_SOCKET: &str = "relay";

/// The option that every command has.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ClusterChoice {
    /// The cluster whose tables to use [default: the one configured in $LSF_ENVDIR, else a personal one]
    #[arg(long, global = true, env = "LOADSTONE_CLUSTER", value_name = "NAME")]
    pub cluster: Option<String>,
}

/// The cluster that a command works on.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// Its files in /dev/shm.
    pub names: Namespace,
    /// The configuration in `$LSF_ENVDIR`, if that is set.
    pub site: Option<Site>,
    /// What a bare size in a requirement means.
    pub units: Units,
}

impl ClusterChoice {
    /// Reads the configuration, if there is any, and settles on a cluster.
    pub fn resolve(&self) -> Result<Cluster> {
        let envdir =
            std::env::var_os("LSF_ENVDIR").filter(|path| !path.is_empty()).map(std::path::absolute).transpose()?;
        self.resolve_in(envdir)
    }

    /// The same with this for `$LSF_ENVDIR`.
    pub fn resolve_in(&self, envdir: Option<PathBuf>) -> Result<Cluster> {
        let site = envdir.as_deref().map(Site::read).transpose()?;
        let administrator = envdir.map(std::fs::metadata).transpose()?.map(|folder| folder.uid());
        let personal = format!("user-{}", nix::unistd::geteuid());
        let chosen = self.cluster.as_deref().filter(|name| !name.is_empty());
        let name = chosen.or(site.as_ref().and_then(Site::cluster_name)).unwrap_or(&personal);
        let units = site.as_ref().map(|site| site.conf.units()).transpose()?.unwrap_or_default();
        Ok(Cluster { names: Namespace::new(name, administrator)?, site, units })
    }
}

impl Cluster {
    /// The same cluster, with its files as they are now.
    pub fn read_again(&self) -> Result<Cluster> {
        ClusterChoice { cluster: Some(self.names.cluster().into()) }.resolve()
    }

    /// Its files, for a command that cannot do without them.
    pub fn configuration(&self) -> Result<&Site> {
        self.site
            .as_ref()
            .context("set LSF_ENVDIR to the folder of lsf.conf, or make a cluster with `loadstone up DIR`")
    }

    /// A setting for commands: from their environment, or else from lsf.conf.
    pub fn setting(&self, key: &str) -> Option<String> {
        let own = std::env::var(key).ok().filter(|value| !value.is_empty());
        own.or_else(|| self.site.as_ref()?.conf.get(key).map(String::from))
    }

    /// The sockets of this role on which an agent listens.
    pub fn sockets(&self, role: &str) -> Result<Vec<PathBuf>> {
        Ok(self
            .names
            .list()?
            .into_iter()
            .filter(|entry| entry.role == role && entry.is_in_use())
            .map(|entry| entry.path)
            .collect())
    }

    /// The resources that the built-ins and the configuration declare.
    pub fn declared(&self) -> Schema {
        self.site.as_ref().map(|site| site.schema().clone()).unwrap_or_default()
    }

    /// What requirements mean on `snapshot` when they come from the host called `from`.
    pub fn context<'a>(&self, snapshot: &'a Snapshot, from: Option<&str>) -> Result<Context<'a>> {
        let submitter =
            from.map(|name| self.find_host(snapshot, name)).transpose()?.map(|host| Submitter::at(snapshot, host));
        Ok(Context { schema: Some(snapshot.schema()), units: self.units, submitter })
    }

    /// The host with this name, or an error that suggests the nearest.
    pub fn find_host(&self, snapshot: &Snapshot, name: &str) -> Result<model::HostIndex> {
        snapshot.roster.find(name).with_context(|| {
            let nearest = model::nearest(name, snapshot.roster.names.iter().map(model::HostName::as_str));
            let hint = nearest.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default();
            format!("cluster `{}` has no host called `{name}`{hint}", self.names.cluster())
        })
    }
}
