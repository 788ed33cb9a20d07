//! The scheduler's socket: who is calling, and what can be answered without it.

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use ahash::AHashMap;
use formats::config::SchedulerSettings;
use jobs::{
    Millis,
    protocol::{Filter, Greeting, Listed, Live, Notice, Request, Voucher},
};
use model::{HostName, JobId, Text};
use parking_lot::{Mutex, RwLock};
use rpc::frames::{self, Mailbox, answer, refusal};
use shm::Namespace;
use store::{Listing, Records};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{
        UnixListener, UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{Semaphore, mpsc, oneshot},
    task::spawn_blocking,
    time::timeout,
};

const REQUEST_TIME: Duration = Duration::from_secs(60);
const NAME_LIFE: Duration = Duration::from_secs(60);
/// The jobs in a page of an answer, and in one with pending reasons, which cost the scheduler's own time.
const PAGES: [usize; 2] = [2000, 200];

/// Who is asking.
#[derive(Clone, Debug)]
pub struct Caller {
    pub user: Text,
    /// Nothing for the master.
    pub host: Option<Text>,
    pub is_administrator: bool,
    pub may_be_root: bool,
    /// Why it may only look, if so.
    pub restriction: Option<String>,
}

impl Caller {
    pub fn may_touch(&self, owner: &str) -> bool {
        self.restriction.is_none() && (self.is_administrator || self.user == owner)
    }
}

/// Takes a reply, as a frame.
pub type Replier = oneshot::Sender<Vec<u8>>;

pub enum Message {
    Call(Caller, Box<Request>, Replier),
    /// Asks what is known of these unfinished jobs that is not stored.
    Annotate(Vec<JobId>, oneshot::Sender<Vec<Live>>),
    Attended(Link, Greeting, Mailbox),
    Notice(Link, Notice),
    Left(Link),
}

impl Message {
    pub fn refuse(self, reason: &str) {
        match self {
            // Whoever waits for a job will call again.
            Message::Call(_, request, replier) if !matches!(*request, Request::Wait(_)) => {
                _ = replier.send(refusal(reason))
            }
            _ => {}
        }
    }
}

/// One connection of an agent.
#[derive(Clone)]
pub struct Link {
    pub host: HostName,
    pub number: u64,
    /// The only users for whom its host was enrolled.
    pub users: Option<Arc<[Text]>>,
}

/// What the door needs of the configuration in force.
#[derive(Default)]
pub struct Terms {
    pub administrators: Vec<Text>,
    pub clean_period: u32,
}

struct Account {
    name: Text,
    looked_up: Instant,
    seats: Arc<Semaphore>,
}

pub struct Door {
    pub terms: RwLock<Terms>,
    pub queries: AtomicU64,
    names: Namespace,
    settings: SchedulerSettings,
    folder: PathBuf,
    messages: mpsc::UnboundedSender<Message>,
    links: AtomicU64,
    /// The most connections of one user, so that none can take all the scheduler's files.
    seats: usize,
    accounts: Mutex<AHashMap<u32, Account>>,
    readers: Mutex<Vec<Records>>,
}

impl Door {
    pub fn new(
        names: Namespace,
        settings: SchedulerSettings,
        folder: PathBuf,
        seats: usize,
        messages: mpsc::UnboundedSender<Message>,
    ) -> Self {
        let (terms, queries, links, accounts, readers) = Default::default();
        Door { terms, queries, names, settings, folder, messages, links, seats, accounts, readers }
    }

    pub async fn serve(self: Arc<Self>, listener: UnixListener) {
        loop {
            let (stream, uid) = rpc::accept(&listener).await;
            tokio::spawn(self.clone().converse(stream, uid));
        }
    }

    /// A directory server may take its time, so the name is looked up aside.
    async fn account(&self, uid: u32) -> io::Result<(Text, Arc<Semaphore>)> {
        let accounts = || self.accounts.lock();
        let known =
            accounts().get(&uid).map(|account| (account.name.clone(), account.looked_up, account.seats.clone()));
        if let Some((name, _, seats)) = known.clone().filter(|(_, looked_up, _)| looked_up.elapsed() < NAME_LIFE) {
            return Ok((name, seats));
        }
        let name = spawn_blocking(move || cli::user_name(uid)).await?;
        let seats = known.map_or_else(|| Arc::new(Semaphore::new(self.seats)), |(.., seats)| seats);
        accounts().insert(uid, Account { name: name.clone(), looked_up: Instant::now(), seats: seats.clone() });
        Ok((name, seats))
    }

    fn is_administrator(&self, user: &Text) -> bool {
        self.terms.read().administrators.contains(user)
    }

    fn remote_caller(&self, host: Text, user: Text, users: &[Text]) -> Caller {
        let SchedulerSettings { allows_remote_root, allows_remote_administration, .. } = self.settings;
        let restriction = match () {
            _ if !users.is_empty() && !users.contains(&user) => {
                Some(format!("host `{host}` was not enrolled for user `{user}`"))
            }
            _ if user == "root" && !allows_remote_root => {
                Some("root is accepted only on the master, unless LOADSTONE_REMOTE_ROOT=Y".into())
            }
            _ => None,
        };
        let is_administrator = allows_remote_administration && (user == "root" || self.is_administrator(&user));
        Caller { may_be_root: allows_remote_root, host: Some(host), is_administrator, user, restriction }
    }

    async fn converse(self: Arc<Self>, stream: UnixStream, uid: u32) -> io::Result<()> {
        let ((from, mut to), (user, seats), is_trusted) =
            (stream.into_split(), self.account(uid).await?, self.names.trusts(uid));
        let seat = seats.try_acquire_owned().ok();
        if seat.is_none() && !is_trusted {
            return to
                .write_all(&refusal(&format!("user `{user}` has {} commands running, which is the most", self.seats)))
                .await;
        }
        let mut from = BufReader::with_capacity(1 << 10, from);
        let (voucher, request) = match timeout(REQUEST_TIME, frames::next(&mut from)).await? {
            Ok(Request::Vouch(voucher)) if is_trusted => {
                (Some(voucher), timeout(REQUEST_TIME, frames::next(&mut from)).await?)
            }
            request => (None, request),
        };
        let request = match request {
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                return to.write_all(&refusal(&format!("the scheduler cannot read the request: {cause}"))).await;
            }
            request => request?,
        };
        let (caller, request) = match (voucher, request) {
            (None, Request::Attend(greeting)) if is_trusted => {
                return self.attend(greeting, Vec::new(), from, to).await;
            }
            (Some(Voucher { host, user: None, users }), Request::Attend(greeting)) => {
                return self.attend(Greeting { host, ..greeting }, users, from, to).await;
            }
            (Some(Voucher { user: None, .. }), _) => return Ok(()),
            (Some(Voucher { host, user: Some(user), users }), request) => {
                (self.remote_caller(host, user, &users), request)
            }
            (None, request) => {
                let is_administrator = is_trusted || self.is_administrator(&user);
                (Caller { user, host: None, is_administrator, may_be_root: uid == 0, restriction: None }, request)
            }
        };
        if let Request::List(filter, wants_live) = request {
            return self.list(&caller, filter, wants_live, to).await;
        }
        let (replier, reply) = oneshot::channel();
        self.messages.send(Message::Call(caller, Box::new(request), replier)).ok();
        tokio::select! {
            reply = reply => to.write_all(&reply.unwrap_or_default()).await,
            gone = from.read_u8() => gone.map(drop),
        }
    }

    async fn attend(
        &self,
        greeting: Greeting,
        users: Vec<Text>,
        mut from: BufReader<OwnedReadHalf>,
        to: OwnedWriteHalf,
    ) -> io::Result<()> {
        let (host, users) =
            (greeting.host.parse().map_err(io::Error::other)?, (!users.is_empty()).then(|| users.into()));
        let link = Link { host, number: self.links.fetch_add(1, Ordering::Relaxed), users };
        self.messages.send(Message::Attended(link.clone(), greeting, Mailbox::new(to))).ok();
        while let Ok(notice) = frames::next(&mut from).await {
            self.messages.send(Message::Notice(link.clone(), notice)).ok();
        }
        self.messages.send(Message::Left(link)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// The time before which a finished job is known only to `bhist` and `bacct`.
    pub fn horizon(&self) -> Millis {
        cli::now_millis() - 1000 * Millis::from(self.terms.read().clean_period)
    }

    /// Reads the store on another thread, through a connection that is kept for the next query.
    async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Records) -> Result<T, store::Error> + Send + 'static,
    ) -> io::Result<T> {
        let door = self.clone();
        let aside = move || {
            let readers = || door.readers.lock();
            let kept = readers().pop();
            let records = kept.map_or_else(|| Records::open(&door.folder), Ok)?;
            records.together(|| read(&records)).inspect(|_| readers().push(records))
        };
        spawn_blocking(aside).await?.map_err(io::Error::other)
    }

    async fn list(
        self: Arc<Self>,
        caller: &Caller,
        filter: Filter,
        wants_live: bool,
        mut to: OwnedWriteHalf,
    ) -> io::Result<()> {
        self.queries.fetch_add(1, Ordering::Relaxed);
        let (since, mut listing) = (if filter.is_historic { 0 } else { self.horizon() }, Listing::new(filter));
        loop {
            let read =
                self.read(move |records| Ok((listing.page(records, since, PAGES[usize::from(wants_live)])?, listing)));
            let mut page;
            (page, listing) = match read.await {
                Ok(read) => read,
                Err(error) => return to.write_all(&refusal(&error.to_string())).await,
            };
            page.iter_mut()
                .filter(|listed| !caller.may_touch(listed.submitted.user()))
                .for_each(|listed| listed.submitted.redact());
            if wants_live {
                self.annotate(&mut page).await;
            }
            to.write_all(&answer((page, listing.has_more()))).await?;
            if !listing.has_more() {
                return Ok(());
            }
        }
    }

    async fn annotate(&self, page: &mut [Listed]) {
        let unfinished = page.iter_mut().flat_map(|Listed { submitted, jobs }| {
            let jobs = jobs.iter_mut().filter(|(_, job, _)| !job.state().is_finished());
            jobs.map(|(index, _, live)| (JobId::new(submitted.number, *index), live))
        });
        let ((ids, places), (sender, answer)): ((Vec<_>, Vec<_>), _) = (unfinished.unzip(), oneshot::channel());
        if !ids.is_empty() {
            self.messages.send(Message::Annotate(ids, sender)).ok();
            places.into_iter().zip(answer.await.unwrap_or_default()).for_each(|(place, live)| *place = Some(live));
        }
    }
}
