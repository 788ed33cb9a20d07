//! One host on the master: from what it reports, and what the configuration says, to its row.

use std::sync::Arc;

use formats::config::{Farm, reported_value};
use itertools::Itertools;
use model::{Host, HostName, Kind, ResourceId, Text, TimeWindows, Value, bookkeeping::Note, builtin::*, run_queue};
use rpc::{Assignment, Description, Externals, Report};
use table::{Load, Member, Moment};

/// A configuration, and the places in a row that follow from it.
pub struct Rules {
    pub farm: Farm,
    dynamics: Vec<ResourceId>,
    /// The place of the first ELIM's age; the others follow it.
    elim_ages: Option<usize>,
    /// Each load index that has a threshold on some host, and where that is noted.
    thresholds: Vec<(ResourceId, ResourceId)>,
}

impl Rules {
    pub fn new(farm: Farm) -> Self {
        let (schema, dynamics) = (&farm.schema, farm.schema.ids(|resource| resource.dynamic));
        let elim_ages = Note::ElimAge(0).find(schema).and_then(|id| dynamics.binary_search(&id).ok());
        let thresholds = dynamics.iter().filter_map(|&id| Some((id, Note::Threshold(id).find(schema)?))).collect();
        Rules { farm, dynamics, elim_ages, thresholds }
    }

    fn set(&self, load: &mut Load, resource: ResourceId, value: &Value) {
        self.dynamics.binary_search(&resource).into_iter().for_each(|place| load.set(place, value));
    }
}

/// What a host last said. It outlasts any configuration.
#[derive(Clone)]
pub struct Heard {
    pub report: Report,
    pub received: Moment,
    /// The pools that it is to report.
    pub pools: Vec<Text>,
}

impl Heard {
    pub fn nothing() -> Self {
        let (description, externals, elim_ages) = Default::default();
        let report =
            Report { sampled: std::time::Instant::now(), description, externals, load: [f64::NAN; _], elim_ages };
        Heard { report, received: Moment::NEVER, pools: Vec::new() }
    }

    /// What a host must have said to an earlier master for it to write this row.
    pub fn from_row(farm: &Farm, row: &Member) -> Self {
        let pairs = |dynamic: bool| {
            let is_own = |id: ResourceId| {
                dynamic
                    || !farm.lists(&row.host.name)
                    || id.is_builtin()
                    || model::features::is_detected(&farm.schema[id].name)
            };
            let values = row
                .host
                .values
                .iter()
                .filter(|(id, value)| farm.schema[*id].dynamic == dynamic && is_own(*id) && value.is_defined());
            values.map(|(id, value)| (farm.schema[*id].name.clone(), value.to_string().into())).collect()
        };
        let mut heard = Heard { received: row.received, ..Heard::nothing() };
        heard.report.description = Arc::new(Description { interval: row.interval, values: pairs(false) });
        heard.report.externals = Arc::new(Externals { values: pairs(true), ..Externals::default() });
        heard.report.load = LOAD_INDICES.map(|id| row.host.get(id).number().unwrap_or(f64::NAN));
        heard
    }

    pub fn is_live(&self, now: Moment) -> bool {
        self.received != Moment::NEVER
            && now.since(self.received) <= table::MISSED_REPORTS * self.report.description.interval
    }
}

/// A host's row under one configuration.
pub struct Row {
    fixed: Host,
    pub load: Load,
    /// The site resources that the host may report, by id.
    wanted: Vec<ResourceId>,
    /// Each threshold: the index, its place, and the bound.
    limits: Vec<(ResourceId, usize, f64)>,
    cpus: f64,
    windows: Option<TimeWindows>,
    /// The resources whose last value could not be read, which need not be said again.
    unreadable: Vec<ResourceId>,
}

impl Row {
    /// Also says what is wrong with what the host has said.
    pub fn new(rules: &Rules, name: &HostName, heard: &Heard) -> (Self, Vec<String>) {
        let (farm, schema) = (&rules.farm, &*rules.farm.schema);
        let (fixed, mut faults) = farm.static_values(name, &heard.report.description.values);
        let pools = heard
            .pools
            .iter()
            .filter_map(|pool| schema.find(pool))
            .filter(|&id| schema[id].shared && schema[id].dynamic);
        let limit = |&(id, note)| Some((id, rules.dynamics.binary_search(&id).ok()?, fixed.get(note).number()?));
        let mut row = Row {
            load: Load::unknown(schema),
            wanted: farm.own_dynamic_resources(name).chain(pools).sorted().collect(),
            limits: rules.thresholds.iter().filter_map(limit).collect(),
            cpus: fixed.get(NCPUS).number().unwrap_or(1.0),
            windows: Note::RunWindow.find(schema).and_then(|id| fixed.get(id).text()?.parse().ok()),
            unreadable: Vec::new(),
            fixed,
        };
        row.load.set(SLOTS.index(), row.fixed.get(MAXSLOTS));
        for id in farm.pools_beyond(name).filter(|&id| schema[id].kind == Kind::Number) {
            rules.set(&mut row.load, id, &Value::NotGiven);
        }
        faults.extend(row.set_externals(rules, &heard.report.externals));
        row.set_load(rules, &heard.report);
        (row, faults)
    }

    /// A value that cannot be read is unknown, and is named among the faults the first time.
    pub fn set_externals(&mut self, rules: &Rules, externals: &Externals) -> Vec<String> {
        let (schema, mut faults) = (&*rules.farm.schema, Vec::new());
        self.wanted.iter().for_each(|&id| rules.set(&mut self.load, id, &Value::Unknown));
        for (name, text) in &externals.values {
            if let Some(id) = schema.find(name).filter(|id| self.wanted.binary_search(id).is_ok()) {
                let value = reported_value(&schema[id], text);
                let was_unreadable = self.unreadable.contains(&id);
                self.unreadable.retain(|&other| other != id);
                self.unreadable.extend(value.is_err().then_some(id));
                faults.extend(value.as_ref().err().filter(|_| !was_unreadable).cloned());
                rules.set(&mut self.load, id, &value.unwrap_or_default());
            }
        }
        if let (Some(id), Some(first)) = (Note::Elims.find(schema), rules.elim_ages) {
            let names = externals.elims.iter().map(|name| format!("{name:.100}")).join(" ");
            rules.set(&mut self.load, id, &names[..names.floor_char_boundary(model::MAX_TEXT_BYTES)].into());
            (first..first + model::bookkeeping::MAX_ELIMS).for_each(|place| self.load.set(place, &Value::Unknown));
        }
        faults
    }

    #[inline]
    pub fn set_load(&mut self, rules: &Rules, report: &Report) {
        self.load.set_numbers(0, &report.load);
        rules.elim_ages.into_iter().for_each(|first| self.load.set_numbers(first, &report.elim_ages));
        let is_beyond = |&(id, place, bound): &(ResourceId, usize, f64)| {
            run_queue::is_beyond_threshold(id, rules.farm.schema[id].better, self.load.number(place), self.cpus, bound)
        };
        let status = match () {
            _ if self.windows.as_ref().is_some_and(|windows| !windows.are_open(cli::minute_of_week())) => "lockW",
            _ if self.limits.iter().any(is_beyond) => "busy",
            _ => "ok",
        };
        self.load.set(STATUS.index(), &status.into());
    }

    pub fn assignment(&self, rules: &Rules) -> Assignment {
        let resources = self.wanted.iter().map(|&id| rules.farm.schema[id].name.clone()).sorted().collect();
        Assignment { resources, settings: rules.farm.settings.elims }
    }

    pub fn member(&self, rules: &Rules, heard: &Heard) -> Member {
        let mut host = self.fixed.clone();
        host.values.extend(self.load.values(&rules.farm.schema));
        Member::new(host, heard.report.description.interval, heard.received)
    }
}
