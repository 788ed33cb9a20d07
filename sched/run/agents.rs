//! The hosts' agents: what they are told, and what is made of what they say.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ahash::{AHashMap, AHashSet};
use anyhow::Result;
use itertools::Itertools;
use jobs::{
    Cause, Ending, Event, Millis, State,
    protocol::{Greeting, Notice, Order, Run},
};
use model::{HostName, JobId, Text, builtin::STATUS};
use planner::{Access, Planner};
use rpc::frames::Mailbox;

use super::{book::Book, door::Link};

/// For how long a job stays `RUN` after its agent or the scheduler has gone away, since either may be restarting.
const GRACE: Duration = Duration::from_secs(15);

struct Agent {
    link: u64,
    mailbox: Mailbox,
    epoch: u64,
    users: Option<Arc<[Text]>>,
}

pub struct Agents {
    /// Whether the planner has yet to learn which hosts take work.
    pub has_changed: bool,
    pub closed: AHashSet<HostName>,
    linked: AHashMap<HostName, Agent>,
    left: AHashMap<HostName, Instant>,
    started: (Instant, Millis),
    checked: Instant,
    /// They go out once the round is on disk.
    orders: Vec<(HostName, Order)>,
}

impl Agents {
    pub fn new(closed: Vec<Text>) -> Self {
        let (closed, (linked, left, orders)) =
            (closed.iter().filter_map(|name| name.parse().ok()).collect(), Default::default());
        Agents {
            has_changed: true,
            closed,
            linked,
            left,
            started: (Instant::now(), cli::now_millis()),
            checked: Instant::now(),
            orders,
        }
    }

    pub fn order(&mut self, host: HostName, order: Order) {
        self.orders.push((host, order));
    }

    /// An order that finds no agent is not kept: [`Agents::greet`] works out what the next one must be told.
    pub fn send_orders(&mut self) {
        self.orders
            .drain(..)
            .for_each(|(host, order)| self.linked.get(&host).into_iter().for_each(|agent| agent.mailbox.post(&order)));
    }

    pub fn is_linked(&self, host: &HostName) -> bool {
        self.linked.contains_key(host)
    }

    pub fn update_access(&mut self, planner: &mut Planner) {
        if std::mem::take(&mut self.has_changed) {
            planner.set_access(|host| {
                let agent = self.linked.get(host);
                Access {
                    is_closed: self.closed.contains(host),
                    is_unreachable: agent.is_none(),
                    users: agent.and_then(|agent| agent.users.clone()),
                }
            });
        }
    }

    /// Records the start of a job that the planner has placed.
    pub fn dispatch(&mut self, job: JobId, book: &mut Book) -> Result<()> {
        let mut dispatch = book.dispatch_of(job);
        let (host, now): (HostName, _) = (dispatch.first_host().parse()?, cli::now_millis());
        dispatch.epoch = self.linked[&host].epoch;
        book.record(job, now, Event::Dispatched(dispatch))?.map_err(anyhow::Error::msg)?;
        self.orders.push((host, book.start_order(job)?));
        Ok(())
    }

    /// Brings an agent and the book to agree.
    pub fn greet(
        &mut self,
        Link { host, number, users }: Link,
        greeting: Greeting,
        mailbox: Mailbox,
        book: &mut Book,
    ) -> Result<()> {
        let is_enrolled = |user: &Text| users.as_ref().is_none_or(|users| users.contains(user));
        let users = greeting.only_user.map(|user| [user].into_iter().filter(is_enrolled).collect()).or(users);
        self.linked.insert(host.clone(), Agent { link: number, mailbox, epoch: greeting.epoch, users });
        self.left.remove(&host);
        self.has_changed = true;
        let mut theirs: AHashSet<_> = greeting.runs.into_iter().collect();
        for id in book.jobs_on(&host) {
            let job = book.job(id).expect("it is on a host").clone();
            let (run, dispatch) =
                job.dispatch().map(|(at, dispatch)| (Run(id, at), dispatch)).expect("it is on a host");
            if !theirs.remove(&run) {
                let cause = if dispatch.epoch != greeting.epoch {
                    Some(Cause::Lost)
                } else {
                    job.kill().map(|_| Cause::Killed)
                };
                if let Some(cause) = cause {
                    book.record(id, cli::now_millis(), Event::Ended(Ending::because(cause)))?.ok();
                    continue;
                }
                self.order(host.clone(), book.start_order(id)?);
            }
            let suspension = job.stopped_by().map(|_| Order::Suspend(run, job.state() == State::Suspended));
            let wish = job.kill().map(|kill| Order::Terminate(run, kill.is_immediate)).or(suspension);
            self.orders.extend(wish.map(|order| (host.clone(), order)));
        }
        // These were removed, or given up for lost. A job of some other store is left alone.
        for run in theirs {
            self.orders.extend(book.has_finished(run)?.then(|| (host.clone(), Order::Terminate(run, true))));
        }
        Ok(())
    }

    pub fn hear(&mut self, link: &Link, notice: Notice, book: &mut Book) -> Result<()> {
        let (Notice::Usage(run @ Run(id, _), _) | Notice::Ended(run @ Run(id, _), _)) = notice;
        let is_its_own = book.run_of(id) == Some((run, link.host.clone()));
        match notice {
            Notice::Usage(_, usage) => _ = is_its_own.then(|| book.note_usage(id, usage)),
            Notice::Ended(Run(_, started), ending) => {
                if is_its_own {
                    let now = cli::now_millis();
                    let at = ending.elapsed.map_or(now, |elapsed| now.min(started + Millis::from(elapsed)));
                    book.record(id, at, Event::Ended(ending))?.ok();
                }
                self.order(link.host.clone(), Order::Forget(run));
            }
        }
        Ok(())
    }

    pub fn part(&mut self, link: &Link) {
        if self.linked.get(&link.host).is_some_and(|agent| agent.link == link.number) {
            self.linked.remove(&link.host);
            self.left.insert(link.host.clone(), Instant::now());
            self.has_changed = true;
        }
    }

    /// Makes the jobs of hosts that cannot be heard `UNKWN`, and those of the others `RUN` again.
    pub fn notice_silence(&mut self, book: &mut Book) -> Result<()> {
        if self.checked.elapsed() < Duration::from_millis(900) {
            return Ok(());
        }
        self.checked = Instant::now();
        self.left.retain(|_, since| since.elapsed() < GRACE);
        let (snapshot, is_starting, mut changes) =
            (book.planner.snapshot(), self.started.0.elapsed() < GRACE, Vec::new());
        for (host, jobs) in book.busy_hosts() {
            let reports = snapshot
                .roster
                .find(host.as_str())
                .is_some_and(|host| snapshot.value(host, STATUS).text() != Some("unavail"));
            let (is_heard, is_excused) = (reports && self.is_linked(host), reports && self.left.contains_key(host));
            let change = |id: &JobId| {
                let job = book.job(*id)?;
                let is_excused = is_excused || (is_starting && job.dispatch()?.0 < self.started.1);
                (is_heard == job.is_silent() && (is_heard || !is_excused)).then_some((*id, is_heard))
            };
            changes.extend(jobs.iter().filter_map(change).collect_vec());
        }
        let now = cli::now_millis();
        changes.into_iter().try_for_each(|(id, is_heard)| {
            book.record(id, now, if is_heard { Event::Heard } else { Event::Silent }).map(drop)
        })
    }
}
