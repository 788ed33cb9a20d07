//! `lsload`

use anyhow::{Context, Result};
use cli::{Cluster, Output};
use itertools::Itertools;
use model::{HostIndex, ResourceId, Snapshot, Value, bookkeeping::Note, builtin::*, run_queue};
use resreq::order::Order;

use super::{
    NoEligibleHost,
    cells::{self, Sizes},
    hosts::Selection,
    listing::{Field, Form},
    shared,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    form: Form,
    /// Also show io and the site's own indices
    #[arg(short = 'l')]
    is_long: bool,
    /// Show just these indices, joined by colons
    #[arg(short = 'I', value_name = "INDICES", conflicts_with = "fields")]
    indices: Option<String>,
    /// Show the dynamic shared resources instead
    #[arg(short = 's', conflicts_with_all = ["requirements", "fields", "is_json", "is_long", "indices", "count"])]
    is_shared: bool,
    /// Show only the best hosts
    #[arg(short = 'n', value_name = "COUNT")]
    count: Option<usize>,
    /// Show effective run queues
    #[arg(short = 'E', conflicts_with = "is_normalised")]
    is_effective: bool,
    /// Show normalised run queues
    #[arg(short = 'N')]
    is_normalised: bool,
}

impl Arguments {
    /// The form, unless an option asks for another layout than a table.
    pub fn short_form(&mut self) -> Option<&mut Form> {
        (!self.is_long && !self.is_shared && self.indices.is_none()).then_some(&mut self.form)
    }

    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let snapshot = &cluster.snapshot()?;
        if self.is_shared {
            return shared::print(snapshot, true, &self.selection.names, out);
        }
        let mut hosts = self.selection.hosts(cluster, snapshot, &Order::standard())?;
        hosts.retain(|&host| snapshot.value(host, SERVER).is_defined());
        let status = |host: &HostIndex| snapshot.strings.text(snapshot.cells(STATUS)[host.index()]);
        hosts.sort_by_key(|host| (status(host) == Some("unavail"), status(host) != Some("ok")));
        hosts.truncate(self.count.unwrap_or(usize::MAX));
        if hosts.is_empty() {
            return Err(NoEligibleHost.into());
        }
        let is_wide = self.form.is_wide || self.is_long;
        let name = if is_wide { Field::host_name(snapshot, 22) } else { Field::host_name(snapshot, 15).cut(true) };
        let status = Field::resource(snapshot, STATUS, if is_wide { 7 } else { 6 });
        let indices = self.indices(snapshot)?.into_iter().map(|id| self.field(snapshot, id));
        self.form.print(["lsload", "HOSTS"], [name, status].into_iter().chain(indices).collect(), &hosts, out)
    }

    fn indices(&self, snapshot: &Snapshot) -> Result<Vec<ResourceId>> {
        let schema = snapshot.schema();
        let own = schema
            .public()
            .filter(|(id, resource)| !id.is_builtin() && resource.dynamic && !resource.shared)
            .map(|(id, _)| id);
        let all = LOAD_INDICES.into_iter().chain(own).collect_vec();
        let named = |name: &str| {
            schema
                .find(name)
                .filter(|&id| schema[id].dynamic && id != STATUS)
                .with_context(|| format!("{name}: not a load index"))
        };
        match &self.indices {
            Some(names) => names.split(':').map(named).collect(),
            None if self.is_long || self.form.is_custom() => Ok(all),
            None => Ok(LOAD_INDICES.into_iter().filter(|&id| id != IO).collect()),
        }
    }

    fn field<'a>(&'a self, snapshot: &'a Snapshot, id: ResourceId) -> Field<'a> {
        let (resource, threshold) = (&snapshot.schema()[id], Note::Threshold(id).reader(snapshot));
        let width = match id {
            UT => 4,
            LS => 3,
            _ if id.is_builtin() => 5,
            _ => resource.name.len().max(7) as isize,
        };
        Field::new(&resource.name, width, move |text, host, sizes| {
            let (mut value, number) = (snapshot.value(host, id), |id| snapshot.cells(id)[host.index()]);
            let is_beyond =
                |bound| run_queue::is_beyond_threshold(id, resource.better, number(id), number(NCPUS), bound);
            if sizes == Sizes::Rounded && threshold(host).number().is_some_and(is_beyond) {
                text.push('*');
            }
            if RUN_QUEUES.contains(&id) && (self.is_effective || self.is_normalised) {
                let effective = run_queue::effective(number(id), number(NCPUS));
                value = Value::from(if self.is_normalised {
                    run_queue::normalised(effective, number(CPUF))
                } else {
                    effective
                });
            }
            cells::write(text, id, &value, sizes);
        })
    }
}
