//! lsb.queues. A fault in one queue closes that queue and no other.

use model::policy::{Bound, Consumers, JobOrder, Limit, Measure, NameList, Queue, Setting, named};

use super::{
    Reader, Section,
    limits::{number, per_cpu},
    name_list, yes_or_no,
};
use crate::config::{run_limit, run_time};

/// LSF's settings whose loss admits nobody and starts nothing more.
const HARMLESS: [&str; 43] = [
    "FAIRSHARE",
    "FAIRSHARE_QUEUES",
    "DISPATCH_ORDER",
    "PREEMPTION",
    "APS_PRIORITY",
    "NICE",
    "ADMINISTRATORS",
    "INTERACTIVE",
    "RERUNNABLE",
    "BACKFILL",
    "SLOT_RESERVE",
    "RESOURCE_RESERVE",
    "NEW_JOB_SCHED_DELAY",
    "JOB_ACCEPT_INTERVAL",
    "CHKPNT",
    "MIG",
    "REQUEUE_EXIT_VALUES",
    "SUCCESS_EXIT_VALUES",
    "JOB_CONTROLS",
    "TERMINATE_WHEN",
    "JOB_IDLE",
    "JOB_OVERRUN",
    "JOB_UNDERRUN",
    "JOB_STARTER",
    "PRE_EXEC",
    "POST_EXEC",
    "HOST_PRE_EXEC",
    "HOST_POST_EXEC",
    "CPULIMIT",
    "SWAPLIMIT",
    "FILELIMIT",
    "DATALIMIT",
    "STACKLIMIT",
    "CORELIMIT",
    "PROCESSLIMIT",
    "THREADLIMIT",
    "RESUME_COND",
    "STOP_COND",
    "CHUNK_JOB_SIZE",
    "DEFAULT_HOST_SPEC",
    "RC_HOSTS",
    "RC_ACCOUNT",
    "IGNORE_DEADLINE",
];

impl Reader<'_> {
    pub(super) fn queue(&mut self, section: &Section) {
        let named =
            section.lines.iter().filter_map(|line| line.setting().ok()).find(|setting| setting.key == "QUEUE_NAME");
        let name =
            named.as_ref().map_or_else(|| format!("on line {}", section.place.line), |named| named.value.clone());
        let mut queue = Queue { priority: 1, ..Queue::default() };
        let read = section.lines.iter().try_for_each(|line| {
            let setting = line.setting()?;
            let is_honoured = self
                .queue_setting(&name, &mut queue, &setting.key, &setting.value)
                .map_err(|message| line.place.error(message))?;
            if !is_honoured {
                self.ignored.add_key(&setting.key, format!("{} in lsb.queues", setting.key));
            }
            queue.settings.push(Setting { key: setting.key.into(), value: setting.value, is_honoured });
            Ok(())
        });
        let faults = [
            (named.is_none(), "this queue has no QUEUE_NAME"),
            (!section.is_framed, "this queue lacks its `Begin Queue` or `End Queue`"),
            (self.policy.queues.contains_key(name.as_str()), "it is defined twice"),
        ];
        let read =
            faults.into_iter().find(|(holds, _)| *holds).map_or(read, |(_, fault)| Err(section.place.error(fault)));
        self.policy.queues.insert(name.into(), read.map(|()| queue).map_err(|error| error.to_string()));
    }

    /// Says whether the setting is honoured.
    fn queue_setting(&mut self, name: &str, queue: &mut Queue, key: &str, value: &str) -> Result<bool, String> {
        let wrong = |expected: &str| format!("{key} is `{value}`, but must be {expected}");
        let limit = || -> Result<_, String> {
            let limit = Limit::new(format!("{key} of queue {name}"), Measure::Slots, Bound::Fixed(number(key, value)?));
            Ok(Limit { queues: Consumers::Together(NameList::of(name)), ..limit })
        };
        let each = || Consumers::Each(NameList::of("all"));
        match key {
            "QUEUE_NAME" | "DESCRIPTION" => {}
            _ if value.is_empty() => {}
            "PRIORITY" => queue.priority = value.parse().map_err(|_| wrong("a whole number"))?,
            "HOSTS" => queue.hosts = Some(name_list(value)?),
            "USERS" => queue.users = Some(self.user_list(value, &format!("USERS of queue {name}"))?),
            "JOB_ORDER" => {
                queue.job_order = Some(named(&JobOrder::NAMED, value).ok_or_else(|| wrong(super::JOB_ORDERS))?)
            }
            "RES_REQ" => queue.requirement = Some(value.into()),
            "QJOB_LIMIT" => self.policy.limits.push(limit()?),
            "UJOB_LIMIT" => self.policy.limits.push(Limit { users: each(), ..limit()? }),
            "HJOB_LIMIT" => self.policy.limits.push(Limit { hosts: each(), ..limit()? }),
            "PJOB_LIMIT" => self.policy.limits.push(per_cpu(limit()?, number(key, value)?)),
            "RUNLIMIT" => {
                let limits = value.split_whitespace().map(run_limit).collect::<Option<Vec<_>>>().unwrap_or_default();
                let (default, longest) = match &limits[..] {
                    [default @ longest] | [default, longest] if default.seconds <= longest.seconds => {
                        (default, longest)
                    }
                    _ => return Err(wrong("[default] longest, each as [hours:]minutes[/host]")),
                };
                if default.host.is_some() && longest.host.is_some() && default.host != longest.host {
                    return Err(wrong("two limits for the same host or model"));
                }
                queue.default_run_limit = Some(default.seconds);
                queue.longest_run_limit = Some(longest.seconds);
                queue.run_limit_host = longest.host.clone().or(default.host.clone());
            }
            "MEMLIMIT" => {
                let limits = value.split_whitespace().map(|size| self.units.memory_limit(size));
                match limits.collect::<Option<Vec<_>>>().unwrap_or_default()[..] {
                    [default @ highest] | [default, highest] if default <= highest => {
                        queue.default_memory_limit = Some(default);
                        queue.highest_memory_limit = Some(highest);
                    }
                    _ => return Err(wrong("[default] most, each a size")),
                }
            }
            // LSF only shows these, for a site's monitoring to act on.
            "PEND_TIME_LIMIT" | "ELIGIBLE_PEND_TIME_LIMIT" => {
                run_time(value).ok_or_else(|| wrong("[hours:]minutes"))?;
            }
            "TASKLIMIT" | "PROCLIMIT" => {
                let slots =
                    match value.split_whitespace().map(str::parse).collect::<Result<Vec<u32>, _>>().unwrap_or_default()
                        [..]
                    {
                        [most] => [1, 1, most],
                        [fewest, most] => [fewest, fewest, most],
                        [fewest, default, most] => [fewest, default, most],
                        _ => [0; 3],
                    };
                queue.slots = Some(
                    Some(slots)
                        .filter(|slots| slots[0] > 0 && slots.is_sorted())
                        .ok_or_else(|| wrong("[fewest [default]] most"))?,
                );
            }
            "EXCLUSIVE" => {
                let unit = value
                    .get(..2)
                    .filter(|start| start.eq_ignore_ascii_case("CU"))
                    .map(|_| value[2..].trim_matches(['[', ']', ' ']));
                queue.allows_exclusive = unit.is_some() || yes_or_no(value).ok_or_else(|| wrong("Y, N or CU[type]"))?;
                queue.exclusive_units.extend(unit.map(Into::into));
            }
            "RESRSV_LIMIT" => {
                for range in value.split(['[', ']']).filter(|range| !range.trim().is_empty()) {
                    let (resource, bounds) =
                        range.split_once('=').ok_or_else(|| wrong("a list of [name=[least,]most]"))?;
                    let (resource, (least, most)) =
                        (self.resource(resource.trim())?, bounds.split_once(',').unwrap_or(("0", bounds)));
                    queue.reservation_ranges.push((
                        resource.clone(),
                        self.amount(&resource, least)?,
                        self.amount(&resource, most)?,
                    ));
                }
            }
            _ if HARMLESS.contains(&key) => return Ok(false),
            _ if self.gate(&mut queue.gate, key, value)? => {}
            _ => {
                let known = HARMLESS.into_iter().chain([
                    "PRIORITY",
                    "HOSTS",
                    "USERS",
                    "RES_REQ",
                    "QJOB_LIMIT",
                    "UJOB_LIMIT",
                    "RUNLIMIT",
                ]);
                // It may be an access list or a limit, or a slip for one.
                if ["LIMIT", "USER", "HOST", "SLOT", "WINDOW"].iter().any(|word| key.contains(word))
                    || model::nearest(key, known).is_some()
                {
                    return Err(format!(
                        "{key} is not supported, and to ignore it could admit more users or more work"
                    ));
                }
                return Ok(false);
            }
        }
        Ok(true)
    }
}
