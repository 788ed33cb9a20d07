//! The whole configuration as the master's agent needs it: what each host has, and what it is to report.

use std::{path::PathBuf, sync::Arc};

use ahash::AHashMap;
use itertools::Itertools;
use model::{
    Host, HostName, HostRows, Kind, Resource, ResourceId, Schema, Snapshot, Text, Value,
    bookkeeping::{MAX_ELIMS, Note},
    builtin::*,
};

use super::{
    AgentSettings, Ignored, MasterSettings, SchedulerSettings, Site,
    batch::host_rows,
    cluster_file::{self, ClusterFile},
    reported_value,
    resource_map::{Instance, instance_of},
    settings::{CpuUnit, HONOURED},
};
use crate::Error;

/// A cluster's configuration, checked.
#[derive(Clone, Debug)]
pub struct Farm {
    /// The resources, with the detected Booleans and the bookkeeping.
    pub schema: Arc<Schema>,
    /// The master. With none, agents share tables only on one machine.
    pub master: Option<HostName>,
    /// The master's own settings as an agent.
    pub agent: AgentSettings,
    /// Its settings as the master.
    pub settings: MasterSettings,
    /// The settings and sections that are not honoured.
    pub ignored: Ignored,
    /// What is allowed, but may well be a slip.
    pub doubts: Vec<String>,
    /// The folder of certificates and keys.
    pub tls_folder: PathBuf,
    /// lsb.hosts, unless it cannot be read.
    pub host_rows: Option<Arc<HostRows>>,
    cluster: ClusterFile,
}

impl Farm {
    /// Reads all that `site` has not read yet.
    pub fn read(site: &Site) -> Result<Self, Error> {
        site.conf.units()?;
        SchedulerSettings::of(site)?;
        let mut schema = site.schema_with_features();
        let cluster = cluster_file::read(site, &mut schema)?;
        let (master, agent, conf) = (site.master()?, AgentSettings::of(site)?, site.conf.joined(&cluster.parameters));
        (schema.about.master, schema.about.administrators) =
            (master.as_ref().map(|name| name.as_str().into()), cluster.administrators.clone());

        let has_elims = agent.serverdir.is_some() || schema.site_resources().iter().any(|resource| resource.dynamic);
        let elim_notes = (0..MAX_ELIMS).map(Note::ElimAge).chain([Note::Elims]).filter(|_| has_elims);
        for note in elim_notes.chain(master.is_some().then_some(Note::Unlisted)) {
            note.declare(&mut schema).map_err(|error| Error::in_file(&site.folder.join("lsf.shared"), error))?;
        }
        let mut ignored = Ignored::default();
        for key in conf.keys().filter(|key| !HONOURED.contains(key)) {
            ignored.add_key(key, key);
        }
        if conf.get("LSF_MASTER_LIST").is_some_and(|list| list.split_whitespace().count() > 1) {
            ignored.add("the standby masters in LSF_MASTER_LIST");
        }
        for section in site.shared.ignored.iter().chain(&cluster.ignored) {
            ignored.add(section);
        }
        let (settings, mut doubts) =
            (MasterSettings::of(&conf, agent.port)?, super::doubts::of(site, &cluster, master.as_ref(), &agent));
        // It is the scheduler that must stop at a fault in this file. Load is worth having without it.
        let host_rows = host_rows(site, &schema).inspect_err(|fault| {
            doubts.push(format!("no MXJ is taken from this, and a scheduler would refuse it: {fault}"))
        });
        Ok(Farm {
            doubts,
            schema: Arc::new(schema),
            master,
            agent,
            settings,
            ignored,
            tls_folder: site.tls_folder(),
            cluster,
            host_rows: host_rows.ok().map(Arc::new),
        })
    }

    /// The same, but for lsb.hosts as `site` has it now.
    pub fn with_slots_of(&self, site: &Site) -> Result<Self, Error> {
        Ok(Farm { host_rows: Some(Arc::new(host_rows(site, &self.schema)?)), ..self.clone() })
    }

    /// The hosts that the configuration lists, and the master.
    pub fn hosts(&self) -> impl Iterator<Item = &HostName> {
        self.cluster.hosts.keys().chain(self.master.iter().filter(|master| !self.cluster.hosts.contains_key(*master)))
    }

    /// The cluster as far as the configuration tells it, for checking the lsb.* files while no agent runs.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(self.schema.clone(), self.hosts().map(|name| self.static_values(name, &[]).0).collect())
    }

    /// Whether `host` is one of [`Farm::hosts`].
    pub fn lists(&self, host: &HostName) -> bool {
        self.cluster.hosts.contains_key(host) || self.master.as_ref() == Some(host)
    }

    /// A host's static values: those that it gives itself, and over them those that the configuration gives it. Also
    /// says what was wrong with any of its own.
    pub fn static_values(&self, name: &HostName, own: &[(Text, Text)]) -> (Host, Vec<String>) {
        let (schema, mut host, mut faults) = (&*self.schema, Host::new(name.clone()), Vec::new());
        // A host that has no place on the network is not at its origin.
        let reads_as_zero = |resource: &Resource| {
            resource.kind == Kind::Number && !resource.dynamic && !COORDINATES.contains(&resource.name.as_str())
        };
        schema
            .public()
            .filter(|(id, resource)| !id.is_builtin() && reads_as_zero(resource))
            .for_each(|(id, _)| host.set(id, Value::NotGiven));
        host.set(SERVER, Value::Flag(true));
        for (resource, text) in own {
            let id = schema.find(resource).filter(|&id| {
                !(schema[id].dynamic || schema[id].internal || schema[id].shared || [HNAME, MAXSLOTS].contains(&id))
            });
            match id.map(|id| (id, reported_value(&schema[id], text))) {
                Some((id, Ok(value))) => host.set(id, value),
                _ if model::features::is_detected(resource) => {}
                Some((_, Err(fault))) => faults.push(fault),
                None if schema.find(resource).is_none() => {
                    faults.push(format!("lsf.shared does not declare `{resource:.80}`"))
                }
                None => faults.push(format!("`{resource:.80}` is not a static resource of one host in lsf.shared")),
            }
        }
        for (&id, instances) in &self.cluster.map {
            let Some(Instance { value, pool, .. }) = instance_of(instances, name) else { continue };
            host.values.extend(value.clone().map(|value| (id, value)));
            host.values
                .extend(Note::Pool(id).find(schema).zip(*pool).map(|(note, pool)| (note, f64::from(pool).into())));
        }
        host.values.extend(self.cluster.hosts.get(name).into_iter().flatten().cloned());
        host.values.extend(Note::Unlisted.find(schema).map(|id| (id, Value::Flag(!self.lists(name)))));
        self.count_cpus(&mut host);
        self.derive_speed_and_slots(&mut host);
        (host, faults)
    }

    /// Gives an inventory what the `ResourceMap` says: the pools, and the amounts where it has none of its own.
    pub fn map_resources(&self, schema: &mut Schema, hosts: &mut [Host]) -> Result<(), String> {
        for (mapped, instances) in self.cluster.map.iter().map(|(&id, instances)| (&self.schema[id], instances)) {
            let Some(id) = schema.counterpart(mapped) else { continue };
            schema.site_resource_mut(id).into_iter().for_each(|resource| resource.shared = mapped.shared);
            let note =
                mapped.shared.then(|| Note::Pool(id).declare(schema)).transpose().map_err(|full| full.to_string())?;
            let mut levels = AHashMap::new();
            for host in &mut *hosts {
                let Some(instance) = instance_of(instances, &host.name) else { continue };
                let amount = instance.value.clone().filter(|_| !host.get(id).is_defined());
                host.values.extend(amount.map(|amount| (id, amount)));
                let Some((note, pool)) = note.zip(instance.pool) else { continue };
                host.set(note, f64::from(pool));
                if let Some(level) = host.get(id).number()
                    && let (other, first) = levels.entry(pool).or_insert_with(|| (level, host.name.clone()))
                    && *other != level
                {
                    return Err(format!(
                        "`{}` is one pool, but {other} on `{first}` and {level} on `{}`",
                        mapped.name, host.name
                    ));
                }
            }
        }
        Ok(())
    }

    /// An agent counts threads. A host's own `define_ncpus_cores` or the like wins over `EGO_DEFINE_NCPUS`.
    fn count_cpus(&self, host: &mut Host) {
        let is_set =
            |word: &str| self.schema.find(&format!("define_ncpus_{word}")).is_some_and(|id| host.get(id).is_defined());
        let own = CpuUnit::NAMED.into_iter().find(|(word, _)| is_set(word));
        let [threads, sockets, cores_each] = [NCPUS, NPROCS, NCORES].map(|id| host.get(id).number());
        let counted = match own.map_or(self.settings.cpu_unit, |(_, unit)| unit) {
            CpuUnit::Processors => sockets,
            CpuUnit::Cores => sockets.zip(cores_each).map(|(sockets, cores_each)| sockets * cores_each),
            CpuUnit::Threads => None,
        };
        if let Some((counted, threads)) = counted.zip(threads) {
            host.set(NCPUS, counted.min(threads));
        }
    }

    fn derive_speed_and_slots(&self, host: &mut Host) {
        let own = host.get(MODEL).text().map(Text::from).unwrap_or_default();
        let models = || self.schema.about.models.iter();
        if let Some(model) = models()
            .find(|model| model.name == own)
            .or_else(|| models().find(|model| model.architectures.contains(&own)))
        {
            host.set(MODEL, model.name.as_str());
            host.set(CPUF, model.cpu_factor);
        }
        let kinds = [MODEL, TYPE].map(|id| host.get(id).text());
        let cpus = host.get(NCPUS).number();
        let slots = self.host_rows.as_ref().map_or(cpus, |rows| rows.slots_of(&host.name, kinds, cpus));
        host.set(MAXSLOTS, if host.get(SERVER).is_defined() { slots } else { Some(0.0) });
    }

    /// The site's dynamic resources that each have a value of this host's own.
    pub fn own_dynamic_resources(&self, host: &HostName) -> impl Iterator<Item = ResourceId> {
        let is_own = move |id: &ResourceId| {
            self.cluster
                .map
                .get(id)
                .is_none_or(|all| instance_of(all, host).is_some_and(|instance| instance.pool.is_none()))
        };
        self.schema
            .public()
            .filter(|(id, resource)| resource.dynamic && !id.is_builtin())
            .map(|(id, _)| id)
            .filter(is_own)
    }

    /// The shared dynamic resources that the configuration does not give this host.
    pub fn pools_beyond(&self, host: &HostName) -> impl Iterator<Item = ResourceId> {
        let is_beyond = |(id, instances): &(&ResourceId, &Vec<_>)| {
            self.schema[**id].dynamic && self.schema[**id].shared && instance_of(instances, host).is_none()
        };
        self.cluster.map.iter().filter(is_beyond).map(|(id, _)| *id).collect_vec().into_iter()
    }

    /// Who reports each pool of a dynamic resource: the first of its hosts that is live, where the master stands
    /// first among those that are not named. `unlisted` is asked last.
    pub fn pool_reporters(
        &self,
        is_live: impl Fn(&HostName) -> bool,
        unlisted: impl Fn() -> Vec<HostName>,
    ) -> Vec<(HostName, ResourceId)> {
        let mut reporters = Vec::new();
        for (&id, instances) in self.cluster.map.iter().filter(|(id, _)| self.schema[**id].dynamic) {
            for instance in instances.iter().filter(|instance| instance.pool.is_some()) {
                let will_do = |host: &HostName| {
                    instance_of(instances, host).is_some_and(|found| found.pool == instance.pool) && is_live(host)
                };
                let listed =
                    instance.hosts.iter().chain(&self.master).chain(self.hosts()).find(|host| will_do(host)).cloned();
                reporters
                    .extend(listed.or_else(|| unlisted().into_iter().filter(will_do).min()).map(|host| (host, id)));
            }
        }
        reporters
    }
}
