//! `lsid` and `lsclusters`: the cluster as a whole.

use anyhow::{Result, bail};
use cli::{Cluster, Output};
use model::{Schema, builtin};

/// With no master configured, the tables are kept on this host.
fn master(schema: &Schema) -> Result<String> {
    schema.about.master.as_ref().map_or_else(|| Ok(cli::this_host()?.to_string()), |name| Ok(name.to_string()))
}

pub fn identify(cluster: &Cluster, out: &mut Output) -> Result<()> {
    let master = master(&*cluster.schema()?)?;
    // Monitors count these lines, and look for "LSF" in them to choose a parser.
    let lines = [
        format!("Loadstone {}, a scheduler in the style of LSF", env!("CARGO_PKG_VERSION")),
        format!("Licence: {}", env!("CARGO_PKG_LICENSE")),
        "Not a product of IBM.".into(),
        String::new(),
        format!("My cluster name is {}", cluster.names.cluster()),
        format!("My master name is {master}"),
    ];
    Ok(lines.iter().try_for_each(|line| out.line(line))?)
}

#[derive(clap::Args)]
pub struct Clusters {
    /// Also show the administrators, resources, types and models
    #[arg(short = 'l')]
    is_long: bool,
    /// Do not cut names short
    #[arg(short = 'w')]
    is_wide: bool,
    /// Only this cluster
    #[arg(value_name = "CLUSTER")]
    name: Option<String>,
}

impl Clusters {
    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let (snapshot, name) = (&cluster.snapshot()?, cluster.names.cluster());
        if let Some(other) = self.name.as_ref().filter(|other| *other != name) {
            bail!("{other}: no such cluster");
        }
        let (master, about) = (master(snapshot.schema())?, &snapshot.schema().about);
        let is_down = snapshot
            .roster
            .find(&master)
            .is_some_and(|host| snapshot.value(host, builtin::STATUS).text() == Some("unavail"));
        let (status, administrator) =
            (if is_down { "unavail" } else { "ok" }, about.administrators.first().map_or("-", |name| name));
        let (hosts, servers, most) =
            (snapshot.host_count(), snapshot.count_defined(builtin::SERVER), if self.is_wide { 255 } else { 20 });
        out.line("CLUSTER_NAME   STATUS   MASTER_HOST               ADMIN    HOSTS  SERVERS")?;
        out.line(format!("{name:<14} {status:<8} {master:<20.most$} {administrator:>10} {hosts:>8} {servers:>8}"))?;
        if self.is_long {
            let held = snapshot.schema().public().filter(|(id, _)| !id.is_builtin() && snapshot.count_defined(*id) > 0);
            let values = |id| super::lsinfo::in_use(snapshot, id).map(|(name, _)| name).collect::<Vec<_>>().join(" ");
            out.line(format!("LSF administrators: {}", about.administrators.join(" ")))?;
            out.line(format!(
                "Available resources: {}",
                held.map(|(_, resource)| resource.name.as_str()).collect::<Vec<_>>().join(" ")
            ))?;
            out.line(format!("Available host types: {}", values(builtin::TYPE)))?;
            out.line(format!("Available host models: {}", values(builtin::MODEL)))?;
        }
        Ok(())
    }
}
