//! This host's reports: the probe's sample, with what the ELIMs and the configuration add.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ahash::AHashSet;
use formats::config::{AgentSettings, reported_value};
use model::{ResourceId, Schema, builtin};
use rpc::{Assignment, Description, Externals, Report};

use crate::{elim::Elims, probe::Probe};

pub struct Sampler {
    probe: Probe,
    elims: Elims,
    settings: AgentSettings,
    built_in: Schema,
    description: Arc<Description>,
    externals: Arc<Externals>,
    /// The built-in indices whose last value from an ELIM made no sense, which need not be said again.
    misreported: AHashSet<ResourceId>,
}

impl Sampler {
    pub fn new(elims: Elims, settings: AgentSettings, interval: Duration) -> Self {
        let (description, externals) = (Arc::new(Description { interval, values: Vec::new() }), Arc::default());
        let probe = Probe::new("/".into());
        Sampler {
            probe,
            elims,
            settings,
            built_in: Schema::default(),
            description,
            externals,
            misreported: AHashSet::new(),
        }
    }

    pub fn assign(&mut self, settings: AgentSettings, assignment: &Assignment) {
        self.elims.run(settings.serverdir.as_deref(), assignment);
        self.settings = settings;
    }

    pub fn report(&mut self) -> Report {
        let (sample, sampled) = (self.probe.sample(), Instant::now());
        let fixed = sample.fixed.iter().map(|(id, value)| (self.built_in[*id].name.clone(), value.to_string().into()));
        let features = self.probe.features().iter().map(|&name| (name.into(), "1".into()));
        let values = fixed
            .chain(features)
            .chain(self.elims.static_values())
            .chain(self.settings.local_resources.iter().cloned());
        let description = Description { interval: self.description.interval, values: values.collect() };

        let ((mut externals, elim_ages), mut load) = (self.elims.externals(sampled), sample.load);
        // An ELIM that reports a built-in index overrides it.
        externals.values.retain(|(name, text)| {
            let Some(index) = builtin::load_index(name) else { return true };
            match load_value(&self.built_in, index, text) {
                Ok(value) => {
                    load[index.index()] = value;
                    self.misreported.remove(&index);
                }
                Err(fault) => {
                    load[index.index()] = f64::NAN;
                    if self.misreported.insert(index) {
                        tracing::warn!("an ELIM's value is taken as unknown: {}", fault.escape_debug());
                    }
                }
            }
            false
        });
        let (description, externals) = (kept(&mut self.description, description), kept(&mut self.externals, externals));
        Report { sampled, description, externals, load, elim_ages }
    }
}

/// A built-in load index as an ELIM spells it. Unknown is NaN.
fn load_value(schema: &Schema, index: ResourceId, text: &str) -> Result<f64, String> {
    let name = &schema[index].name;
    match reported_value(&schema[index], text)?.number() {
        Some(value) if value < 0.0 => Err(format!("`{name}` is `{text:.80}`, which is below 0")),
        Some(value) if value > 1.0 && index == builtin::UT => {
            Err(format!("`ut` is `{text:.80}`, which is not from 0 to 1"))
        }
        value => Ok(value.unwrap_or(f64::NAN)),
    }
}

/// The same `Arc` for as long as the value stays the same, which is how a change is noticed downstream.
fn kept<T: PartialEq>(last: &mut Arc<T>, value: T) -> Arc<T> {
    if **last != value {
        *last = Arc::new(value);
    }
    last.clone()
}
