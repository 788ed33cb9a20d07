//! The lsb.* files: queues, hosts, users, limits and parameters.
//!
//! What we do not know is named as not honoured, unless to ignore it could admit more users or more work. Then it is
//! an error: of the queue if it is in one, and otherwise of the whole configuration.

mod groups;
mod hosts;
mod limits;
mod parameters;
mod queues;
mod users;

use std::path::Path;

use ahash::{AHashMap, AHashSet};
use model::{
    HostRows, Schema, Text, Units,
    policy::{Gate, Lint, Policy, Queue, Scope, named},
};

use self::groups::add_group;
pub use self::parameters::parameters_of;
use super::{
    Ignored, Site, name_list, read_if_there, reported_value,
    sections::{self, Row, Section},
    yes_or_no,
};
use crate::Error;

/// The files that are read, in this order.
pub(super) const FILES: [&str; 5] = ["lsb.params", "lsb.hosts", "lsb.users", "lsb.queues", "lsb.resources"];
/// LSF's other files that change what jobs get.
const UNREAD_FILES: [&str; 3] = ["lsb.applications", "lsb.serviceclasses", "lsb.globalpolicies"];
const JOB_ORDERS: &str = "arrival, short-first or small-first";

/// A site's rules for batch work.
#[derive(Debug)]
pub struct Batch {
    /// The rules.
    pub policy: Policy,
    /// What is not honoured, and what may well be a slip.
    pub warnings: Vec<String>,
}

struct Reader<'a> {
    schema: &'a Schema,
    units: Units,
    policy: Policy,
    ignored: Ignored,
    /// Every name that is in a group.
    grouped_hosts: AHashSet<Text>,
    grouped_users: AHashSet<Text>,
    /// The names in lists of users that the system has been asked about, and where those stand that it does not know.
    known_users: AHashMap<Text, users::Named>,
    unknown_users: Vec<String>,
}

impl Batch {
    /// Reads whichever of the files there are. With no lsb.queues there is one queue, `normal`, that allows everything.
    pub fn read(site: &Site, schema: &Schema) -> Result<Self, Error> {
        let folders = site.batch_folders();
        let folder = folders.first().map(|folder| folder.as_path());
        let mut reader = Reader::read(site, folder, schema, &FILES)?;
        reader.note_unread_files(site, folder);
        let mut warnings = reader.ignored.lines();
        warnings.extend(reader.unknown_users_warning());
        if let (None, Some(configured)) = (folder, site.conf.get("LSB_CONFDIR")) {
            warnings.push(format!("LSB_CONFDIR is {configured}, but there is no lsb.* file in it or under it"));
        }
        // Where LSB_CONFDIR names the originals of a copy, it is plain that they are not meant.
        for unread in folders.iter().skip(1).filter(|unread| unread.starts_with(&site.folder)) {
            warnings.push(format!(
                "the lsb.* files in {} are not read: those in {} are",
                unread.display(),
                folders[0].display()
            ));
        }

        let mut policy = reader.policy;
        let lints = [("warn", Lint::Warn), ("reject", Lint::Reject), ("off", Lint::Off)];
        policy.lint =
            site.conf.parsed("LSB_RESREQ_LINT", "warn, reject or off", |text| named(&lints, text))?.unwrap_or_default();
        if policy.queues.is_empty() {
            // The file may have been cut short, and an open queue would then admit everyone.
            if let Some(path) = folder.map(|folder| folder.join("lsb.queues")).filter(|path| path.exists()) {
                return Err(Error::in_file(
                    &path,
                    "there is no queue in it: add one, or delete it to get one open queue",
                ));
            }
            policy.queues.insert(
                "normal".into(),
                Ok(Queue {
                    allows_exclusive: true,
                    exclusive_units: policy.compute_units.keys().cloned().collect(),
                    ..Queue::default()
                }),
            );
        }
        if policy.default_queues.is_empty() {
            let usual = ["default", "normal"].into_iter().map(Text::from).find(|name| policy.queues.contains_key(name));
            policy.default_queues.extend(usual.or(policy.queues.keys().next().cloned()));
        }
        Ok(Batch { policy, warnings })
    }
}

/// Just the rows of lsb.hosts. Its compute units, which rows may name, have their types in lsb.params.
pub fn host_rows(site: &Site, schema: &Schema) -> Result<HostRows, Error> {
    let folder = site.batch_folders().into_iter().next();
    Ok(HostRows::new(&Reader::read(site, folder.as_deref(), schema, &["lsb.params", "lsb.hosts"])?.policy))
}

fn sections_of(folder: Option<&Path>, name: &str) -> Result<Vec<Section>, Error> {
    let Some(folder) = folder else { return Ok(Vec::new()) };
    read_if_there(&folder.join(name))?.map_or(Ok(Vec::new()), |file| sections::sections(&file))
}

impl<'a> Reader<'a> {
    fn read(site: &Site, folder: Option<&Path>, schema: &'a Schema, files: &[&str]) -> Result<Self, Error> {
        let mut reader = Reader {
            schema,
            units: site.conf.units()?,
            policy: Policy::default(),
            ignored: Ignored::default(),
            grouped_hosts: AHashSet::new(),
            grouped_users: AHashSet::new(),
            known_users: AHashMap::new(),
            unknown_users: Vec::new(),
        };
        for name in files {
            let mut sections = sections_of(folder, name)?;
            // Rows name groups, whose sections often come after theirs.
            sections.sort_by_key(|section| ["HOST", "USER"].contains(&section.name.as_str()));
            sections.iter().try_for_each(|section| reader.section(section))?;
        }
        Ok(reader)
    }

    /// Names the files and the hooks that LSF would have used.
    fn note_unread_files(&mut self, site: &Site, folder: Option<&Path>) {
        for name in UNREAD_FILES {
            // LSF installs these with nothing but comments. One that cannot be read is not empty either.
            if !sections_of(folder, name).is_ok_and(|sections| sections.is_empty()) {
                self.ignored.add(name);
            }
        }
        let files = super::settings::serverdir(site).and_then(|folder| std::fs::read_dir(folder).ok());
        let mut names: Vec<_> = files.into_iter().flatten().flatten().map(|file| file.file_name()).collect();
        names.sort();
        for name in names.iter().map(|name| name.to_string_lossy()) {
            if name.split('.').next().is_some_and(|stem| ["esub", "epsub", "eexec"].contains(&stem)) {
                self.ignored.add(format!("{name} in LSF_SERVERDIR"));
            }
        }
    }

    fn section(&mut self, section: &Section) -> Result<(), Error> {
        let mut each_row = |read: fn(&mut Self, &Row) -> Result<(), String>| {
            section.rows()?.iter().try_for_each(|row| read(self, row).map_err(|message| row.place.error(message)))
        };
        match section.name.as_str() {
            "HOST" => each_row(Self::host_rule),
            "HOSTGROUP" => each_row(|reader, row| {
                add_group(
                    &mut reader.policy.host_groups,
                    &mut reader.grouped_hosts,
                    row,
                    ["GROUP_NAME", "GROUP_MEMBER"],
                )
            }),
            "COMPUTEUNIT" => each_row(Self::compute_unit),
            "USERGROUP" => each_row(|reader, row| {
                if row.get("USER_SHARES").is_some() {
                    reader.ignored.add("USER_SHARES (fair share)");
                }
                if let Some((group, members)) = row.get("GROUP_NAME").zip(row.get("GROUP_MEMBER")) {
                    reader.user_list(members, &format!("the group {group}"))?;
                }
                add_group(
                    &mut reader.policy.user_groups,
                    &mut reader.grouped_users,
                    row,
                    ["GROUP_NAME", "GROUP_MEMBER"],
                )
            }),
            "RESERVATIONUSAGE" => each_row(Self::reservation_scope),
            "TOPOLOGY" => {
                let mut specs = section
                    .lines
                    .iter()
                    .filter_map(|line| line.text.rsplit('=').next())
                    .filter(|text| !text.eq_ignore_ascii_case("TOPOLOGY"));
                let only = specs.next().filter(|_| specs.next().is_none() && self.policy.topology.is_none());
                let only =
                    only.ok_or_else(|| section.place.error("give one topology, such as TOPOLOGY = torus:8x8x8"))?;
                self.policy.topology = Some(only.trim_matches([' ', '"', '\t']).into());
                Ok(())
            }
            "PARAMETERS" => self.parameters(section),
            "USER" => self.user_limits(&section.rows()?),
            "LIMIT" => self.limits(section),
            "QUEUE" => {
                self.queue(section);
                Ok(())
            }
            "GUARANTEEDRESOURCEPOOL" => Err(section
                .place
                .error("guaranteed pools are not supported, and to ignore one would give its hosts to other jobs")),
            other => {
                self.ignored.add(format!("section {other}"));
                Ok(())
            }
        }
    }

    fn reservation_scope(&mut self, row: &Row) -> Result<(), String> {
        let scopes =
            [("PER_JOB", Scope::Job), ("PER_HOST", Scope::Host), ("PER_TASK", Scope::Task), ("PER_SLOT", Scope::Task)];
        let method = row.get("METHOD").unwrap_or_default();
        let (_, scope) = scopes
            .into_iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(method))
            .ok_or("METHOD is PER_JOB, PER_HOST or PER_TASK")?;
        let resource = self.resource(row.get("RESOURCE").unwrap_or_default())?;
        self.policy.reservation_scopes.insert(resource, scope);
        Ok(())
    }

    /// The proper name of a resource.
    fn resource(&self, name: &str) -> Result<Text, String> {
        self.schema
            .find(name)
            .map(|id| self.schema[id].name.clone())
            .ok_or_else(|| format!("no resource is called `{name}`"))
    }

    /// A number, or a size in the cluster's unit or with a suffix, in the tables' unit.
    fn amount(&self, resource: &str, text: &str) -> Result<f64, String> {
        let id = self.schema.find(resource).ok_or_else(|| format!("no resource is called `{resource}`"))?;
        let number = reported_value(&self.schema[id], text.trim())?
            .number()
            .ok_or_else(|| format!("`{resource}` needs a number"))?;
        Ok(number * self.units.of(id).filter(|_| model::split_suffix(text.trim()).1.is_empty()).unwrap_or(1.0))
    }

    /// Reads `key` into `gate`, if it is a dispatch window or a load index with `sched/stop` thresholds.
    fn gate(&mut self, gate: &mut Gate, key: &str, value: &str) -> Result<bool, String> {
        if ["DISPATCH_WINDOW", "RUN_WINDOW"].iter().any(|window| window.eq_ignore_ascii_case(key)) {
            let windows: model::TimeWindows =
                value.parse().map_err(|()| format!("`{value}` is not a list of windows such as 20:00-8:30"))?;
            gate.windows.push(windows);
            if key.eq_ignore_ascii_case("RUN_WINDOW") {
                self.ignored.add("suspension outside a RUN_WINDOW (no job starts there, but running jobs go on)");
            }
            return Ok(true);
        }
        let mut indices = self.schema.public().filter(|(_, resource)| resource.is_load_index());
        let Some((_, index)) = indices.find(|(_, resource)| resource.name.eq_ignore_ascii_case(key)) else {
            return Ok(false);
        };
        let (sched, stop) = value.split_once('/').map_or((value, ""), |(sched, stop)| (sched.trim(), stop.trim()));
        if !stop.is_empty() {
            self.ignored.add("stop thresholds (no job is suspended)");
        }
        // A job that would be stopped at once is not started.
        for bound in [sched, stop].into_iter().filter(|bound| !["", "-"].contains(bound)) {
            gate.thresholds.push((index.name.clone(), self.amount(&index.name, bound)?));
        }
        Ok(true)
    }
}
