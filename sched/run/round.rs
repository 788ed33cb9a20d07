//! One round: messages, a look at the tables, a cycle, a commit, and then the answers.

use std::{
    num::NonZero,
    rc::Rc,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use ahash::AHashMap;
use anyhow::Result;
use board::Totals;
use cli::Cluster;
use jobs::protocol::{Live, Request};
use model::JobId;
use planner::Rules;
use rpc::frames::{answer, frame, refusal};
use store::Store;
use table::Reader;
use tokio::sync::oneshot;
use workers::Workers;

use super::{
    agents::Agents,
    callers::{AccessConfig, Caller},
    configuration::Configuration,
    epoch::MasterEpoch,
    failures::Failures,
    job_table::JobTable,
    publish::Publisher,
    reconcile::Startup,
    server::{Call, Message, Replier, Server},
};

/// How often the tables are looked at while jobs wait. Load has no other way to wake the scheduler.
const BUSY_LOOK_GAP: Duration = Duration::from_millis(100);
const IDLE_LOOK_GAP: Duration = Duration::from_secs(1);
/// How often hosts' silence and bars, and the store's free pages, are seen to.
const HOUSEKEEPING_GAP: Duration = Duration::from_millis(900);
/// With no change in load, windows and delays still need a whole cycle now and then.
const LONGEST_REST: Duration = Duration::from_secs(5);

pub struct Scheduler {
    pub cluster: Cluster,
    pub store: Rc<Store>,
    pub server: Arc<Server>,
    pub table: JobTable,
    pub agents: Agents,
    pub failures: Failures,
    pub epoch: MasterEpoch,
    pub startup: Startup,
    pub totals: Totals,
    publisher: Publisher,
    reader: Reader,
    workers: Workers,
    last_look: Instant,
    last_observation: Instant,
    last_housekeeping: Instant,
    /// Why the tables cannot be read. No job starts meanwhile.
    table_error: Option<String>,
    /// The submissions that came before the startup was over.
    deferred: Vec<Call>,
    /// What goes out once the round is on disk.
    replies: Vec<(Replier, Vec<u8>)>,
    live_queries: Vec<(Vec<JobId>, oneshot::Sender<Vec<Live>>)>,
    /// By submission, the `bsub -K` commands that wait for it.
    waiters: AHashMap<u32, Vec<Replier>>,
}

pub fn halt_reason(error: &anyhow::Error) -> String {
    format!("the scheduler has halted until it can go on safely: {error}")
}

impl Scheduler {
    /// `reader` has the tables for which `configuration` was read.
    pub fn load(configuration: Configuration, reader: Reader, store: &Rc<Store>, server: &Arc<Server>) -> Result<Self> {
        let Configuration { cluster, rules, .. } = configuration;
        let table = JobTable::load(store.clone(), rules, reader.snapshot())?;
        let scheduler = Scheduler {
            agents: Agents::new(store.records.closed_hosts()?),
            failures: Failures::default(),
            epoch: MasterEpoch::begin(store)?,
            startup: Startup::new(&table),
            totals: Totals::default(),
            publisher: Publisher::new(&cluster.names)?,
            workers: Workers::new(std::thread::available_parallelism().map_or(1, NonZero::get))?,
            store: store.clone(),
            server: server.clone(),
            last_look: Instant::now(),
            last_observation: Instant::now(),
            last_housekeeping: Instant::now(),
            table_error: None,
            deferred: Vec::new(),
            replies: Vec::new(),
            live_queries: Vec::new(),
            waiters: AHashMap::new(),
            cluster,
            table,
            reader,
        };
        scheduler.publish_access_config();
        Ok(scheduler)
    }

    fn publish_access_config(&self) {
        let administrators = self.table.planner.snapshot().schema().about.administrators.clone();
        let clean_period = self.table.rules.policy().clean_period;
        *self.server.access.write() = AccessConfig { administrators, clean_period };
    }

    fn reload(&mut self, rules: Arc<Rules>) {
        self.table.reload(rules, self.reader.snapshot());
        self.agents.has_changed = true;
        self.publish_access_config();
    }

    fn busy_look_gap(&self) -> Duration {
        BUSY_LOOK_GAP.max(10 * self.publisher.whole_cycle_time())
    }

    /// When the next round is due if no message comes.
    pub fn next_due(&self) -> Instant {
        if self.table.has_dirty_dependents() {
            return Instant::now();
        }
        let is_busy = self.table.has_pending() || !self.deferred.is_empty();
        let look = self.last_look + if is_busy { self.busy_look_gap() } else { IDLE_LOOK_GAP };
        self.publisher.next_due().map_or(look, |publication| publication.min(look))
    }

    pub fn round(&mut self, messages: impl Iterator<Item = Message>) -> Result<()> {
        if self.last_look.elapsed() >= self.busy_look_gap() {
            self.look_at_tables()?;
        }
        if self.last_housekeeping.elapsed() >= HOUSEKEEPING_GAP {
            self.keep_house()?;
        }
        for message in messages {
            self.on_message(message)?;
        }
        let is_ready = self.startup.is_over();
        if is_ready {
            for call in std::mem::take(&mut self.deferred) {
                self.on_call(call)?;
            }
        }
        self.table.settle_dependencies()?;
        self.update_access();
        if is_ready && self.table_error.is_none() && self.table.planner.has_news(cli::now().seconds) {
            self.cycle()?;
        }
        self.store.commit()?;
        self.send_all();
        Ok(())
    }

    fn on_message(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Call(call) => self.on_call(*call)?,
            Message::LiveQuery(jobs, sender) => self.live_queries.push((jobs, sender)),
            Message::AgentConnected(link, hello, mailbox) => self.reconcile(link, hello, mailbox)?,
            Message::Report(host, report) => self.on_report(&host, report)?,
            Message::AgentDisconnected(link) => self.agents.on_disconnect(&link),
        }
        Ok(())
    }

    /// Lets out what the round has decided, now that it is on disk.
    fn send_all(&mut self) {
        let changes = self.table.take_changes();
        if changes.is_any || !self.replies.is_empty() {
            self.publisher.fall_behind();
        }
        self.totals.submitted += changes.submitted;
        self.totals.completed += changes.completed;
        self.totals.queries = self.server.queries.load(Ordering::Relaxed);
        self.agents.send_commands();
        for (replier, reply) in self.replies.drain(..) {
            replier.send(reply).ok();
        }
        for waiter in changes.finished.iter().filter_map(|number| self.waiters.remove(number)).flatten() {
            waiter.send(answer(())).ok();
        }
        for (jobs, sender) in self.live_queries.drain(..) {
            sender.send(jobs.into_iter().map(|id| self.table.live_details(id)).collect()).ok();
        }
        self.publisher.publish(&self.table, &self.failures, self.totals);
    }

    /// Tells the round's callers that it has come to nothing, and gives the reason.
    pub fn give_up(&mut self, error: &anyhow::Error) -> String {
        let reason = halt_reason(error);
        for (replier, _) in self.replies.drain(..) {
            replier.send(refusal(&reason)).ok();
        }
        reason
    }

    fn on_call(&mut self, call: Call) -> Result<()> {
        match call.request {
            Request::Submit(_) if !self.startup.is_over() => self.deferred.push(call),
            Request::Wait { number } if self.table.owner_of(number).is_some() => {
                let waiters = self.waiters.entry(number).or_default();
                waiters.retain(|waiter| !waiter.is_closed());
                waiters.push(call.replier);
            }
            Request::Board => self.publisher.board.callers.push(call.replier),
            Request::Cycle => self.publisher.cycle.callers.push(call.replier),
            request => match self.answer(&call.caller, request) {
                Ok(reply) => self.replies.push((call.replier, reply)),
                Err(error) => {
                    call.replier.send(refusal(&halt_reason(&error))).ok();
                    return Err(error);
                }
            },
        }
        Ok(())
    }

    /// An error is the store's. A refusal is a reply like any other.
    fn answer(&mut self, caller: &Caller, request: Request) -> Result<Vec<u8>> {
        const ONLY_ADMINISTRATORS: &str =
            "User permission denied: this is for administrators, on the master unless LOADSTONE_REMOTE_ADMIN=Y";
        Ok(match (request, &caller.restriction) {
            (Request::Wait { .. }, _) => answer(()),
            (Request::Ledger, _) => answer(cli::SchedulerState {
                policy: self.table.rules.policy().clone(),
                ledger: self.table.planner.ledger(),
            }),
            (_, Some(restriction)) => refusal(&format!("User permission denied: {restriction}")),
            (Request::Submit(batch), _) => answer(self.submit(caller, batch)?),
            (Request::Control(control), _) => answer(self.control(caller, &control)?),
            (Request::Payload { number }, _) => frame(&self.payload(caller, number)?),
            _ if !caller.is_administrator => refusal(ONLY_ADMINISTRATORS),
            (Request::OpenHosts { hosts }, _) => frame(&self.change_hosts(&hosts, Scheduler::open_host)?),
            (Request::CloseHosts { hosts }, _) => frame(&self.change_hosts(&hosts, Scheduler::close_host)?),
            (Request::Reconfigure, _) => frame(&self.reconfigure()),
            _ => refusal("only an agent may ask that"),
        })
    }

    fn reconfigure(&mut self) -> Result<Vec<String>, String> {
        let read = Configuration::read(&self.cluster, &mut self.reader);
        let Configuration { cluster, rules, mut warnings } =
            read.map_err(|error| format!("the old configuration stays: {error:#}"))?;
        self.cluster = cluster;
        self.reload(rules);
        warnings.extend_from_slice(self.table.planner.host_faults());
        Ok(warnings)
    }

    fn look_at_tables(&mut self) -> Result<()> {
        self.last_look = Instant::now();
        if let Err(error) = self.reader.refresh() {
            if self.table_error.replace(error.to_string()).is_none() {
                tracing::error!("no job starts for now: {error}");
            }
            return Ok(());
        }
        self.table_error = None;
        let old = self.table.planner.snapshot();
        let new = self.reader.snapshot();
        let has_new_roster = !Arc::ptr_eq(&old.roster, &new.roster);
        let is_same =
            |(old, new): (&Vec<f64>, &Vec<f64>)| old.iter().zip(new).all(|(old, new)| old.to_bits() == new.to_bits());
        if has_new_roster && old.roster.schema != new.roster.schema {
            let configuration =
                Configuration::read_or_keep(&self.cluster, self.table.rules.policy(), &mut self.reader)?;
            self.cluster = configuration.cluster;
            self.reload(configuration.rules);
        } else if self.table.has_much_garbage() || (has_new_roster && self.table.has_refused_jobs()) {
            self.reload(self.table.rules.clone());
        } else if has_new_roster
            || self.table.has_new_usage
            || self.last_observation.elapsed() > LONGEST_REST
            || !old.load.iter().zip(&new.load).all(is_same)
        {
            self.table.observe(new);
            self.last_observation = self.last_look;
            self.agents.has_changed |= has_new_roster;
        }
        Ok(())
    }

    fn keep_house(&mut self) -> Result<()> {
        self.last_housekeeping = Instant::now();
        self.failures.review(self.last_housekeeping);
        if self.table_error.is_none() {
            self.agents.mark_lost_hosts(&mut self.table)?;
        }
        Ok(self.store.shrink()?)
    }

    /// Tells the planner which hosts take whose jobs, if that has changed.
    fn update_access(&mut self) {
        if !self.agents.has_changed && !self.failures.has_changed {
            return;
        }
        self.agents.has_changed = false;
        self.failures.has_changed = false;
        let bars = self.failures.bars(Instant::now());
        self.table.planner.set_access(|host| {
            let mut access = self.agents.access(host);
            access.barred_users = bars.get(host).into_iter().flatten().map(|bar| bar.user.clone()).collect();
            access
        });
    }

    fn cycle(&mut self) -> Result<()> {
        let start = Instant::now();
        let planner = &self.table.planner;
        let is_large = crate::trial::worthwhile_threads(planner.snapshot().host_count(), planner.buckets().len()) > 1;
        let placed = self.table.cycle(if is_large { &self.workers } else { &Workers::ALONE });
        self.totals.last_cycle_seconds = start.elapsed().as_secs_f64();
        self.totals.cycle_seconds += self.totals.last_cycle_seconds;
        self.totals.cycles += 1;
        self.totals.dispatched += placed.len() as u64;
        self.publisher.note_cycle(self.table.planner.timings, placed.len());
        for id in placed {
            self.dispatch(id)?;
        }
        Ok(())
    }
}
