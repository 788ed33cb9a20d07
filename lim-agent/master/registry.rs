//! All the hosts that this agent writes, in shards, so that threads seldom meet.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use ahash::{AHashMap, AHashSet};
use anyhow::Result;
use itertools::Itertools;
use model::{HostName, bookkeeping::Note};
use parking_lot::{Mutex, MutexGuard};
use rpc::{Notice, Outbox, Peer, RemoteAgent, Report};
use shm::Namespace;
use table::{Moment, Writer};

use super::{
    row::{Heard, Row, Rules},
    throttle::Throttle,
};

/// An agent keeps its name for at least so long after it was last heard, however often it should report.
const MIN_NAME_HOLD: Duration = Duration::from_secs(10);

/// The stream on which a host reports.
struct Link {
    session: u64,
    /// Nothing for the master's own host.
    remote: Option<RemoteAgent>,
    opened: Instant,
    /// The instance of the last agent that was refused this one's name, so that each is mentioned once.
    refused_rival: Option<u64>,
    outbox: Outbox,
}

struct Entry {
    heard: Heard,
    row: Row,
    link: Option<Link>,
}

impl Entry {
    fn send_assignment(&self, rules: &Rules) {
        if let Some(link) = &self.link {
            (link.outbox)(Notice::Assigned(self.row.assignment(rules)));
        }
    }

    /// Fails if another agent than `newcomer` reports for the host and is alive, and then tells that one.
    fn check_name_is_free(&mut self, host: &HostName, newcomer: &RemoteAgent) -> Result<(), rpc::Error> {
        let Some(link) = &mut self.link else { return Ok(()) };
        let Some(present) = link.remote.as_ref().filter(|present| present.instance != newcomer.instance) else {
            return Ok(());
        };
        let silence = link.opened.elapsed().min(self.heard.report.sampled.elapsed());
        if silence >= MIN_NAME_HOLD && !self.heard.is_live(Moment::now()) {
            return Ok(());
        }
        if link.refused_rival.replace(newcomer.instance) != Some(newcomer.instance) {
            (link.outbox)(Notice::RivalRefused(newcomer.peer.address.ip().to_canonical()));
        }
        let address = present.peer.address.ip().to_canonical();
        Err(rpc::Error(format!("another agent, at {address}, already reports as host `{host}`")))
    }

    fn hang_up(&mut self, reason: rpc::Error) {
        if let Some(link) = self.link.take() {
            (link.outbox)(Notice::Ended(reason));
        }
    }
}

struct Shard {
    rules: Arc<Rules>,
    writer: Writer,
    hosts: AHashMap<HostName, Entry>,
}

pub struct Registry {
    shards: Vec<Mutex<Shard>>,
    sessions: AtomicU64,
    pub log: Throttle,
}

impl Registry {
    /// A master takes over the rows that an earlier one left, and lists the configured hosts at once.
    pub fn start(names: &Namespace, rules: Rules, shards: usize) -> Result<Self> {
        let (writer, rules) = (Writer::attach(names, rules.farm.schema.clone())?, Arc::new(rules));
        let shard = |_| Mutex::new(Shard { rules: rules.clone(), writer: writer.fork(), hosts: AHashMap::new() });
        let registry = Registry {
            shards: (0..shards).map(shard).collect(),
            sessions: AtomicU64::new(0),
            log: Throttle::default(),
        };
        if rules.farm.master.is_some() {
            let unlisted = Note::Unlisted.find(&rules.farm.schema);
            for row in writer.orphans()? {
                if rules.farm.lists(&row.host.name) || unlisted.is_some_and(|id| row.host.get(id).is_defined()) {
                    let heard = Heard::from_row(&rules.farm, &row);
                    let entry = Entry { row: Row::new(&rules, &row.host.name, &heard).0, heard, link: None };
                    registry.shard(&row.host.name).hosts.insert(row.host.name, entry);
                }
            }
            registry.reconfigure(rules)?;
        }
        Ok(registry)
    }

    fn shard_of(&self, host: &HostName) -> usize {
        (host.key() % self.shards.len() as u64) as usize
    }

    fn shard(&self, host: &HostName) -> MutexGuard<'_, Shard> {
        self.shards[self.shard_of(host)].lock()
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.shards[0].lock().rules.clone()
    }

    /// Puts every host under `rules` in one step, or changes nothing. Reports wait meanwhile.
    pub fn reconfigure(&self, rules: Arc<Rules>) -> Result<()> {
        let mut shards = self.shards.iter().map(Mutex::lock).collect_vec();
        // A host that is no longer listed stays only if it is connected, like any other that has a certificate.
        let stay = shards.iter().flat_map(|shard| {
            shard.hosts.iter().filter(|(name, entry)| entry.link.is_some() || !shard.rules.farm.lists(name))
        });
        let names = rules.farm.hosts().chain(stay.map(|(name, _)| name)).unique();
        let rebuild = |name: &HostName| {
            let heard =
                shards[self.shard_of(name)].hosts.get(name).map_or_else(Heard::nothing, |entry| entry.heard.clone());
            (name.clone(), Entry { row: Row::new(&rules, name, &heard).0, heard, link: None })
        };
        let entries = names.map(rebuild).collect_vec();
        let written =
            entries.iter().filter(|(name, entry)| rules.farm.lists(name) || entry.heard.received != Moment::NEVER);
        let members = written.map(|(_, entry)| entry.row.member(&rules, &entry.heard)).collect_vec();
        let mut writer = shards[0].writer.fork();
        writer.reconfigure(rules.farm.schema.clone(), &members)?;

        let fresh = |shard: &mut MutexGuard<Shard>| {
            std::mem::replace(
                &mut **shard,
                Shard { rules: rules.clone(), writer: writer.fork(), hosts: AHashMap::new() },
            )
        };
        let mut old = shards.iter_mut().map(fresh).collect_vec();
        for (name, mut entry) in entries {
            let shard = self.shard_of(&name);
            entry.link = old[shard].hosts.remove(&name).and_then(|old| old.link);
            entry.send_assignment(&rules);
            shards[shard].hosts.insert(name, entry);
        }
        Ok(())
    }

    /// Starts a host's session, and returns its number. It replaces one of the same agent, or of an agent gone silent.
    pub fn open(&self, host: &HostName, remote: Option<RemoteAgent>, outbox: Outbox) -> Result<u64, rpc::Error> {
        let (Shard { rules, hosts, .. }, session) =
            (&mut *self.shard(host), self.sessions.fetch_add(1, Ordering::Relaxed));
        let unheard = || Entry { row: Row::new(rules, host, &Heard::nothing()).0, heard: Heard::nothing(), link: None };
        let entry = hosts.entry(host.clone()).or_insert_with(unheard);
        if let Some(newcomer) = &remote {
            entry.check_name_is_free(host, newcomer)?;
        }
        entry.hang_up(rpc::Error("another agent has connected as this host".into()));
        entry.link = Some(Link { session, remote, opened: Instant::now(), refused_rival: None, outbox });
        entry.send_assignment(rules);
        Ok(session)
    }

    pub fn close(&self, host: &HostName, session: u64) {
        if let Some(entry) = self.shard(host).hosts.get_mut(host) {
            entry.link.take_if(|link| link.session == session);
        }
    }

    /// Writes a host's row, and returns how many more ELIM restarts it reports than before; nothing if its session is over.
    pub fn report(
        &self,
        host: &HostName,
        session: u64,
        report: &Report,
        received: Moment,
    ) -> Result<Option<u64>, table::Error> {
        let Shard { rules, writer, hosts } = &mut *self.shard(host);
        let Some(Entry { heard, row, .. }) =
            hosts.get_mut(host).filter(|entry| entry.link.as_ref().is_some_and(|link| link.session == session))
        else {
            return Ok(None);
        };
        let (mut faults, mut restarts, mut must_join) = (Vec::new(), 0, false);
        heard.received = received;
        heard.report.load = report.load;
        heard.report.elim_ages.clone_from(&report.elim_ages);
        if !Arc::ptr_eq(&heard.report.externals, &report.externals) {
            restarts = report.externals.restarts.saturating_sub(heard.report.externals.restarts);
            heard.report.externals = report.externals.clone();
            faults = row.set_externals(rules, &report.externals);
        }
        if !Arc::ptr_eq(&heard.report.description, &report.description) {
            must_join =
                std::mem::replace(&mut heard.report.description, report.description.clone()) != report.description;
            if must_join {
                (*row, faults) = Row::new(rules, host, heard);
            }
        }
        faults.iter().for_each(|fault| self.log.warn(format_args!("host `{host}`: {}", fault.escape_debug())));
        row.set_load(rules, report);

        let written = if must_join {
            Err(table::Error::NotJoined(host.clone()))
        } else {
            writer.report(host, &row.load, received)
        };
        if let Err(table::Error::NotJoined(_)) = written {
            let member = row.member(rules, heard);
            // If this fails, the next report must try again.
            writer
                .join(&member.host, member.interval, received)
                .inspect_err(|_| heard.report.description = Arc::default())?;
            return Ok(Some(restarts));
        }
        written.map(|()| Some(restarts))
    }

    /// Ends the sessions of the peers that `admit` turns away, and forgets the unlisted hosts that are not `enrolled`.
    pub fn turn_away(
        &self,
        admit: impl Fn(&Rules, &Peer) -> Result<HostName, rpc::Error>,
        enrolled: &AHashSet<HostName>,
    ) {
        self.forget(|rules, name, entry| {
            if let Some(Err(reason)) =
                entry.link.as_ref().and_then(|link| link.remote.as_ref()).map(|remote| admit(rules, &remote.peer))
            {
                self.log.warn(format_args!("host `{name}` is cut off: {reason}"));
                entry.hang_up(reason);
            }
            entry.link.is_none() && !enrolled.contains(name)
        });
    }

    /// Forgets the hosts that are not listed and have been silent for longer than `timeout`.
    pub fn expire(&self, timeout: Duration) {
        let now = Moment::now();
        self.forget(|_, _, entry| {
            entry.link.is_none() && !entry.heard.is_live(now) && now.since(entry.heard.received) > timeout
        });
    }

    /// Takes every host that is not listed out of the tables.
    pub fn forget_all_unlisted(&self) {
        self.forget(|_, _, _| true);
    }

    fn forget(&self, is_doomed: impl Fn(&Rules, &HostName, &mut Entry) -> bool) {
        for shard in &self.shards {
            let Shard { rules, writer, hosts } = &mut *shard.lock();
            for (name, _) in hosts.extract_if(|name, entry| is_doomed(rules, name, entry) && !rules.farm.lists(name)) {
                writer.leave(&name).unwrap_or_else(|error| self.log.warn(format_args!("{error}")));
            }
        }
    }

    /// Gives each pool of a dynamic resource to the host that should now report it. `holders` is who had any before.
    pub fn assign_pools(&self, holders: &mut Vec<HostName>) {
        let now = Moment::now();
        let is_live = |name: &HostName| {
            self.shard(name).hosts.get(name).is_some_and(|entry| entry.link.is_some() && entry.heard.is_live(now))
        };
        let (rules, everyone) = (self.rules(), || {
            self.shards.iter().flat_map(|shard| shard.lock().hosts.keys().cloned().collect_vec()).collect()
        });
        let mut pools = rules
            .farm
            .pool_reporters(is_live, everyone)
            .into_iter()
            .map(|(host, id)| (host, rules.farm.schema[id].name.clone()))
            .into_group_map();
        let before = std::mem::replace(holders, pools.keys().cloned().collect());
        for name in before.iter().chain(&*holders).unique() {
            let (Shard { rules, hosts, .. }, pools) = (&mut *self.shard(name), pools.remove(name).unwrap_or_default());
            if let Some(entry) = hosts.get_mut(name).filter(|entry| entry.heard.pools != pools) {
                entry.heard.pools = pools;
                entry.row = Row::new(rules, name, &entry.heard).0;
                entry.send_assignment(rules);
            }
        }
    }

    /// Puts back segments that were deleted.
    pub fn maintain(&self) -> Result<(), table::Error> {
        self.shards[0].lock().writer.maintain()
    }

    pub fn retire(&self) {
        self.shards[0].lock().writer.retire();
    }

    pub fn connected(&self) -> usize {
        self.shards.iter().map(|shard| shard.lock().hosts.values().filter(|entry| entry.link.is_some()).count()).sum()
    }
}
