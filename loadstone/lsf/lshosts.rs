//! `lshosts`

use anyhow::Result;
use cli::{Cluster, Output};
use itertools::Itertools;
use model::{HostIndex, Kind, ResourceId, Snapshot, Value, bookkeeping::Note, builtin::*};
use resreq::order::Order;

use super::{
    NoEligibleHost,
    cells::{self, Sizes},
    hosts::Selection,
    listing::{Field, Form, Printer},
    shared,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    form: Form,
    /// Show all of each host, with its thresholds
    #[arg(short = 'l')]
    is_long: bool,
    /// Show the static shared resources instead
    #[arg(short = 's', conflicts_with_all = ["requirements", "fields", "is_json", "is_long"])]
    is_shared: bool,
}

impl Arguments {
    /// The form, unless an option asks for another layout than a table.
    pub fn short_form(&mut self) -> Option<&mut Form> {
        (!self.is_long && !self.is_shared).then_some(&mut self.form)
    }

    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let snapshot = &cluster.snapshot()?;
        if self.is_shared {
            return shared::print(snapshot, false, &self.selection.names, out);
        }
        let hosts = self.selection.hosts(cluster, snapshot, &Order::default())?;
        if hosts.is_empty() {
            return Err(NoEligibleHost.into());
        }
        if self.is_long {
            return print_long(snapshot, &hosts, out);
        }
        let (resource, is_cut) =
            (|(id, width)| Field::resource(snapshot, id, width), !self.form.is_wide && !self.form.is_custom());
        let [name, host_type, model] = if is_cut { [11, 7, 8] } else { [25, 10, 11] };
        let mut fields = Vec::from(
            [Field::host_name(snapshot, name), resource((TYPE, host_type)), resource((MODEL, model))]
                .map(|field| field.cut(is_cut)),
        );
        fields.extend([(CPUF, 5), (NCPUS, 5), (MAXMEM, 6), (MAXSWP, 6)].map(resource));
        fields.extend([server(snapshot), booleans(snapshot, "RESOURCES")]);
        if self.form.is_custom() {
            fields.extend([NDISKS, MAXTMP, REXPRI, NPROCS, NCORES, NTHREADS].map(|id| resource((id, 0))));
            fields.push(run_windows(snapshot, "RUN_WINDOWS"));
            fields.extend(site_values(snapshot).map(|id| resource((id, 0))));
        }
        self.form.print(["lshosts", "HOSTS"], fields, &hosts, out)
    }
}

fn site_values(snapshot: &Snapshot) -> impl Iterator<Item = ResourceId> {
    snapshot
        .schema()
        .public()
        .filter(|(id, resource)| !id.is_builtin() && !resource.dynamic && resource.kind != Kind::Boolean)
        .map(|(id, _)| id)
}

fn server(snapshot: &Snapshot) -> Field<'_> {
    let unlisted = Note::Unlisted.reader(snapshot);
    Field::new("server", 6, move |text, host, _| {
        text.push_str(match snapshot.value(host, SERVER).is_defined() {
            true if unlisted(host).is_defined() => "Dyn",
            true => "Yes",
            false => "No",
        });
    })
}

fn booleans<'a>(snapshot: &'a Snapshot, heading: &str) -> Field<'a> {
    let features =
        snapshot.schema().public().filter(|(id, resource)| !id.is_builtin() && resource.is_feature()).collect_vec();
    Field::new(heading, 0, move |text, host, _| {
        let mut held = features
            .iter()
            .map(|(id, resource)| (snapshot.value(host, *id), resource))
            .filter(|(value, _)| value.is_defined())
            .peekable();
        text.push('(');
        while let Some((value, resource)) = held.next() {
            text.extend([
                if value == Value::Exclusive { "!" } else { "" },
                &resource.name,
                if held.peek().is_some() { " " } else { "" },
            ]);
        }
        text.push(')');
    })
}

fn run_windows<'a>(snapshot: &'a Snapshot, heading: &str) -> Field<'a> {
    let windows = Note::RunWindow.reader(snapshot);
    Field::new(heading, 0, move |text, host, _| text.push_str(windows(host).text().unwrap_or("(always open)")))
}

fn print_long(snapshot: &Snapshot, hosts: &[HostIndex], out: &mut Output) -> Result<()> {
    let resource = |(id, width)| Field::resource(snapshot, id, width);
    let statics = [
        (TYPE, -10),
        (MODEL, 11),
        (CPUF, 5),
        (NCPUS, 5),
        (NDISKS, 6),
        (MAXMEM, 6),
        (MAXSWP, 6),
        (MAXTMP, 6),
        (REXPRI, 6),
    ];
    let statics = statics
        .map(resource)
        .into_iter()
        .chain([server(snapshot)])
        .chain([(NPROCS, 6), (NCORES, 6), (NTHREADS, 8)].map(resource))
        .collect_vec();
    let label = |label: &'static str| Field::new("", 0, move |text, _, _| text.push_str(label));
    let lines = [[label("RESOURCES:"), booleans(snapshot, "")], [label("RUN_WINDOWS: "), run_windows(snapshot, "")]];
    let threshold = |(id, resource): (ResourceId, &model::Resource)| {
        let bound = Note::Threshold(id).reader(snapshot);
        Field::new(&resource.name, resource.name.len().max(5) as isize, move |text, host, sizes| {
            cells::write(text, id, &bound(host), sizes)
        })
    };
    let thresholds = snapshot
        .schema()
        .public()
        .filter(|(id, resource)| resource.is_load_index() && *id != SLOTS)
        .map(threshold)
        .collect_vec();
    for &host in hosts {
        let print = |fields: &[Field], has_header, out: &mut Output| {
            Printer::plain(fields.into(), Sizes::Rounded).with_header(has_header).print(&[host], out)
        };
        out.line("")?;
        out.line(format!("HOST_NAME:  {}", snapshot.name(host)))?;
        print(&statics, true, out)?;
        let own = site_values(snapshot).filter(|&id| snapshot.value(host, id).is_defined());
        let own = own.map(|id| resource((id, snapshot.schema()[id].name.len().max(7) as isize))).collect_vec();
        (!own.is_empty()).then(|| print(&own, true, out)).transpose()?;
        out.line("")?;
        lines.iter().try_for_each(|line| print(line, false, out))?;
        out.line("")?;
        out.line("LOAD_THRESHOLDS:")?;
        print(&thresholds, true, out)?;
    }
    Ok(())
}
