//! Who is calling the scheduler, and what each caller may do.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use ahash::AHashMap;
use formats::config::SchedulerSettings;
use model::Text;
use parking_lot::Mutex;
use store::Viewer;
use tokio::{sync::Semaphore, task::spawn_blocking};

/// For how long a uid's name is taken as known.
const NAME_LIFE: Duration = Duration::from_secs(60);

/// What the server needs of the configuration in force.
#[derive(Default)]
pub struct AccessConfig {
    pub administrators: Vec<Text>,
    pub clean_period: u32,
}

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
    /// A user on another host, which was enrolled for `users`, or for all if there are none.
    pub fn remote(host: Text, user: Text, users: &[Text], settings: &SchedulerSettings, access: &AccessConfig) -> Self {
        let restriction = if !users.is_empty() && !users.contains(&user) {
            Some(format!("host `{host}` was not enrolled for user `{user}`"))
        } else if user == "root" && !settings.allows_remote_root {
            Some("root is accepted only on the master, unless LOADSTONE_REMOTE_ROOT=Y".into())
        } else {
            None
        };
        let is_administrator =
            settings.allows_remote_administration && (user == "root" || access.administrators.contains(&user));
        Caller { may_be_root: settings.allows_remote_root, host: Some(host), is_administrator, user, restriction }
    }

    pub fn may_touch(&self, owner: &str) -> bool {
        self.restriction.is_none() && (self.is_administrator || self.user == owner)
    }

    /// Whose jobs' names it sees whole.
    pub fn viewer(&self) -> Viewer {
        if self.restriction.is_some() {
            Viewer::Guest
        } else if self.is_administrator {
            Viewer::Administrator
        } else {
            Viewer::User(self.user.clone())
        }
    }
}

/// A user of the master's host.
#[derive(Clone)]
pub struct Account {
    pub name: Text,
    /// A permit for each connection that the user may have, so that none can take all the scheduler's files.
    pub connections: Arc<Semaphore>,
    looked_up: Instant,
}

pub struct Accounts {
    pub max_connections: usize,
    by_uid: Mutex<AHashMap<u32, Account>>,
}

impl Accounts {
    pub fn new(max_connections: usize) -> Self {
        Accounts { max_connections, by_uid: Mutex::default() }
    }

    /// A directory server may take its time, so the name is looked up on another thread.
    pub async fn get(&self, uid: u32) -> io::Result<Account> {
        let known = self.by_uid.lock().get(&uid).cloned();
        let connections = match known {
            Some(account) if account.looked_up.elapsed() < NAME_LIFE => return Ok(account),
            Some(account) => account.connections,
            None => Arc::new(Semaphore::new(self.max_connections)),
        };
        let name = spawn_blocking(move || cli::user_name(uid)).await?;
        let account = Account { name, connections, looked_up: Instant::now() };
        self.by_uid.lock().insert(uid, account.clone());
        Ok(account)
    }
}
