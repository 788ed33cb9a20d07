//! `bhosts`

use anyhow::Result;
use board::{Bar, Host};
use cli::{Cluster, Output};
use itertools::Itertools;
use model::{HostIndex, ResourceId, Snapshot, Value, builtin::*};
use resreq::order::Order;

use crate::lsf::{
    cells::{self, Sizes},
    hosts::Selection,
    listing::{Field, Form},
};

/// LSF's counts of the GPUs that it manages. Loadstone manages none.
const GPU_FIELDS: [&str; 7] = [
    "NGPUS",
    "NGPUS_ALLOC",
    "NGPUS_EXCL_ALLOC",
    "NGPUS_SHARED_ALLOC",
    "NGPUS_SHARED_JEXCL_ALLOC",
    "NGPUS_EXCL_AVAIL",
    "NGPUS_SHARED_AVAIL",
];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    form: Form,
    /// Also show each host's load and reservations
    #[arg(short = 'l')]
    is_long: bool,
    /// Show the shared pools instead
    #[arg(short = 's', conflicts_with_all = ["requirements", "fields", "is_json", "is_long"])]
    is_shared: bool,
}

type Row<'a> = (HostIndex, &'a Host);

fn reserved(snapshot: &Snapshot, host: &Host, id: ResourceId) -> f64 {
    host.reserved.iter().find(|(name, _)| *name == snapshot.schema()[id].name).map_or(0.0, |(_, amount)| *amount)
}

fn cell(id: ResourceId, value: Value, sizes: Sizes) -> String {
    let mut text = String::new();
    cells::write(&mut text, id, &value, sizes);
    text
}

fn print_bars(host: &Host, out: &mut Output) -> Result<()> {
    if host.bars.is_empty() {
        return Ok(());
    }
    out.line(" USERS WHOSE JOBS KEEP FAILING HERE:")?;
    for Bar { user, failures, last_failure, until, is_confirmed } in &host.bars {
        let elsewhere = if *is_confirmed { "not on other hosts" } else { "other hosts are being tried" };
        let until = cli::long_time(*until);
        out.line(format_args!(
            " <{user}> gets no jobs here until {until}: {failures} in a row failed at once ({last_failure}), and {elsewhere};"
        ))?;
    }
    Ok(out.line("")?)
}

impl Arguments {
    /// The form, unless an option asks for another layout than a table.
    pub fn short_form(&mut self) -> Option<&mut Form> {
        (!self.is_long && !self.is_shared).then_some(&mut self.form)
    }

    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let (board, snapshot) = (cluster.board()?, &cluster.snapshot()?);
        let mut by_index = vec![None; snapshot.host_count()];
        board.hosts.iter().for_each(|host| {
            snapshot.roster.find(&host.name).into_iter().for_each(|index| by_index[index.index()] = Some(host))
        });
        if self.is_shared {
            let reserved =
                |index: HostIndex, id| by_index[index.index()].map_or(0.0, |host| reserved(snapshot, host, id));
            return crate::lsf::shared::print_reserved(snapshot, &self.selection.names, reserved, out);
        }
        let hosts = self.selection.hosts(cluster, snapshot, &Order::default())?;
        let rows = hosts.into_iter().filter_map(|index| Some((index, by_index[index.index()]?))).collect_vec();
        if !self.is_long {
            return self.form.print(["bhosts", "HOSTS"], self.fields(snapshot), &rows, out);
        }
        for row @ (index, host) in rows {
            out.line(format_args!("HOST  {}", host.name))?;
            self.form.print(["bhosts", "HOSTS"], self.fields(snapshot).split_off(1), &[row], out)?;
            let indices = snapshot
                .schema()
                .public()
                .filter(|(id, resource)| resource.consumable && snapshot.value(index, *id).is_defined());
            let indices = indices.map(|(id, _)| id).chain(LOAD_INDICES).sorted().dedup().collect_vec();
            let line = |title: &str, of: &dyn Fn(ResourceId) -> String| {
                format!(" {title:<9}{}", indices.iter().map(|&id| format!(" {:>7}", of(id))).join(""))
            };
            let lines = [
                String::new(),
                " CURRENT LOAD USED FOR SCHEDULING:".into(),
                line("", &|id| snapshot.schema()[id].name.to_string()),
                line("Total", &|id| match host.available_memory {
                    Some(available) if id == MEM => cell(id, available.into(), Sizes::Rounded),
                    _ => cell(id, snapshot.value(index, id), Sizes::Rounded),
                }),
                line("Reserved", &|id| cell(id, reserved(snapshot, host, id).into(), Sizes::Rounded)),
                String::new(),
            ];
            lines.iter().try_for_each(|line| out.line(line))?;
            print_bars(host, out)?;
        }
        Ok(())
    }

    fn fields<'a>(&self, snapshot: &'a Snapshot) -> Vec<Field<'a, Row<'a>>> {
        let is_wide = self.form.is_wide || self.is_long || self.form.is_custom();
        let status = move |(_, host): &Row| host.status.word().split(|c| c == '_' && !is_wide).next();
        let count = |heading, of: fn(&Host) -> Option<u64>| Field::text(heading, 6, move |(_, host): &Row| of(host));
        let mut fields = vec![
            Field::borrowed("HOST_NAME", -18, |(_, host): &Row| &host.name).cut(!is_wide),
            Field::text("STATUS", if is_wide { -13 } else { -10 }, status),
            count("JL/U", |host| host.slots_per_user.map(u64::from)),
            count("MAX", |host| Some(host.slots.into())),
            count("NJOBS", |host| Some(host.taken.all())),
            count("RUN", |host| Some(host.taken.running)),
            // Nothing but a user suspends a job.
            count("SSUSP", |_| Some(0)),
            count("USUSP", |host| Some(host.taken.suspended)),
            count("RSV", |host| Some(host.taken.pending)),
        ];
        if self.form.has_fields() {
            let free = |(_, host): &Row| Some(cell(MEM, host.available_memory?.into(), Sizes::Exact));
            fields.push(Field::text("CPUF", 0, |(index, _): &Row| snapshot.value(*index, CPUF).number()));
            fields.push(Field::text("AVAILABLE_MEM", 0, free));
            fields.push(Field::text("RESERVED_MEM", 0, |(_, host): &Row| {
                Some(cell(MEM, reserved(snapshot, host, MEM).into(), Sizes::Exact))
            }));
            fields.extend(GPU_FIELDS.map(|heading| count(heading, |_| Some(0))));
        }
        fields
    }
}
