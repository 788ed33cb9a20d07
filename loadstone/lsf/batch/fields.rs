//! The fields of `bjobs -o`.

use std::cell::RefCell;

use itertools::Itertools;
use jobs::{Millis, State};

use super::row::Row;
use crate::lsf::listing::Field;

/// The fields that the store alone cannot give.
pub const LIVE: [&str; 6] = ["RUN_TIME", "PEND_REASON", "ESTIMATED_START_TIME", "MEM", "MAX_MEM", "CPU_USED"];

/// A time to the minute. Neighbouring jobs mostly share it, and a time zone is slow to ask.
pub fn minute(at: Millis) -> String {
    thread_local!(static LAST: RefCell<(Millis, String)> = const { RefCell::new((-1, String::new())) });
    LAST.with_borrow_mut(|last| {
        if last.0 != at / 60_000 {
            *last = (at / 60_000, cli::short_time(at));
        }
        last.1.clone()
    })
}

pub fn megabytes(size: f64) -> String {
    format!("{size:.0} Mbytes")
}

/// `h:h:g`, or in brief `2*h:g`.
pub fn hosts(row: &Row, is_brief: bool) -> Option<String> {
    let each = |part: &model::HostAllocation| match part.tasks {
        2.. if is_brief => format!("{}*{}", part.tasks, part.host),
        tasks => std::iter::repeat_n(&part.host, tasks as usize).join(":"),
    };
    Some(row.job.dispatch()?.allocation.task_hosts().map(each).join(":"))
}

pub fn all(now: Millis, has_exit_reason: bool) -> Vec<Field<'static, Row>> {
    fn text(heading: &str, of: impl Fn(&Row) -> Option<String> + 'static) -> Field<'static, Row> {
        Field::text(heading, 0, of)
    }
    fn spec<T: ToString + 'static>(heading: &str, of: fn(&jobs::Spec) -> Option<T>) -> Field<'static, Row> {
        text(heading, move |row| of(&row.submitted.spec).map(|value| value.to_string()))
    }
    let seconds = |seconds: f64| Some(format!("{seconds:.0} second(s)"));
    vec![
        text("JOBID", |row| Some(row.id.number().to_string())),
        text("JOBINDEX", |row| Some(row.id.index().to_string())),
        text("STAT", |row| Some(row.job.word().into())),
        text("USER", |row| Some(row.submitted.user().into())),
        spec("USER_GROUP", |spec| spec.group.clone()),
        text("QUEUE", |row| Some(row.submitted.queue().into())),
        text("JOB_NAME", |row| Some(row.name())),
        text("PROJ_NAME", |row| Some(row.submitted.project().into())),
        spec("DEPENDENCY", |spec| spec.dependency.clone()),
        text("COMMAND", |row| Some(row.submitted.command().into())),
        text("EXIT_CODE", |row| Some(row.job.exit_code().filter(|_| row.job.state() == State::Exited)?.to_string())),
        text("EXIT_REASON", move |row| row.job.exit_reason(row.submitted.user()).filter(|_| has_exit_reason)),
        text("PEND_REASON", |row| Some(row.live.reasons.iter().map(|line| format!("{line};")).join(" "))),
        // These two are a comment that LSF lets the caller of bkill or bstop give.
        text("KILL_REASON", |_| None),
        text("SUSPEND_REASON", |_| None),
        text("FROM_HOST", |row| Some(row.submitted.host.to_string())),
        text("EXEC_HOST", |row| hosts(row, false)),
        text("FIRST_HOST", |row| Some(row.job.dispatch()?.allocation.first_host().into())),
        text("NEXEC_HOST", |row| Some(row.job.dispatch()?.allocation.task_hosts().count().to_string())),
        text("SLOTS", |row| Some(row.job.dispatch()?.allocation.slots().to_string())),
        text("NALLOC_SLOT", |row| Some(row.job.dispatch()?.allocation.slots().to_string())),
        text("MIN_REQ_PROC", |row| Some(row.submitted.effective.slots.to_string())),
        text("SUBMIT_TIME", |row| Some(minute(row.submitted.at))),
        text("START_TIME", |row| Some(minute(row.job.current_attempt()?.start))),
        text("ESTIMATED_START_TIME", |row| Some(minute(1000 * row.live.promised?.time()? as Millis))),
        text("FINISH_TIME", |row| Some(minute(row.job.ended_at()?))),
        text("RUN_TIME", move |row| seconds(row.run_seconds(now))),
        text("PEND_TIME", move |row| Some(format!("{:.0}", row.times(now).pending))),
        text("CPU_USED", |row| Some(format!("{:.1} second(s)", row.usage()?.cpu_seconds))),
        text("MEM", |row| Some(megabytes(row.live.usage?.megabytes))),
        text("MAX_MEM", |row| Some(megabytes(row.usage()?.peak_megabytes))),
        text("MEMLIMIT", |row| Some(megabytes(row.submitted.effective.memory_limit?.megabytes()))),
        text("RUNTIMELIMIT", |row| Some(format!("{:.1}", f64::from(row.run_limit()?) / 60.0))),
        text("COMBINED_RESREQ", |row| Some(row.submitted.effective.requirement.clone())),
        text("EFFECTIVE_RESREQ", |row| Some(row.job.dispatch()?.requirement.clone())),
        text("SUB_CWD", |row| Some(row.submitted.folder.clone())),
        spec("INPUT_FILE", |spec| spec.input.clone()),
        spec("OUTPUT_FILE", |spec| Some(spec.output.as_ref()?.path.clone())),
        spec("ERROR_FILE", |spec| Some(spec.errors.as_ref()?.path.clone())),
    ]
}
