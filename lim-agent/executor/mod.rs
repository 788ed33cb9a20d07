//! The agent's part in running jobs: it passes the scheduler's orders to supervisors, and their notices back.
//!
//! It keeps nothing that matters. Each job's state is in its supervisor, which outlives the agent and holds an exit
//! status until the scheduler has stored it. So the agent can be killed at any moment, and the next asks them.

mod spool;
mod strays;
mod supervisors;

use std::{path::PathBuf, sync::Arc, time::Duration};

use ahash::AHashMap;
use anyhow::Result;
use indexmap::IndexMap;
use jobs::{
    Cause, Ending, Usage,
    protocol::{Greeting, Notice, Order, Request, Run},
};
use model::HostName;
use rpc::{
    Link,
    frames::{self, Mailbox},
};
use shm::{FileId, Namespace};
use tokio::{io::BufReader, net::UnixStream, sync::mpsc};

use self::{spool::Spool, supervisors::Supervisor};

/// For how long a supervisor with no job is kept for the next.
const IDLE_TIME: Duration = Duration::from_secs(120);

/// The way to the scheduler.
pub enum Route {
    /// It is on this host.
    Local,
    /// Through the master's agent.
    Linked(Arc<Link>),
}

enum Event {
    Linked(Mailbox),
    Unlinked,
    Order(Order),
    Notice(Notice),
    Gone(FileId),
    Sampled,
}

type Events = mpsc::UnboundedSender<Event>;

/// The handle on the thread that does all this.
pub struct Executor(Events);

impl Executor {
    pub fn start(names: Namespace, envdir: PathBuf, host: HostName, route: Route) -> Result<Self> {
        let (runtime, (events, inbox)) =
            (tokio::runtime::Builder::new_current_thread().enable_all().build()?, mpsc::unbounded_channel());
        let handle = Executor(events.clone());
        std::thread::spawn(move || {
            runtime.block_on(async {
                let mut last_error = String::new();
                let jobs = loop {
                    match Jobs::adopt(&names, &envdir, &host, &events).await.map_err(|error| format!("{error:#}")) {
                        Ok(jobs) => break jobs,
                        Err(error) if error == last_error => tokio::time::sleep(Duration::from_millis(200)).await,
                        Err(error) => {
                            tracing::warn!("this host runs no jobs for now: {error}");
                            last_error = error;
                        }
                    }
                };
                tokio::spawn(keep_linked(names, route, events));
                jobs.serve(inbox).await;
            });
        });
        Ok(handle)
    }

    /// Says that the load has been published. Use is sent only then, so that it is never newer than the free memory.
    pub fn sampled(&self) {
        self.0.send(Event::Sampled).ok();
    }
}

async fn keep_linked(names: Namespace, route: Route, events: Events) {
    const PAUSES: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(1)];
    let mut last_link = std::time::Instant::now();
    loop {
        let stream = match &route {
            Route::Local => names.connect(cli::SCHEDULER_SOCKET).and_then(|stream| rpc::asynchronous(stream).ok()),
            Route::Linked(link) => UnixStream::pair().ok().map(|(near, far)| {
                let link = link.clone();
                tokio::spawn(async move { link.tunnel(None, far).await });
                near
            }),
        };
        if let Some((orders, notices)) = stream.map(UnixStream::into_split) {
            events.send(Event::Linked(Mailbox::new(notices))).ok();
            let mut orders = BufReader::new(orders);
            while let Ok(order) = frames::next(&mut orders).await {
                events.send(Event::Order(order)).ok();
                last_link = std::time::Instant::now();
            }
            events.send(Event::Unlinked).ok();
        }
        tokio::time::sleep((last_link.elapsed() / 4).clamp(PAUSES[0], PAUSES[1])).await;
    }
}

struct Held {
    supervisor: Option<FileId>,
    usage: Option<Usage>,
    ending: Option<Ending>,
}

struct Jobs {
    host: HostName,
    spool: Spool,
    events: Events,
    scheduler: Option<Mailbox>,
    supervisors: AHashMap<FileId, Supervisor>,
    /// The latest last, each with the time since which it has had no job.
    idle: Vec<(FileId, std::time::Instant)>,
    runs: IndexMap<Run, Held>,
}

impl Jobs {
    async fn adopt(names: &Namespace, envdir: &std::path::Path, host: &HostName, events: &Events) -> Result<Self> {
        let (mut spool, mut supervisors, mut runs, mut dead) =
            (Spool::open(names, envdir, host)?, AHashMap::new(), IndexMap::new(), Vec::new());
        for entry in spool.sockets()? {
            match Supervisor::adopt(&entry, events).await {
                Ok((supervisor, run)) => {
                    supervisors.insert(entry.id, supervisor);
                    runs.insert(run, Held { supervisor: Some(entry.id), usage: None, ending: None });
                }
                // One that ends in good order deletes its socket first.
                Err(_) => dead.extend(entry.path.exists().then_some(entry)),
            }
        }
        if !dead.is_empty() {
            tracing::warn!(
                "{} died unseen, so any job that is not found is lost",
                cli::plural(dead.len(), "supervisor")
            );
            dead.iter().for_each(|entry| strays::kill_all(entry.id, None));
            spool.start_new_epoch()?;
            dead.iter().try_for_each(shm::Entry::remove)?;
        }
        Ok(Jobs {
            host: host.clone(),
            spool,
            events: events.clone(),
            scheduler: None,
            supervisors,
            idle: Vec::new(),
            runs,
        })
    }

    async fn serve(mut self, mut inbox: mpsc::UnboundedReceiver<Event>) {
        while let Some(event) = inbox.recv().await {
            match event {
                Event::Linked(mailbox) => self.greet(mailbox),
                Event::Unlinked => self.scheduler = None,
                Event::Order(order) => self.obey(order),
                Event::Notice(Notice::Ended(run, ending)) => self.end(run, ending),
                Event::Notice(Notice::Usage(run, usage)) => {
                    self.runs.get_mut(&run).into_iter().for_each(|held| held.usage = Some(usage))
                }
                Event::Gone(id) => self.bury(id),
                Event::Sampled => self.tend(),
            }
        }
    }

    fn tell(&self, notice: &Notice) {
        self.scheduler.iter().for_each(|scheduler| scheduler.post(notice));
    }

    fn greet(&mut self, scheduler: Mailbox) {
        let (only_user, runs) =
            ((!nix::unistd::geteuid().is_root()).then(cli::this_user), self.runs.keys().copied().collect());
        scheduler.post(&Request::Attend(Greeting {
            host: self.host.as_str().into(),
            epoch: self.spool.epoch(),
            only_user,
            runs,
        }));
        self.scheduler = Some(scheduler);
        self.runs
            .iter()
            .filter_map(|(run, held)| Some(Notice::Ended(*run, held.ending.clone()?)))
            .for_each(|ended| self.tell(&ended));
    }

    fn obey(&mut self, order: Order) {
        let run = order.run();
        match (&order, self.runs.get(&run)) {
            (Order::Start(..), None) => {
                let supervisor = self.idle.pop().map_or_else(|| self.hire(), |(id, _)| Ok(id));
                self.runs
                    .insert(run, Held { supervisor: supervisor.as_ref().ok().copied(), usage: None, ending: None });
                if let Err(cause) = supervisor {
                    self.end(run, Ending::because(Cause::NotStarted(format!("no supervisor: {cause}"))));
                }
            }
            (Order::Start(..), Some(_)) | (_, None) => return,
            _ => {}
        }
        let id = self.runs[&run].supervisor;
        let supervisor = id.and_then(|id| self.supervisors.get(&id));
        supervisor.into_iter().for_each(|supervisor| supervisor.mailbox.post(&order));
        if let Order::Forget(_) = order {
            self.runs.swap_remove(&run);
            match (id, supervisor.map(|supervisor| supervisor.is_adopted)) {
                (Some(id), Some(false)) => self.idle.push((id, std::time::Instant::now())),
                // It may be of an older release.
                (Some(id), Some(true)) => _ = self.supervisors.remove(&id),
                (id, _) => id.into_iter().for_each(|id| self.spool.clear(id)),
            }
        }
    }

    fn hire(&mut self) -> std::io::Result<FileId> {
        let id = FileId::random();
        self.supervisors
            .insert(id, Supervisor::spawn(id, &self.spool, &self.events).inspect_err(|_| self.spool.clear(id))?);
        Ok(id)
    }

    fn end(&mut self, run: Run, ending: Ending) {
        if let Some(held) = self.runs.get_mut(&run).filter(|held| held.ending.is_none()) {
            (held.ending, held.usage) = (Some(ending.clone()), None);
            self.tell(&Notice::Ended(run, ending));
        }
    }

    /// A dead supervisor's socket stays until its job's loss is stored, as a sign for the next agent.
    fn bury(&mut self, id: FileId) {
        self.idle.retain(|(other, _)| *other != id);
        let (supervisor, run) =
            (self.supervisors.remove(&id), self.runs.iter().find(|(_, held)| held.supervisor == Some(id)));
        match supervisor.zip(run.map(|(run, _)| *run)) {
            Some((supervisor, run)) => {
                strays::kill_all(id, Some(supervisor.pid));
                self.end(run, Ending::because(Cause::Lost));
            }
            None => self.spool.clear(id),
        }
    }

    fn tend(&mut self) {
        for (run, held) in &mut self.runs {
            held.usage
                .take()
                .zip(self.scheduler.as_ref())
                .inspect(|(usage, scheduler)| scheduler.post(&Notice::Usage(*run, *usage)));
        }
        let stale = self.idle.partition_point(|(_, since)| since.elapsed() > IDLE_TIME);
        self.idle.drain(..stale).for_each(|(id, _)| _ = self.supervisors.remove(&id));
        self.spool.restore().unwrap_or_else(|error| tracing::error!("{error:#}"));
    }
}
