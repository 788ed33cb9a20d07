//! One round: messages, a look at the tables, a cycle, a commit, and then the answers.

use std::{
    num::NonZero,
    rc::Rc,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use ahash::AHashMap;
use anyhow::{Result, ensure};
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
    book::Book,
    door::{Caller, Door, Message, Replier, Terms},
    publish::Publisher,
    slots,
};

/// How often the tables are looked at while jobs wait, and while none does. Load has no other way to wake us.
const LOOKS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];
/// With no change in load, windows and delays still need a whole cycle now and then.
const LONGEST_REST: Duration = Duration::from_secs(5);

pub struct Scheduler {
    pub cluster: Cluster,
    pub store: Rc<Store>,
    pub door: Arc<Door>,
    pub book: Book,
    pub agents: Agents,
    pub publisher: Publisher,
    pub totals: Totals,
    reader: Reader,
    workers: Workers,
    looked: Instant,
    observed: Instant,
    /// Why the tables cannot be read. No job starts meanwhile.
    blindness: Option<String>,
    /// What goes out once the round is on disk.
    replies: Vec<(Replier, Vec<u8>)>,
    annotations: Vec<(Vec<JobId>, oneshot::Sender<Vec<Live>>)>,
    waiters: AHashMap<u32, Vec<Replier>>,
}

pub fn halt_reason(error: &anyhow::Error) -> String {
    format!("the scheduler has halted until it can go on safely: {error}")
}

/// Reads the lsb.* files, brings the tables up to date with them, and gives the warnings too.
fn read_rules(cluster: &Cluster, reader: &mut Reader) -> Result<(Arc<Rules>, Vec<String>)> {
    let (rules, ignored) = cluster.rules(Some(reader.refresh()?))?;
    let mut warnings = cli::warnings_about(&rules, &ignored);
    let unpublished = slots::publish(cluster, &rules, reader.snapshot()).err();
    warnings.extend(unpublished.map(|fault| format!("the tables keep the old MXJ: {fault}")));
    let schema = reader.snapshot().roster.schema.clone();
    ensure!(reader.refresh()?.roster.schema == schema, "the cluster's resources changed meanwhile");
    warnings.iter().for_each(|warning| tracing::warn!("{}", cli::printable(warning)));
    Ok((Arc::new(rules), warnings))
}

impl Scheduler {
    pub fn load(cluster: &Cluster, store: &Rc<Store>, door: &Arc<Door>) -> Result<Self> {
        let (cluster, mut reader) = (cluster.read_again()?, Reader::open(&cluster.names)?);
        let book = Book::load(store.clone(), read_rules(&cluster, &mut reader)?.0, reader.snapshot())?;
        let (replies, annotations, waiters, totals) = Default::default();
        let scheduler = Scheduler {
            agents: Agents::new(store.records.closed_hosts()?),
            publisher: Publisher::new(&cluster.names)?,
            workers: Workers::new(std::thread::available_parallelism().map_or(1, NonZero::get))?,
            store: store.clone(),
            door: door.clone(),
            looked: Instant::now(),
            observed: Instant::now(),
            blindness: None,
            cluster,
            book,
            reader,
            replies,
            annotations,
            waiters,
            totals,
        };
        scheduler.announce_terms();
        Ok(scheduler)
    }

    fn announce_terms(&self) {
        let administrators = self.book.planner.snapshot().schema().about.administrators.clone();
        let terms = Terms { administrators, clean_period: self.book.rules.policy().clean_period };
        *self.door.terms.write() = terms;
    }

    fn reload(&mut self, rules: Arc<Rules>) {
        self.book.reload(rules, self.reader.snapshot());
        self.agents.has_changed = true;
        self.announce_terms();
    }

    fn look_gap(&self) -> Duration {
        LOOKS[0].max(10 * self.publisher.whole_cycle_time())
    }

    pub fn next_due(&self) -> Instant {
        let look = self.looked + if self.book.has_pending() { self.look_gap() } else { LOOKS[1] };
        self.publisher.next_due().into_iter().chain(self.book.is_stirred().then(Instant::now)).fold(look, Instant::min)
    }

    pub fn round(&mut self, messages: impl Iterator<Item = Message>) -> Result<()> {
        if self.looked.elapsed() >= self.look_gap() {
            self.look()?;
        }
        for message in messages {
            match message {
                Message::Call(caller, request, replier) => self.call(&caller, *request, replier)?,
                Message::Annotate(jobs, sender) => self.annotations.push((jobs, sender)),
                Message::Attended(link, greeting, mailbox) => {
                    self.agents.greet(link, greeting, mailbox, &mut self.book)?
                }
                Message::Notice(link, notice) => self.agents.hear(&link, notice, &mut self.book)?,
                Message::Left(link) => self.agents.part(&link),
            }
        }
        self.book.settle_dependencies()?;
        self.agents.update_access(&mut self.book.planner);
        if self.blindness.is_none() && self.book.planner.has_news(cli::now_millis() as u64 / 1000) {
            self.cycle()?;
        }
        self.store.commit()?;

        let news = self.book.take_news();
        (news.is_any || !self.replies.is_empty()).then(|| self.publisher.fall_behind());
        self.totals.completed += news.completed;
        self.agents.send_orders();
        self.replies.drain(..).for_each(|(replier, reply)| _ = replier.send(reply));
        let waiters = news.finished.iter().filter_map(|number| self.waiters.remove(number)).flatten();
        waiters.for_each(|waiter| _ = waiter.send(answer(())));
        self.annotations.drain(..).for_each(|(jobs, sender)| _ = sender.send(self.book.annotate(&jobs)));
        self.publisher
            .publish(&self.book, Totals { queries: self.door.queries.load(Ordering::Relaxed), ..self.totals });
        Ok(())
    }

    /// Tells the round's callers that it has come to nothing, and gives the reason.
    pub fn give_up(&mut self, error: &anyhow::Error) -> String {
        let reason = halt_reason(error);
        self.replies.drain(..).for_each(|(replier, _)| _ = replier.send(refusal(&reason)));
        reason
    }

    fn call(&mut self, caller: &Caller, request: Request, replier: Replier) -> Result<()> {
        match request {
            Request::Wait(number) if self.book.owner_of(number).is_some() => {
                let waiters = self.waiters.entry(number).or_default();
                waiters.retain(|waiter| !waiter.is_closed());
                waiters.push(replier);
            }
            Request::Board => self.publisher.board.callers.push(replier),
            Request::Cycle => self.publisher.cycle.callers.push(replier),
            request => {
                let reply = self.answer(caller, request);
                self.replies.push((replier, Vec::new()));
                let place = self.replies.len() - 1;
                self.replies[place].1 = reply?;
            }
        }
        Ok(())
    }

    /// An error is the store's. A refusal is a reply like any other.
    fn answer(&mut self, caller: &Caller, request: Request) -> Result<Vec<u8>> {
        const ONLY_ADMINISTRATORS: &str =
            "User permission denied: this is for administrators, on the master unless LOADSTONE_REMOTE_ADMIN=Y";
        Ok(match (request, &caller.restriction) {
            (Request::Wait(_), _) => answer(()),
            (Request::Ledger, _) => answer((self.book.rules.policy(), self.book.planner.ledger())),
            (_, Some(restriction)) => refusal(&format!("User permission denied: {restriction}")),
            (Request::Submit(batch), _) => answer(self.submit(caller, batch)?),
            (Request::Control(filter, action), _) => answer(self.control(caller, &filter, action)?),
            (Request::Payload(number), _) => frame(&self.payload(caller, number)?),
            _ if !caller.is_administrator => refusal(ONLY_ADMINISTRATORS),
            (Request::Gate(hosts, is_open), _) => frame(&self.gate(&hosts, is_open)?),
            (Request::Reconfigure, _) => frame(&self.reconfigure()),
            _ => refusal("only an agent may ask that"),
        })
    }

    fn reconfigure(&mut self) -> Result<Vec<String>, String> {
        let read = self.cluster.read_again().and_then(|cluster| Ok((read_rules(&cluster, &mut self.reader)?, cluster)));
        let ((rules, mut warnings), cluster) =
            read.map_err(|error| format!("the old configuration stays: {error:#}"))?;
        self.cluster = cluster;
        self.reload(rules);
        warnings.extend_from_slice(self.book.planner.host_faults());
        Ok(warnings)
    }

    fn look(&mut self) -> Result<()> {
        self.looked = Instant::now();
        let blindness = self.reader.refresh().err().map(|error| error.to_string());
        blindness
            .iter()
            .filter(|_| self.blindness.is_none())
            .for_each(|error| tracing::error!("no job starts for now: {error}"));
        self.blindness = blindness;
        let (old, new) = (self.book.planner.snapshot(), self.reader.snapshot());
        if self.blindness.is_some() {
            return Ok(());
        }
        let has_new_roster = !Arc::ptr_eq(&old.roster, &new.roster);
        let is_same =
            |(old, new): (&Vec<f64>, &Vec<f64>)| old.iter().zip(new).all(|(old, new)| old.to_bits() == new.to_bits());
        if has_new_roster && old.roster.schema != new.roster.schema {
            self.cluster = self.cluster.read_again()?;
            let (rules, _) = read_rules(&self.cluster, &mut self.reader)?;
            self.reload(rules);
        } else if self.book.is_worth_reloading(has_new_roster) {
            self.reload(self.book.rules.clone());
        } else if has_new_roster
            || self.book.has_new_usage
            || self.observed.elapsed() > LONGEST_REST
            || !old.load.iter().zip(&new.load).all(is_same)
        {
            self.book.observe(new);
            self.observed = self.looked;
            self.agents.has_changed |= has_new_roster;
        }
        self.agents.notice_silence(&mut self.book)
    }

    fn cycle(&mut self) -> Result<()> {
        let (start, planner) = (Instant::now(), &self.book.planner);
        let is_large = crate::trial::worthwhile_threads(planner.snapshot().host_count(), planner.buckets().len()) > 1;
        let started = self.book.cycle(if is_large { &self.workers } else { &Workers::ALONE });
        let (seconds, totals) = (start.elapsed().as_secs_f64(), &mut self.totals);
        (totals.cycles, totals.cycle_seconds) = (totals.cycles + 1, totals.cycle_seconds + seconds);
        totals.last_cycle_seconds = seconds;
        totals.dispatched += started.len() as u64;
        self.publisher.note_cycle(self.book.planner.timings, started.len());
        started.into_iter().try_for_each(|job| self.agents.dispatch(job, &mut self.book))
    }
}
