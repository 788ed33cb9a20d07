//! One simple requirement as a [`Need`].

use std::ops::RangeInclusive;

use itertools::Itertools;
use matcher::{HostTest, Term};
use model::{Better, ResourceId, Schema, Text, builtin, policy::Scope, reason::Reason};
use resreq::{Comparison, Condition, Literal, Quantity, Simple, order::Order, span::Spread, usage::Reservation};
use smallvec::SmallVec;

use crate::{
    Admitted, Refusal, Rules,
    amount::Amount,
    bucket::{Claim, Need, Phase},
    world::World,
};

pub fn ids(names: &[Text], schema: &Schema) -> Vec<ResourceId> {
    names.iter().map(|name| schema.find(name).expect("the name was checked against this schema")).collect()
}

pub fn is_reservable(name: &str, schema: &Schema) -> bool {
    schema.find(name).is_some_and(|id| schema[id].consumable || id == builtin::SLOTS)
}

pub fn reads_load(condition: &Condition, schema: &Schema) -> bool {
    condition.any_name(&mut |name, _| schema.find(name).is_some_and(|id| schema[id].dynamic || schema[id].consumable))
}

/// Reserving only ever makes a resource worse, so a test that it is good enough can only turn false.
fn can_turn_true(condition: &Condition, schema: &Schema) -> bool {
    match condition {
        Condition::All(members) | Condition::Any(members) => members.iter().any(|member| can_turn_true(member, schema)),
        Condition::Compare { left: Quantity::Resource(name), comparison, right: Quantity::Constant(_) }
            if is_reservable(name, schema) =>
        {
            let better = if schema.find(name).is_some_and(|id| schema[id].better == Better::Less) {
                std::cmp::Ordering::Less
            } else {
                std::cmp::Ordering::Greater
            };
            !comparison.accepts(better) || comparison.accepts(better.reverse())
        }
        Condition::Compare { .. } => condition.any_name(&mut |name, _| is_reservable(name, schema)),
        _ => false,
    }
}

pub fn compile(
    part: &Simple,
    slots: RangeInclusive<u32>,
    job: &Admitted,
    rules: &Rules,
    world: &mut World,
) -> Result<Need, Refusal> {
    let (schema, queue) = (&*rules.schema, rules.queue(&job.queue)?);
    let local_type =
        job.local_type.clone().map(|host_type| Condition::text("type", Comparison::Equal, Literal::Text(host_type)));
    let queue_select = queue
        .requirement
        .as_ref()
        .and_then(|text| resreq::read(text, &rules.context(None)).ok()?.parts().next()?.select.clone());
    let reason = |term: &Term| match term {
        Term::Available => Reason::NoLoad,
        Term::NoExclusiveBut(_) => Reason::KeptForResource,
        Term::Written(term) if queue_select.as_ref().is_some_and(|select| select.terms().contains(term)) => {
            Reason::QueueSelect
        }
        Term::Written(term) if Some(term) == local_type.as_ref() => Reason::OtherType,
        Term::Written(_) => Reason::Select,
    };
    let terms = world
        .no_buckets
        .terms_of(part.select.clone())
        .map_err(|fault| fault.to_string())?
        .into_iter()
        .map(|term| (reason(&term), term));
    let thresholds = queue.gate.thresholds.iter().filter_map(|(index, bound)| {
        Some((Reason::Threshold(index.clone()), Term::Written(rules.within(index, *bound)?)))
    });
    let terms = terms.chain(thresholds).map(|(reason, term)| (term, reason)).collect_vec();
    let written = || {
        terms.iter().filter_map(|(term, _)| if let Term::Written(condition) = term { Some(condition) } else { None })
    };
    let changeable = written().filter(|condition| condition.any_name(&mut |name, _| is_reservable(name, schema)));
    let tests = changeable.map(|condition| HostTest::new(condition, schema, rules.units)).collect();
    let read = part.resources().chain(queue.gate.thresholds.iter().map(|(index, _)| index.as_str()));
    read.chain(rules.default_order.keys.iter().map(|key| key.resource.as_str()))
        .filter_map(|name| schema.find(name))
        .for_each(|id| world.watch(id));
    let (fickle, steady) = terms
        .into_iter()
        .partition(|(term, _)| matches!(term, Term::Written(condition) if can_turn_true(condition, schema)));

    let spread = part.span.as_ref().and_then(|span| span.spread.clone()).unwrap_or(Spread::AnyHosts);
    if let Spread::Block(block) = spread
        && slots.end() / block * block < (*slots.start()).max(1)
    {
        return Err(format!("-n must be a multiple of span[block={block}]").into());
    }
    if let Some(shape) = &part.shape {
        if part.compute_units.is_some() || job.combined.forms().any(|(form, _)| form.parts().count() > 1) {
            return Err("shape[...] goes with neither cu[...] nor a compound".to_string().into());
        }
        // A job is not refused for its size while another of its alternatives may do.
        if job.combined.forms().count() > 1 {
            world.check_size(shape, &spread, &(1..=u32::MAX), false)?;
        } else {
            world.check_shape(shape, &spread, &slots)?;
        }
    }
    let units = part.compute_units.clone().map(|units| {
        let types = &rules.policy.compute_units;
        let place = units.unit_type.as_ref().map_or((!types.is_empty()).then_some(0), |name| types.get_index_of(name));
        place
            .map(|place| (place, units))
            .ok_or_else(|| "cu[...] needs its type among the COMPUTE_UNIT_TYPES of lsb.params".to_string())
    });
    let same = ids(&part.same, schema);
    if let Some(&id) = same.iter().find(|&&id| schema[id].consumable && schema[id].dynamic) {
        return Err(format!("same[...] takes static resources, and `{}` is load", schema[id].name).into());
    }
    let choices = part
        .usage
        .iter()
        .flat_map(|usage| &usage.choices)
        .map(|choice| choice.reservations.iter().map(|each| claim(each, rules, world)).collect());
    let choices: SmallVec<_> = choices.collect::<Result<_, String>>()?;
    let [resident, prefer] = [&part.resident, &part.prefer].map(|labels| labels.clone().unwrap_or_default().0);
    let (order, choices) = (
        // A shape is chosen by where its hosts lie, so ranking them would be wasted.
        (part.shape.is_some() && same.is_empty())
            .then(Order::default)
            .or_else(|| part.order.clone())
            .unwrap_or_else(|| rules.default_order.clone()),
        if choices.is_empty() { [SmallVec::new()].into() } else { choices },
    );
    Ok(Need {
        appetite: 0,
        select: 0,
        slots,
        steady,
        fickle,
        tests,
        order,
        choices,
        spread,
        shape: part.shape.clone().map(Box::new),
        is_exclusive: job.is_exclusive || job.takes_whole_hosts || part.shape.is_some(),
        takes_whole_hosts: job.takes_whole_hosts,
        same,
        units: units.transpose()?,
        resident,
        prefer,
    })
}

fn claim(reservation: &Reservation, rules: &Rules, world: &mut World) -> Result<Claim, String> {
    let (id, policy, terms) =
        (ids(std::slice::from_ref(&reservation.resource), &rules.schema)[0], &rules.policy, &reservation.terms);
    let (resource, unit) = (&rules.schema[id], rules.units.of(id).unwrap_or(1.0));
    let peak = unit * reservation.amounts.iter().copied().fold(0.0, f64::max);
    if peak > Amount::MOST {
        return Err(format!("a job reserves at most {} of `{}`", Amount::MOST, resource.name));
    }
    let usual = if policy.reserves_per_task {
        Scope::Task
    } else if resource.shared {
        Scope::Job
    } else {
        Scope::Host
    };
    // Nothing reports a static resource's use, so when its reservation ended it would be given out twice.
    let amounts = reservation.amounts.iter().enumerate().filter(|_| terms.durations.is_some() && resource.dynamic);
    let phase = |(index, amount): (usize, &f64)| Phase {
        amount: Amount::of(amount * unit),
        seconds: terms.durations.iter().flatten().nth(index).copied(),
        decays: terms.decays.iter().flatten().nth(index) == Some(&true),
    };
    world.stock_up(id);
    Ok(Claim {
        resource: id,
        scope: reservation.scope.or(policy.reservation_scopes.get(&resource.name).copied()).unwrap_or(usual),
        peak: Amount::of(peak),
        phases: amounts.map(phase).collect(),
        threshold: terms.threshold.map(|threshold| threshold * unit),
    })
}
