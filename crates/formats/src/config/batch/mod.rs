//! The lsb.* files: queues, hosts, users, limits and parameters.
//!
//! What we do not know is named as not honoured, unless to ignore it could admit more users or more work. Then it is
//! an error: of the queue if it is in one, and otherwise of the whole configuration.

mod groups;
mod hosts;
mod limits;
mod parameters;
mod queues;

use ahash::AHashSet;
use itertools::Itertools;
use model::{
    HostRows, Schema, Text, Units,
    policy::{Gate, Lint, Policy, Queue, Scope, named},
};

use self::groups::add_group;
pub use self::parameters::parameters_of;
use super::{
    Site, name_list, reported_value,
    sections::{self, Row, Section},
    yes_or_no,
};
use crate::Error;

const JOB_ORDERS: &str = "arrival, short-first or small-first";

/// A site's rules for batch work.
#[derive(Debug)]
pub struct Batch {
    /// The rules.
    pub policy: Policy,
    /// The settings and sections that are not honoured.
    pub ignored: Vec<String>,
}

struct Reader<'a> {
    schema: &'a Schema,
    units: Units,
    policy: Policy,
    ignored: Vec<String>,
    /// Every name that is in a group.
    grouped_hosts: AHashSet<Text>,
    grouped_users: AHashSet<Text>,
}

impl Batch {
    /// Reads whichever of the files there are. With no queue in them there is one, `normal`, that allows everything.
    pub fn read(site: &Site, schema: &Schema) -> Result<Self, Error> {
        let files = ["lsb.params", "lsb.hosts", "lsb.users", "lsb.queues", "lsb.resources"];
        let Reader { mut policy, ignored, .. } = Reader::read(site, schema, &files)?;
        let lints = [("warn", Lint::Warn), ("reject", Lint::Reject), ("off", Lint::Off)];
        policy.lint =
            site.conf.parsed("LSB_RESREQ_LINT", "warn, reject or off", |text| named(&lints, text))?.unwrap_or_default();
        if policy.queues.is_empty() {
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
        Ok(Batch { policy, ignored: ignored.into_iter().unique().collect() })
    }
}

/// Just the rows of lsb.hosts. Its compute units, which rows may name, have their types in lsb.params.
pub fn host_rows(site: &Site, schema: &Schema) -> Result<HostRows, Error> {
    Ok(HostRows::new(&Reader::read(site, schema, &["lsb.params", "lsb.hosts"])?.policy))
}

impl<'a> Reader<'a> {
    fn read(site: &Site, schema: &'a Schema, files: &[&str]) -> Result<Self, Error> {
        let policy =
            Policy { clean_period: 24 * 3600, terminate_interval: 10, age_bound: 60 * 3600, ..Policy::default() };
        let (ignored, grouped_hosts, grouped_users) = Default::default();
        let mut reader = Reader { schema, units: site.conf.units()?, policy, ignored, grouped_hosts, grouped_users };
        for name in files {
            let mut sections = site.batch_file(name)?.map_or(Ok(Vec::new()), |file| sections::sections(&file))?;
            // Rows name groups, whose sections often come after theirs.
            sections.sort_by_key(|section| ["HOST", "USER"].contains(&section.name.as_str()));
            sections.iter().try_for_each(|section| reader.section(section))?;
        }
        Ok(reader)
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
                reader.ignored.extend(row.get("USER_SHARES").map(|_| "USER_SHARES (fair share)".into()));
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
                self.ignored.push(format!("section {other}"));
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
            return if gate.windows.replace(windows).is_some() {
                Err("give DISPATCH_WINDOW or RUN_WINDOW, not both".into())
            } else {
                Ok(true)
            };
        }
        let mut indices = self.schema.public().filter(|(_, resource)| resource.is_load_index());
        let Some((_, index)) = indices.find(|(_, resource)| resource.name.eq_ignore_ascii_case(key)) else {
            return Ok(false);
        };
        let (sched, stop) = value.split_once('/').map_or((value, ""), |(sched, stop)| (sched.trim(), stop.trim()));
        self.ignored.extend((!stop.is_empty()).then(|| "stop thresholds (no job is suspended)".into()));
        // A job that would be stopped at once is not started.
        for bound in [sched, stop].into_iter().filter(|bound| !["", "-"].contains(bound)) {
            gate.thresholds.push((index.name.clone(), self.amount(&index.name, bound)?));
        }
        Ok(true)
    }
}
