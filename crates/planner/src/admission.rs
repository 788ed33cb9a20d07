//! Whether a queue takes a job, and what the job then asks for.

use std::{fmt::Debug, ops::RangeInclusive, sync::Arc};

use indexmap::IndexMap;
use itertools::Itertools;
use model::{
    Better, HostRows, JobRequest, Kilobytes, Schema, Text, Units,
    policy::{JobOrder, Lint, Measure, NameList, Policy, Queue},
};
use resreq::{
    Comparison, Condition, Context, Diagnostic, Form, Number, Quantity, Requirement, Submitter, order::Order,
};
use topology::Topology;

use crate::run_limit::NamedLimit;

/// Why a job is not accepted.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// Its requirement is wrong.
    #[error(transparent)]
    Requirement(#[from] Diagnostic),
    /// Anything else.
    #[error("{0}")]
    Other(String),
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Refusal::Other(message)
    }
}

/// A job that a queue has taken.
#[derive(Clone, Debug)]
pub struct Admitted {
    /// The queue.
    pub queue: Text,
    /// The job's and the queue's requirements, merged and normalised.
    pub combined: Requirement,
    /// What is doubtful about the job's.
    pub warnings: Vec<Diagnostic>,
    /// What it asks for that is not applied.
    pub unapplied: Vec<&'static str>,
    pub(crate) user: Text,
    /// Its own project, or the default one.
    pub project: Text,
    /// For each alternative, the slots of each of its parts.
    pub(crate) slots: Vec<Vec<RangeInclusive<u32>>>,
    pub(crate) hosts: Option<NameList>,
    /// The hosts on which it has failed to start. The caller adds them.
    pub avoided_hosts: Vec<Text>,
    /// Whether it may use hosts that are barred to its user. The caller sets this.
    pub ignores_bars: bool,
    pub(crate) is_exclusive: bool,
    pub(crate) takes_whole_hosts: bool,
    /// Its own run limit or its queue's default, and then any other that it is under.
    pub(crate) run_limits: Vec<NamedLimit>,
    /// Its own memory limit, or its queue's default.
    pub memory_limit: Option<Kilobytes>,
    pub(crate) handicap: u64,
    pub(crate) local_type: Option<Text>,
}

impl Admitted {
    /// The seconds of waiting after which it asks for less: its alternatives' delays, and the `relax` of its shapes.
    pub fn delays(&self) -> Vec<u64> {
        let relaxed = self.combined.parts().filter_map(|part| part.shape.as_ref()?.relax);
        self.combined
            .forms()
            .map(|(_, delay)| delay)
            .chain(relaxed)
            .filter(|&minutes| minutes > 0)
            .map(|minutes| 60 * u64::from(minutes))
            .collect()
    }

    /// Its run limit, in seconds.
    pub fn run_limit(&self) -> Option<u32> {
        Some(self.run_limits.first()?.seconds)
    }

    /// The host or model on which the run limit is that long.
    pub fn run_limit_host(&self) -> Option<Text> {
        self.run_limits.first()?.host.clone()
    }

    /// The fewest slots that its first alternative can start on.
    pub fn fewest_slots(&self) -> u32 {
        self.slots[0].iter().map(|slots| *slots.start()).sum()
    }
}

/// Tells which UNIX groups a user is in. The planner cannot ask the system itself, since it does no I/O.
pub trait UnixGroups: Debug + Send + Sync {
    /// Those of the policy's `unix_groups` that hold `user`.
    fn of(&self, user: &str) -> Arc<[Text]>;
}

/// A site's policy, with its requirements read. It never changes, so threads can share it.
#[derive(Clone, Debug)]
pub struct Rules {
    /// Whether any row of lsb.hosts has a `JL/U`.
    pub(crate) has_user_limits: bool,
    pub(crate) host_rows: HostRows,
    pub(crate) policy: Policy,
    pub(crate) schema: Arc<Schema>,
    /// The same with `job.user` and the others, for `ACCEPT`.
    pub(crate) two_sided_schema: Schema,
    pub(crate) units: Units,
    pub(crate) default_order: Order,
    /// The network, if jobs may ask for shapes.
    pub topology: Option<Topology>,
    /// Whether a job takes the first shape that fits and not the best, for comparing.
    pub takes_first_shapes: bool,
    /// Without it, no user is in any UNIX group.
    pub unix_groups: Option<Arc<dyn UnixGroups>>,
    checks_names: bool,
}

impl Rules {
    /// The condition that a load index is not beyond a threshold, which is in the tables' unit.
    pub(crate) fn within(&self, index: &Text, threshold: f64) -> Option<Condition> {
        let id = self.schema.find(index)?;
        let comparison = if self.schema[id].better == Better::Less { Comparison::AtMost } else { Comparison::AtLeast };
        let right = Quantity::Constant(Number::new(threshold / self.units.of(id).unwrap_or(1.0))?);
        Some(Condition::Compare { left: Quantity::Resource(index.clone()), comparison, right })
    }

    /// With no schema, names are not checked, and the rules are good only for [`Rules::combine`].
    pub fn new(mut policy: Policy, schema: Option<Arc<Schema>>, units: Units) -> Result<Self, String> {
        let context = Context { schema: schema.as_deref(), units, submitter: None };
        for queue in policy.queues.values_mut() {
            if let Some(Err(fault)) = queue
                .as_ref()
                .ok()
                .and_then(|queue| queue.requirement.as_ref())
                .map(|text| resreq::read(text, &context))
            {
                *queue = Err(format!("RES_REQ: {fault}"));
            }
        }
        for limit in &policy.limits {
            if let (Measure::Resource(name), Some(schema)) = (&limit.measure, &schema)
                && schema.find(name).is_none()
            {
                return Err(format!("limit `{}`: no resource is called `{name}`", limit.name));
            }
        }
        let read_order = |text: &String| {
            resreq::read(&if text.contains('[') { text.clone() } else { format!("order[{text}]") }, &context)
        };
        let order = policy
            .default_order
            .as_ref()
            .map(read_order)
            .transpose()
            .map_err(|fault| format!("DEFAULT_RESREQ_ORDER: {fault}"))?;
        let default_order = order.and_then(|order| order.parts().next()?.order.clone()).unwrap_or_else(Order::standard);
        let topology = policy
            .topology
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|fault| format!("the Topology of lsb.hosts: {fault}"))?;
        let (checks_names, schema) = (schema.is_some(), schema.unwrap_or_default());
        Ok(Rules {
            has_user_limits: policy.host_rules.iter().any(|(_, row)| row.slots_per_user.is_some()),
            host_rows: HostRows::new(&policy),
            policy,
            two_sided_schema: schema.with_job_attributes(),
            schema,
            units,
            default_order,
            topology,
            takes_first_shapes: false,
            unix_groups: None,
            checks_names,
        })
    }

    /// The queues that take no job, each with its fault.
    pub fn broken_queues(&self) -> IndexMap<&Text, &String> {
        self.policy.queues.iter().filter_map(|(name, queue)| Some((name, queue.as_ref().err()?))).collect()
    }

    pub(crate) fn context(&self, submitter: Option<&Submitter>) -> Context<'_> {
        Context { schema: self.checks_names.then_some(&*self.schema), units: self.units, submitter: submitter.cloned() }
    }

    pub(crate) fn queue(&self, name: &str) -> Result<&Queue, String> {
        let queue = self.policy.queues.get(name).ok_or_else(|| format!("{name}: No such queue"))?;
        queue.as_ref().map_err(|fault| format!("queue `{name}` is not usable: {fault}"))
    }

    pub(crate) fn lists_user(&self, list: &NameList, user: &str) -> bool {
        let unix_groups = self.unix_groups.as_ref().map(|groups| groups.of(user)).unwrap_or_default();
        list.holds_user(user, &unix_groups, &self.policy.user_groups)
    }

    /// The site's policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Its rows of lsb.hosts.
    pub fn host_rows(&self) -> &HostRows {
        &self.host_rows
    }

    /// A job's strings and a queue's as one normalised requirement, and what is doubtful about it.
    pub fn combine(
        &self,
        texts: &[String],
        queue: &str,
        submitter: Option<&Submitter>,
    ) -> Result<(Requirement, Vec<Diagnostic>), Refusal> {
        let (settings, context, mut warnings) = (self.queue(queue)?, self.context(submitter), Vec::new());
        let mut combined = resreq::parse(texts, &context, &mut warnings)?;
        if let Some(text) = &settings.requirement {
            let theirs = resreq::parse(&[text], &context, &mut Vec::new())?;
            combined = combined
                .under_queue(&theirs, settings.reservation_ranges.is_empty())
                .map_err(|fault| format!("queue `{queue}`: {fault}"))?;
        }
        let combined = combined.normalised(&context);
        for reservation in combined
            .parts()
            .flat_map(|part| &part.usage)
            .flat_map(|usage| &usage.choices)
            .flat_map(|choice| &choice.reservations)
        {
            let unit = self.schema.find(&reservation.resource).and_then(|id| self.units.of(id)).unwrap_or(1.0);
            let mut ranges =
                settings.reservation_ranges.iter().filter(|(resource, ..)| *resource == reservation.resource);
            if let Some((resource, least, most)) = ranges.find(|(_, least, most)| {
                reservation.amounts.iter().any(|amount| !(*least..=*most).contains(&(amount * unit)))
            }) {
                return Err(format!(
                    "queue `{queue}` reserves from {} to {} of `{resource}`",
                    least / unit,
                    most / unit
                )
                .into());
            }
        }
        warnings.extend(combined.never_true());
        Ok((combined, warnings))
    }

    /// Gives the job to the first of its queues that takes it.
    pub fn admit(&self, request: &JobRequest, submitter: Option<&Submitter>) -> Result<Admitted, Refusal> {
        let queues = if request.queues.is_empty() { &self.policy.default_queues } else { &request.queues };
        let attempts = queues.iter().map(|queue| self.admit_to(queue, request, submitter));
        attempts.find_or_first(Result::is_ok).unwrap_or_else(|| Err("there is no default queue".to_string().into()))
    }

    /// The same rules with one order for all queues.
    pub fn with_job_order(mut self, order: JobOrder) -> Self {
        self.policy.queues.values_mut().flatten().for_each(|queue| queue.job_order = None);
        self.policy.job_order = order;
        self
    }

    /// A share of the age bound, which grows as the squared logarithm of the job's seconds or slots. The curve was
    /// chosen by replaying KTH-SP2. A job with no limit may be of any length, so it stands in the middle.
    fn handicap(&self, queue: &Queue, seconds: Option<u32>, slots: u32) -> u64 {
        const SECONDS: [f64; 2] = [60.0, 86_400.0];
        const SLOTS: [f64; 2] = [1.0, 4096.0];
        let share =
            |size: u32, [least, most]: [f64; 2]| ((f64::from(size) / least).ln() / (most / least).ln()).clamp(0.0, 1.0);
        let share = match queue.job_order.unwrap_or(self.policy.job_order) {
            JobOrder::Arrival => 0.0,
            JobOrder::ShortFirst => seconds.map_or(0.5, |seconds| share(seconds, SECONDS)),
            JobOrder::SmallFirst => share(slots, SLOTS),
        };
        (share * share * f64::from(self.policy.age_bound)) as u64
    }

    fn admit_to(&self, name: &Text, request: &JobRequest, submitter: Option<&Submitter>) -> Result<Admitted, Refusal> {
        let queue = self.queue(name)?;
        let require = |holds: bool, fault: &dyn Fn() -> String| {
            if holds { Ok(()) } else { Err(format!("queue `{name}` {}", fault())) }
        };
        let may_use = queue.users.as_ref().is_none_or(|users| self.lists_user(users, &request.user));
        require(may_use, &|| format!("is not for user `{}`", request.user))?;
        require(queue.allows_exclusive || !request.is_exclusive, &|| {
            "does not allow exclusive jobs: it needs EXCLUSIVE = Y".into()
        })?;
        let (run_limit, longest) =
            (request.run_limit.or(queue.default_run_limit), queue.longest_run_limit.unwrap_or(u32::MAX));
        require(run_limit.is_none_or(|limit| limit <= longest), &|| {
            format!("has a RUNLIMIT of {} minutes", (f64::from(longest) / 0.6).round() / 100.0)
        })?;

        let memory_limit = request.memory_limit.or(queue.default_memory_limit);
        if let Some((limit, highest)) = memory_limit.zip(queue.highest_memory_limit) {
            require(limit <= highest, &|| format!("has a MEMLIMIT of {} MB", highest.megabytes()))?;
        }

        let (combined, mut warnings) = self.combine(&request.requirements, name, submitter)?;
        match self.policy.lint {
            Lint::Reject if !warnings.is_empty() => return Err(warnings.remove(0).into()),
            Lint::Off => warnings.clear(),
            _ => {}
        }
        let [fewest, default, most] = queue.slots.unwrap_or([1, 1, u32::MAX]);
        let asked = request.slots.as_ref().map(|slots| fewest.max(*slots.start())..=most.min(*slots.end()));
        let slots: Vec<_> =
            combined.forms().map(|(form, _)| slots_of_parts(form, asked.clone(), default)).try_collect()?;
        let is_allowed = |parts: &Vec<RangeInclusive<u32>>| {
            (fewest..=most).contains(&parts.iter().map(|slots| *slots.start()).sum())
        };
        let is_within = asked.is_none_or(|asked| !asked.is_empty()) && slots.iter().all(is_allowed);
        let is_over = slots.iter().any(|parts| parts.iter().map(|slots| *slots.start()).sum::<u32>() > most);
        require(is_within, &|| {
            format!("takes {fewest} to {most} slots: Too {} processors requested", if is_over { "many" } else { "few" })
        })?;

        let mut unapplied = Vec::new();
        for part in combined.parts() {
            let gpu_attributes =
                part.usage.iter().flat_map(|usage| &usage.choices).any(|choice| !choice.gpu_attributes.is_empty());
            let sections = [
                (part.affinity.is_some(), "affinity"),
                (
                    gpu_attributes || part.span.as_ref().is_some_and(|span| span.gpus_per_socket.is_some()),
                    "GPU attributes",
                ),
            ];
            unapplied.extend(sections.into_iter().filter(|(is_asked, _)| *is_asked).map(|(_, section)| section));
            if let Some(units) = part.compute_units.as_ref().filter(|units| units.exclusive) {
                let default_type = self.policy.compute_units.keys().next();
                let is_asked = |allowed: &Text| {
                    Some(allowed).filter(|name| !name.is_empty()).or(default_type)
                        == units.unit_type.as_ref().or(default_type)
                };
                require(queue.exclusive_units.iter().any(is_asked), &|| {
                    "does not allow cu[excl] of this type: it needs EXCLUSIVE = CU[type]".into()
                })?;
            }
        }
        Ok(Admitted {
            queue: name.clone(),
            unapplied: unapplied.into_iter().unique().collect(),
            user: request.user.clone(),
            project: request.project.clone().or(self.policy.default_project.clone()).unwrap_or("default".into()),
            hosts: request.hosts.clone(),
            handicap: self.handicap(
                queue,
                request.estimate.into_iter().chain(run_limit).min(),
                slots[0].iter().map(|slots| *slots.start()).sum(),
            ),
            avoided_hosts: Vec::new(),
            ignores_bars: false,
            is_exclusive: request.is_exclusive,
            takes_whole_hosts: request.takes_whole_hosts,
            run_limits: self.run_limits(request, queue),
            memory_limit,
            local_type: submitter.and_then(|submitter| submitter.host_type.clone()),
            combined,
            warnings,
            slots,
        })
    }

    fn run_limits(&self, request: &JobRequest, queue: &Queue) -> Vec<NamedLimit> {
        let limit = |seconds: Option<u32>, host: &Option<Text>| {
            let host = if self.policy.has_absolute_run_limits { None } else { host.clone() };
            Some(NamedLimit { seconds: seconds?, host })
        };
        let default = || limit(queue.default_run_limit, &queue.run_limit_host);
        let Some(own) = limit(request.run_limit, &request.run_limit_host).or_else(default) else { return Vec::new() };
        // Naming a fast host must not buy a job more time than its queue allows.
        match limit(queue.longest_run_limit, &queue.run_limit_host) {
            Some(longest) if longest.host != own.host => vec![own, longest],
            _ => vec![own],
        }
    }
}

/// A compound's counts must agree with `-n`; a last part with no count takes the rest.
fn slots_of_parts(
    form: &Form,
    asked: Option<RangeInclusive<u32>>,
    default: u32,
) -> Result<Vec<RangeInclusive<u32>>, String> {
    let Form::Compound(compound) = form else { return Ok(vec![asked.unwrap_or(default..=default)]) };
    let counted = compound
        .parts
        .iter()
        .filter_map(|part| part.slots)
        .try_fold(0u32, u32::checked_add)
        .filter(|&sum| sum < 1 << 30);
    let counted = counted.ok_or("the compound's slots add up to too many")?;
    let (asked, has_rest) =
        (asked.unwrap_or(counted..=counted), compound.parts.iter().any(|part| part.slots.is_none()));
    if counted > *asked.end() || (counted < *asked.start() && !has_rest) {
        return Err(format!("the compound's slots add up to {counted}, which -n does not allow"));
    }
    let rest = asked.start().saturating_sub(counted)..=asked.end() - counted;
    Ok(compound.parts.iter().map(|part| part.slots.map_or(rest.clone(), |slots| slots..=slots)).collect())
}
