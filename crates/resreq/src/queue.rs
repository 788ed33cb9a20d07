//! A job's requirement merged with its queue's.

use model::{Text, builtin};

use crate::{
    Condition, Form, Requirement, Simple,
    usage::{Choice, Reservation, Usage},
};

impl Requirement {
    /// Merges a queue's requirement into each part of this one, before either is normalised. With `is_ceiling`, a job
    /// may not reserve more of a built-in index than the queue does, or for longer.
    ///
    /// A queue's compound or alternative requirement is only for jobs that give none.
    pub fn under_queue(mut self, queue: &Requirement, is_ceiling: bool) -> Result<Self, String> {
        let Requirement::Single(Form::Simple(queue)) = queue else {
            return Ok(if self == Requirement::Single(Form::Simple(Simple::default())) { queue.clone() } else { self });
        };
        let mut outcome = Ok(());
        self.for_each_part(|job| {
            let selects: Vec<_> = job.select.take().into_iter().chain(queue.select.clone()).collect();
            job.select = (!selects.is_empty()).then(|| Condition::all(selects));
            let same: Vec<Text> = queue.same.iter().filter(|name| !job.same.contains(name)).cloned().collect();
            job.same.extend(same);
            inherit(&mut job.order, &queue.order);
            inherit(&mut job.span, &queue.span);
            inherit(&mut job.compute_units, &queue.compute_units);
            inherit(&mut job.affinity, &queue.affinity);
            inherit(&mut job.resident, &queue.resident);
            inherit(&mut job.prefer, &queue.prefer);
            inherit(&mut job.shape, &queue.shape);
            match (&job.usage, &queue.usage) {
                (Some(own), Some(queue)) => match merge_usage(own, queue, is_ceiling) {
                    Ok(merged) => job.usage = Some(merged),
                    Err(fault) => outcome = Err(fault),
                },
                _ => inherit(&mut job.usage, &queue.usage),
            }
        });
        outcome.map(|()| self)
    }
}

fn inherit<T: Clone>(own: &mut Option<T>, queue: &Option<T>) {
    if own.is_none() {
        own.clone_from(queue);
    }
}

/// Each of the job's branches with each of the queue's that it does not exceed.
fn merge_usage(job: &Usage, queue: &Usage, is_ceiling: bool) -> Result<Usage, String> {
    let mut choices = Vec::new();
    for own in &job.choices {
        let merged: Vec<_> = queue.choices.iter().map(|queue| merge_choice(own.clone(), queue, is_ceiling)).collect();
        if let (false, Some(Err(fault))) = (merged.iter().any(Result::is_ok), merged.first()) {
            return Err(fault.clone());
        }
        merged.into_iter().flatten().for_each(|choice| choices.extend((!choices.contains(&choice)).then_some(choice)));
    }
    Ok(Usage { choices })
}

fn merge_choice(mut job: Choice, queue: &Choice, is_ceiling: bool) -> Result<Choice, String> {
    let peak = |reservation: &Reservation| reservation.amounts.iter().copied().fold(0.0, f64::max);
    let length = |reservation: &Reservation| {
        reservation.terms.durations.as_ref().map(|all| all.iter().map(|&seconds| u64::from(seconds)).sum::<u64>())
    };
    for theirs in &queue.reservations {
        let Some(own) = job.reservations.iter_mut().find(|own| own.resource == theirs.resource) else {
            job.reservations.push(theirs.clone());
            continue;
        };
        let is_longer = length(own).zip(length(theirs)).is_some_and(|(own, theirs)| own > theirs);
        if is_ceiling && builtin::load_index(&own.resource).is_some() && (peak(own) > peak(theirs) || is_longer) {
            return Err(format!(
                "it may not reserve more `{}`, or for longer, than the queue's rusage[{queue}]",
                own.resource
            ));
        }
        inherit(&mut own.scope, &theirs.scope);
        if own.amounts.len() == 1 && theirs.amounts.len() == 1 {
            inherit(&mut own.terms.durations, &theirs.terms.durations);
            inherit(&mut own.terms.decays, &theirs.terms.decays);
        }
    }
    Ok(job)
}
