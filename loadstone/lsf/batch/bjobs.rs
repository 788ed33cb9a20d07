//! `bjobs`

use std::io::Write;

use anyhow::Result;
use cli::{Cluster, Output};
use formats::config::yes_or_no;
use jobs::{
    Payload,
    protocol::{Detail, Request},
};

use super::{
    details::{self, Style},
    fields,
    row::Row,
    selection::{Missing, Selection, States, for_each},
};
use crate::lsf::{
    Exit,
    listing::{Field, Form},
};

/// PSI/J 0.9 asks for these, and stops following all its jobs for good if one of them has a reason. It uses none.
const PSIJ_POLL: &str = "JOBID STAT EXIT_REASON KILL_REASON SUSPEND_REASON";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    states: States,
    #[command(flatten)]
    form: Form,
    /// Show all that is known of each job; also spelt -UF
    #[arg(short = 'l', long = "UF")]
    is_long: bool,
    /// Print an unfinished job's environment; also spelt -env
    #[arg(long, value_name = "JOB", conflicts_with_all = ["Selection", "States", "Form", "is_long", "script"])]
    env: Option<u32>,
    /// Print an unfinished job's script; also spelt -script
    #[arg(long, value_name = "JOB", conflicts_with_all = ["Selection", "States", "Form", "is_long"])]
    script: Option<u32>,
}

impl Arguments {
    /// The form, unless an option asks for another layout than a table.
    pub fn short_form(&mut self) -> Option<&mut Form> {
        (!self.is_long).then_some(&mut self.form)
    }

    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        if let Some(number) = self.env.or(self.script) {
            return self.print_payload(cluster.ask(&Request::Payload { number })?, out);
        }
        let (states, kind) = self.states.chosen(&self.selection);
        let filter = self.selection.filter(states, false);
        if self.is_long {
            let mut is_first = true;
            let missing = for_each(cluster, &filter, Detail::Live, |row| {
                details::separate(&mut is_first, out).and_then(|()| details::print(&row, Style::Status, out))
            })?;
            return self.complain(cluster, &missing, kind);
        }
        let columns = if self.form.has_fields() {
            fields::all(cli::now_millis(), !self.form.is_json_of(PSIJ_POLL))
        } else {
            self.columns()
        };
        let mut printer = self.form.printer(["bjobs", "JOBS"], columns)?;
        let is_for_people = !self.form.is_json && (!self.form.has_fields() || self.form.has_default_fields);
        let has_reasons = self.states.pending && is_for_people;
        let wants_live = has_reasons || fields::LIVE.iter().any(|heading| printer.shows(heading));
        let missing = for_each(cluster, &filter, if wants_live { Detail::Live } else { Detail::Stored }, |row| {
            printer.row(&row, out)?;
            if has_reasons {
                for reason in row.live.reasons.iter() {
                    out.line(format_args!(" {reason};"))?;
                }
            }
            Ok(())
        })?;
        if self.form.is_json {
            let error = |id: &String| serde_json::json!({"JOBID": id, "ERROR": format!("Job <{id}> is not found")});
            missing.ids.iter().try_for_each(|id| printer.record(&error(id), out))?;
            return Ok(printer.finish(out)?);
        }
        self.complain(cluster, &missing, kind)
    }

    /// One job that is not found must not fail a poll of many, and an empty list is no failure, as in LSF.
    fn complain(&self, cluster: &Cluster, missing @ Missing { ids, found_none }: &Missing, kind: &str) -> Result<()> {
        missing.name_each();
        match self.selection.name() {
            _ if !found_none || !ids.is_empty() => {}
            Some(name) => eprintln!("Job <{}> is not found", cli::printable(name)),
            None => eprintln!("No {kind}job found"),
        }
        let is_strict =
            cluster.setting("LSB_BJOBS_CONSISTENT_EXIT_CODE").is_some_and(|flag| yes_or_no(&flag) == Some(true));
        let has_failed = if is_strict { *found_none || !ids.is_empty() } else { *found_none && !ids.is_empty() };
        if has_failed { Err(Exit::FAILURE.into()) } else { Ok(()) }
    }

    fn columns(&self) -> Vec<Field<'static, Row>> {
        let is_wide = self.form.is_wide || self.form.is_json;
        let name = move |row: &Row| {
            let name = row.name();
            let tail = name
                .char_indices()
                .rev()
                .nth(8)
                .filter(|(start, _)| !is_wide && name[..*start].chars().nth(1).is_some());
            Some(tail.map(|(start, _)| format!("*{}", &name[start..])).unwrap_or(name))
        };
        vec![
            Field::text("JOBID", -7, |row: &Row| Some(row.id.number())),
            Field::borrowed("USER", -7, |row: &Row| row.submitted.user()),
            Field::borrowed("STAT", -5, |row: &Row| row.job.word()),
            Field::borrowed("QUEUE", -10, |row: &Row| row.submitted.queue()).cut(!is_wide),
            Field::borrowed("FROM_HOST", -11, |row: &Row| &row.submitted.host).cut(!is_wide),
            Field::text("EXEC_HOST", -11, move |row| fields::hosts(row, !is_wide)),
            Field::text("JOB_NAME", -10, name),
            Field::text("SUBMIT_TIME", 0, |row: &Row| Some(fields::minute(row.submitted.at))),
        ]
    }

    fn print_payload(&self, Payload { environment, script, .. }: Payload, out: &mut Output) -> Result<()> {
        let (bytes, end) = if self.env.is_some() { (environment, 0) } else { (script.unwrap_or_default(), b'\n') };
        if end != 0 && !std::io::IsTerminal::is_terminal(&std::io::stdout()) {
            return Ok(out.stream.write_all(&bytes)?);
        }
        let lines = bytes.split_inclusive(|&byte| byte == end).map(|line| line.strip_suffix(&[end]).unwrap_or(line));
        Ok({ lines }.try_for_each(|line| out.line(String::from_utf8_lossy(line)))?)
    }
}
