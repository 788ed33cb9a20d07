//! What the configuration allows, but may well be a slip.

use model::{HostName, Value, builtin};

use super::{AgentSettings, Site, cluster_file::ClusterFile};

pub fn of(site: &Site, cluster: &ClusterFile, master: Option<&HostName>, agent: &AgentSettings) -> Vec<String> {
    let mut doubts = cluster.warnings.clone();
    let about = &site.schema().about;
    for (place, host) in &cluster.host_rows {
        for (id, value) in &cluster.hosts[host] {
            let Some(text) = value.text() else { continue };
            if *id == builtin::MODEL && about.models.iter().all(|model| model.name != text) {
                doubts.push(format!("{place}: lsf.shared has no model `{text}`, so it has no CPU factor"));
            } else if *id == builtin::TYPE && about.types.iter().all(|known| known != text) {
                doubts.push(format!("{place}: lsf.shared has no type `{text}`"));
            }
        }
    }
    let is_listed = |host: &&HostName| cluster.hosts.contains_key(*host) || master == Some(host);
    for (place, id) in &cluster.map_rows {
        let unlisted = cluster.map[id].iter().flat_map(|instance| &instance.hosts).find(|host| !is_listed(host));
        doubts.extend(unlisted.map(|host| format!("{place}: host `{host}` is not in the Host section")));
    }
    let is_server = |values: &Vec<_>| !values.contains(&(builtin::SERVER, Value::Flag(false)));
    let stray = master.filter(|master| !cluster.hosts.is_empty() && !cluster.hosts.get(*master).is_some_and(is_server));
    doubts.extend(stray.map(|master| format!("the master, `{master}`, is not a server in the Host section")));
    let missing = agent.serverdir.as_ref().filter(|folder| !folder.is_dir());
    doubts.extend(missing.map(|folder| format!("LSF_SERVERDIR is {}, which is not a folder", folder.display())));
    let undeclared = agent.local_resources.iter().filter(|(name, _)| site.schema().find(name).is_none());
    doubts.extend(undeclared.map(|(name, _)| format!("LSF_LOCAL_RESOURCES: lsf.shared does not declare `{name}`")));
    let absent = site.cluster_name().map(|name| site.cluster_path(name)).filter(|path| !path.exists());
    doubts.extend(absent.map(|path| format!("{} is not here, so it was not checked", path.display())));
    doubts
}
