//! The limits of lsb.users and lsb.resources.

use model::{
    Text, builtin,
    policy::{Bound, Consumers, Limit, Measure, NameList},
};

use super::{Reader, Row, Section, name_list, users::Named};
use crate::Error;

pub(super) fn number(key: &str, text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| format!("{key} is `{text}`, but must be a number"))
}

/// So many slots for each of a host's CPUs.
pub(super) fn per_cpu(limit: Limit, slots: f64) -> Limit {
    Limit { hosts: Consumers::Each(NameList::of("all")), bound: Bound::PerHost(slots, builtin::NCPUS), ..limit }
}

/// `key` is `USERS` or `PER_USER`, or their like for queues, projects or hosts. A limit has one of each pair.
fn set_consumers(consumers: &mut Consumers, key: &str, names: NameList) -> Result<(), String> {
    if !matches!(consumers, Consumers::All) {
        let kind = key.trim_start_matches("PER_").trim_end_matches('S');
        return Err(format!("a limit has one {kind}S or one PER_{kind}, and this has a second"));
    }
    *consumers = if key.starts_with("PER_") { Consumers::Each(names) } else { Consumers::Together(names) };
    Ok(())
}

impl Reader<'_> {
    /// A row is for a user, for a group together, for each of `group@`, or by `default` for each user with no row.
    pub(super) fn user_limits(&mut self, rows: &[Row]) -> Result<(), Error> {
        let names = rows.iter().map(|row| row.required("USER_NAME")).collect::<Result<Vec<_>, _>>()?;
        let mut users_with_rows = Vec::new();
        for name in names.iter().filter(|name| **name != "default") {
            let bare = name.trim_end_matches(['@', '/']);
            let named = self.look_up_user(bare, name.contains('/'), "lsb.users");
            if named != Named::Group || name.ends_with('@') {
                users_with_rows.push(Text::from(bare));
            }
        }
        let others = NameList::all_but(&users_with_rows);
        for (row, name) in rows.iter().zip(names) {
            let listed = NameList::of(name.trim_end_matches(['@', '/']));
            let users = match name {
                "default" => Consumers::Each(others.clone()),
                _ if name.ends_with('@') => Consumers::Each(listed),
                _ => Consumers::Together(listed),
            };
            for (column, cell) in row.cells.iter().filter(|(column, _)| !column.eq_ignore_ascii_case("USER_NAME")) {
                let slots = number(column, cell).map_err(|message| row.place.error(message))?;
                let limit = Limit {
                    users: users.clone(),
                    ..Limit::new(format!("{column} of user {name}"), Measure::Slots, Bound::Fixed(slots))
                };
                match column.to_ascii_uppercase().as_str() {
                    "MAX_JOBS" => self.policy.limits.push(limit),
                    "JL/P" => self.policy.limits.push(per_cpu(limit, slots)),
                    _ => self.ignored.add(format!("{column} in lsb.users")),
                }
            }
        }
        Ok(())
    }

    /// A section is one limit as settings, or several as a table.
    pub(super) fn limits(&mut self, section: &Section) -> Result<(), Error> {
        let rows = match section.lines.first() {
            Some(first) if first.text.contains('=') => {
                let settings =
                    section.lines.iter().map(|line| line.setting().map(|setting| (setting.key, setting.value)));
                vec![Row { place: section.place.clone(), cells: settings.collect::<Result<_, _>>()? }]
            }
            _ => section.rows()?,
        };
        rows.iter().try_for_each(|row| self.limit(row).map_err(|message| row.place.error(message)))
    }

    fn limit(&mut self, row: &Row) -> Result<(), String> {
        let name = row.get("NAME").map_or_else(|| format!("on line {}", row.place.line).into(), Text::from);
        let (mut limit, mut bounds) = (Limit::new(name, Measure::Slots, Bound::Fixed(0.0)), Vec::new());
        for (column, cell) in row.cells.iter().filter(|(_, cell)| !["", "-", "()"].contains(&cell.as_str())) {
            let key = column.to_ascii_uppercase();
            match key.as_str() {
                "NAME" | "INELIGIBLE" => {}
                "USERS" | "PER_USER" => {
                    let users = self.user_list(cell, &format!("the limit {}", limit.name))?;
                    set_consumers(&mut limit.users, &key, users)?;
                }
                "QUEUES" | "PER_QUEUE" => set_consumers(&mut limit.queues, &key, name_list(cell)?)?,
                "PROJECTS" | "PER_PROJECT" => set_consumers(&mut limit.projects, &key, name_list(cell)?)?,
                "HOSTS" | "PER_HOST" => set_consumers(&mut limit.hosts, &key, name_list(cell)?)?,
                "SLOTS" => bounds.push((Measure::Slots, Bound::Fixed(number(column, cell)?))),
                "JOBS" => bounds.push((Measure::Jobs, Bound::Fixed(number(column, cell)?))),
                "SLOTS_PER_PROCESSOR" => {
                    bounds.push((Measure::Slots, Bound::PerHost(number(column, cell)?, builtin::NCPUS)))
                }
                "MEM" | "SWP" | "TMP" => {
                    let resource = key.to_ascii_lowercase();
                    let bound = match cell.strip_suffix('%').zip(self.schema.find(&format!("max{resource}"))) {
                        Some((percent, total)) => Bound::PerHost(number(column, percent.trim())? / 100.0, total),
                        None => Bound::Fixed(self.amount(&resource, cell)?),
                    };
                    bounds.push((Measure::Resource(resource.into()), bound));
                }
                "RESOURCE" => {
                    for pair in cell.split(['[', ']', '(', ')']).filter(|pair| !pair.trim().is_empty()) {
                        let (resource, most) = pair.split_once(',').ok_or("RESOURCE is a list of [name,amount]")?;
                        bounds.push((
                            Measure::Resource(self.resource(resource.trim())?),
                            Bound::Fixed(self.amount(resource.trim(), most)?),
                        ));
                    }
                }
                _ => {
                    return Err(format!(
                        "{column} is not supported in a limit, and to ignore it could admit more work"
                    ));
                }
            }
        }
        if bounds.iter().any(|(_, bound)| matches!(bound, Bound::PerHost(..)))
            && !matches!(limit.hosts, Consumers::Each(_))
        {
            return Err("a percentage or SLOTS_PER_PROCESSOR needs PER_HOST".into());
        }
        if let Consumers::Together(queues) | Consumers::Each(queues) = &limit.queues {
            let is_unknown = |name: &&Text| *name != "all" && !self.policy.queues.contains_key(*name);
            for name in queues.0.iter().map(|item| &item.name).filter(is_unknown) {
                self.ignored.add(format!("`{name}` in the limit {} (no such queue)", limit.name));
            }
        }
        if bounds.is_empty() {
            return Err("this limit bounds nothing: give SLOTS, JOBS, MEM, SWP, TMP or RESOURCE".into());
        }
        self.policy.limits.extend(bounds.into_iter().map(|(measure, bound)| Limit { measure, bound, ..limit.clone() }));
        Ok(())
    }
}
