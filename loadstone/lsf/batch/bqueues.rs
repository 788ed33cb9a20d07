//! `bqueues`

use anyhow::{Context, Result};
use board::Queue;
use cli::{Cluster, Output};
use itertools::Itertools;
use model::policy::Setting;

use crate::lsf::listing::{Field, Form};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    form: Form,
    /// Also show each queue's settings
    #[arg(short = 'l')]
    is_long: bool,
    /// Only these queues
    #[arg(value_name = "QUEUE")]
    names: Vec<String>,
}

fn setting<'a>(queue: &'a Queue, key: &str) -> Option<&'a String> {
    queue.settings.iter().rfind(|setting| setting.key == key).map(|setting| &setting.value)
}

impl Arguments {
    /// The form, unless an option asks for another layout than a table.
    pub fn short_form(&mut self) -> Option<&mut Form> {
        (!self.is_long).then_some(&mut self.form)
    }

    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let board = cluster.board()?;
        let named = |name: &String| {
            board.queues.iter().find(|queue| queue.name == name).with_context(|| format!("{name}: No such queue"))
        };
        let queues = if self.names.is_empty() {
            board.queues.iter().collect()
        } else {
            self.names.iter().map(named).collect::<Result<Vec<_>>>()?
        };
        if !self.is_long {
            return self.form.print(["bqueues", "QUEUES"], self.fields(), &queues, out);
        }
        let defaults = board
            .parameters
            .iter()
            .filter(|(key, _)| key == "DEFAULT_QUEUE")
            .flat_map(|(_, names)| names.split(' '))
            .collect_vec();
        for queue in queues {
            let default = if defaults.contains(&queue.name.as_str()) { "  This is the default queue." } else { "" };
            let description =
                queue.fault.as_ref().or(setting(queue, "DESCRIPTION")).map_or("No description provided.", |text| text);
            [
                "",
                &format!("QUEUE: {}", queue.name),
                &format!("  -- {description}{default}"),
                "",
                "PARAMETERS/STATISTICS",
            ]
            .iter()
            .try_for_each(|line| out.line(line))?;
            self.form.print(["bqueues", "QUEUES"], self.fields().split_off(1), &[queue], out)?;
            out.line("")?;
            let (lists, all) = (["USERS", "HOSTS"], "all".to_string());
            lists
                .iter()
                .try_for_each(|key| out.line(format_args!("{key}:  {}", setting(queue, key).unwrap_or(&all))))?;
            for Setting { key, value, is_honoured } in &queue.settings {
                if !lists.contains(&key.as_str()) && !["QUEUE_NAME", "DESCRIPTION", "PRIORITY"].contains(&key.as_str())
                {
                    out.line(format_args!("{key}:  {value}{}", if *is_honoured { "" } else { "  (not honoured)" }))?;
                }
            }
        }
        Ok(())
    }

    fn fields<'a>(&self) -> Vec<Field<'a, &'a Queue>> {
        let status = |queue: &&Queue| match (&queue.fault, queue.is_active) {
            (Some(_), _) => Some("Closed:Inact"),
            (None, is_active) => Some(if is_active { "Open:Active" } else { "Open:Inact_Win" }),
        };
        let limit = |heading, key| Field::text(heading, 4, move |queue: &&'a Queue| setting(queue, key));
        let count = |heading, of: fn(&Queue) -> u64| Field::text(heading, 5, move |queue: &&Queue| Some(of(queue)));
        let is_wide = self.form.is_wide || self.form.is_custom();
        let mut fields = vec![
            Field::borrowed("QUEUE_NAME", -15, |queue: &&Queue| &queue.name).cut(!is_wide),
            Field::text("PRIO", 4, |queue: &&Queue| Some(queue.priority)),
            Field::text("STATUS", -14, status),
            limit("MAX", "QJOB_LIMIT"),
            limit("JL/U", "UJOB_LIMIT"),
            limit("JL/P", "PJOB_LIMIT"),
            limit("JL/H", "HJOB_LIMIT"),
            count("NJOBS", |queue| queue.slots.all()),
            count("PEND", |queue| queue.slots.pending),
            count("RUN", |queue| queue.slots.running),
            count("SUSP", |queue| queue.slots.suspended),
            count("RSV", |queue| queue.kept),
        ];
        if self.form.has_fields() {
            fields.extend([count("USUSP", |queue| queue.slots.suspended), count("SSUSP", |_| 0)]);
            fields.extend(["PRIORITY", "DESCRIPTION", "USERS", "HOSTS", "RES_REQ"].map(|key| limit(key, key)));
        }
        fields
    }
}
