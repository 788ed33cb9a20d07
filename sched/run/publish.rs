//! The board, and the record of the last whole cycle.

use std::time::{Duration, Instant};

use anyhow::Result;
use board::{Board, Cycle, HostStatus, Posted, Posting, Totals};
use itertools::Itertools;
use jobs::Millis;
use matcher::Phase;
use model::{Text, reason::Reason};
use nix::sys::resource::{Resource, getrlimit};
use planner::Timings;
use shm::Namespace;

use super::{failures::Failures, job_table::JobTable, perfmon::Perfmon, server::Replier};
use crate::cycle_stats::{milliseconds, pattern_text};

/// One of the segments. It is written when someone asks, and otherwise so seldom that it takes a fiftieth of the time.
pub struct Page<T> {
    pub callers: Vec<Replier>,
    posting: Posting<T>,
    is_behind: bool,
    not_before: Instant,
}

impl<T: Posted> Page<T> {
    fn new(names: &Namespace) -> Result<Self> {
        Ok(Page { callers: Vec::new(), posting: Posting::new(names)?, is_behind: true, not_before: Instant::now() })
    }

    fn fall_behind(&mut self) {
        self.is_behind = true;
        self.posting.fall_behind();
    }

    fn due(&self) -> Option<Instant> {
        self.is_behind.then_some(self.not_before)
    }

    fn publish(&mut self, contents: impl FnOnce() -> T) {
        let start = Instant::now();
        if self.callers.is_empty() && self.due().is_none_or(|due| due > start) {
            return;
        }
        let contents = contents();
        // With /dev/shm full the old segment stays marked as behind, and readers ask instead.
        self.is_behind = self.posting.publish(&contents).is_err();
        if !self.callers.is_empty() {
            let reply = rpc::frames::answer(contents);
            self.callers.drain(..).for_each(|caller| _ = caller.send(reply.clone()));
        }
        self.not_before = start + Duration::from_millis(250).max(50 * start.elapsed());
    }
}

pub struct Publisher {
    pub board: Page<Board>,
    pub cycle: Page<Cycle>,
    started: Millis,
    perfmon: Perfmon,
    /// The last whole cycle: when it ran, how long it took, and how many jobs it started.
    whole: (Millis, Timings, usize),
}

impl Publisher {
    pub fn new(names: &Namespace) -> Result<Self> {
        Ok(Publisher {
            board: Page::new(names)?,
            cycle: Page::new(names)?,
            started: cli::now_millis(),
            perfmon: Perfmon::default(),
            whole: Default::default(),
        })
    }

    pub fn fall_behind(&mut self) {
        self.board.fall_behind();
        self.cycle.fall_behind();
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.board.due().into_iter().chain(self.cycle.due()).min()
    }

    pub fn note_cycle(&mut self, timings: Timings, started: usize) {
        if timings.is_whole {
            self.whole = (cli::now_millis(), timings, started);
        }
        self.fall_behind();
    }

    pub fn whole_cycle_time(&self) -> Duration {
        self.whole.1.matching + self.whole.1.commit
    }

    pub fn publish(&mut self, table: &JobTable, failures: &Failures, totals: Totals) {
        let Publisher { board, cycle, started, perfmon, whole } = self;
        board.publish(|| {
            let board = board_of(table, failures, *started, totals);
            Board { metrics: perfmon.metrics(&board), ..board }
        });
        cycle.publish(|| cycle_of(table, *whole));
    }
}

fn board_of(table: &JobTable, failures: &Failures, started: Millis, totals: Totals) -> Board {
    let planner = &table.planner;
    let policy = table.rules.policy();
    let counts = table.counts();
    let bars = failures.bars(Instant::now());
    let (snapshot, minute) = (planner.snapshot(), cli::minute_of_week());
    let kept = planner.kept_slots();
    let kept_on = kept.iter().map(|&(_, _, host, slots)| (host, u64::from(slots))).into_grouping_map().sum();
    let host = |index| {
        let (name, host) = (snapshot.name(index), planner.host_status(index));
        let status = match host.closure {
            Some(Reason::NotAServer) => return None,
            Some(Reason::NoLoad) => HostStatus::Unavailable,
            Some(Reason::Unreachable) => HostStatus::Unreachable,
            Some(Reason::Closed(status)) if status == "closed" => HostStatus::Closed,
            Some(Reason::Closed(status)) if status == "lockW" => HostStatus::OutsideWindow,
            Some(Reason::HostWindow) => HostStatus::OutsideWindow,
            Some(_) => HostStatus::Busy,
            None if host.is_locked => HostStatus::Exclusive,
            None if host.used >= host.slots => HostStatus::Full,
            None => HostStatus::Ok,
        };
        let suspended = counts.suspended_on.get(name.as_str()).copied().unwrap_or(0);
        let taken = board::Counts {
            pending: kept_on.get(&index).copied().unwrap_or(0),
            running: u64::from(host.used).saturating_sub(suspended),
            suspended,
        };
        let reserved = host.reserved.iter().map(|&(id, held)| (snapshot.schema()[id].name.clone(), held)).collect();
        Some(board::Host {
            name: name.as_str().into(),
            status,
            slots: host.slots,
            slots_per_user: host.slots_per_user,
            taken,
            reserved,
            available_memory: host.available_memory,
            bars: bars.get(name).cloned().unwrap_or_default(),
        })
    };
    let queue = |(name, queue): (&Text, &Result<model::policy::Queue, String>)| board::Queue {
        name: name.clone(),
        priority: queue.as_ref().map_or(0, |queue| queue.priority),
        fault: queue.as_ref().err().cloned(),
        is_active: queue.iter().all(|queue| queue.gate.is_open_at(minute)),
        settings: queue.as_ref().map(|queue| queue.settings.clone()).unwrap_or_default(),
        slots: counts.slots_by_queue.get(name).copied().unwrap_or_default(),
        kept: kept.iter().filter(|(_, queue, ..)| *queue == name).map(|(.., slots)| u64::from(*slots)).sum(),
    };
    Board {
        pid: std::process::id(),
        hosts: snapshot.hosts().filter_map(host).collect(),
        queues: policy.queues.iter().map(queue).sorted_by_key(|queue| std::cmp::Reverse(queue.priority)).collect(),
        parameters: formats::config::parameters_of(policy),
        jobs: counts.jobs,
        users: counts.users,
        user_groups: policy.user_groups.len(),
        open_files: procfs::process::Process::myself().and_then(|own| own.fd_count()).unwrap_or(0) as u64,
        max_open_files: getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(most, _)| most),
        metrics: Vec::new(),
        buckets: planner.buckets().filter(|&bucket| planner.waiting_in(bucket) > 0).count(),
        criteria: planner.matches().map_or(0, |matches| matches.distinct()[0]),
        started,
        totals,
    }
}

fn cycle_of(table: &JobTable, (at, timings, started): (Millis, Timings, usize)) -> Cycle {
    let matches = table.planner.matches();
    let phases = matches.into_iter().flat_map(|matches| Phase::ALL.map(|(phase, name)| (name, matches.time(phase))));
    let patterns = matches.into_iter().flat_map(|matches| matches.patterns());
    Cycle {
        hosts: table.planner.snapshot().host_count(),
        milliseconds: milliseconds(timings.matching + timings.commit),
        phases: phases
            .chain([("commit", timings.commit)])
            .map(|(name, time)| (name.into(), milliseconds(time)))
            .collect(),
        patterns: patterns
            .map(|used| board::Pattern { pattern: pattern_text(&used), hosts: used.hosts, uses: used.uses })
            .collect(),
        buckets: table.buckets(),
        at,
        started,
    }
}
