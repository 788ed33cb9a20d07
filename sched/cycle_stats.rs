//! `--stats`: where the time went, and which patterns were shared.

use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

use cli::{Align::*, Table, plural};
use itertools::Itertools;
use matcher::{Matches, Phase};
use serde_json::json;

const PATTERNS_SHOWN: usize = 10;

/// Sums over the cycles. The first also builds the static tables, so it is left out once there is a second.
#[derive(Default)]
pub struct CycleStats {
    threads: usize,
    reading: Duration,
    first_cycle: Option<Duration>,
    cycles: u32,
    whole: Duration,
    snapshot: Duration,
    phases: [Duration; Phase::ALL.len()],
}

pub fn pattern_text(pattern: &matcher::PatternUse) -> String {
    pattern.terms.iter().map(|term| term.bracketed()).join(" && ")
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

impl CycleStats {
    pub fn new(threads: usize) -> Self {
        CycleStats { threads, ..CycleStats::default() }
    }

    pub fn reading<T>(&mut self, read: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = read();
        self.reading = start.elapsed();
        result
    }

    /// Counts a cycle that has just ended.
    pub fn add(&mut self, start: Instant, copied: Instant, matches: Matches) {
        if self.cycles == 1 && self.first_cycle.is_none() {
            *self =
                CycleStats { reading: self.reading, first_cycle: Some(self.whole), ..CycleStats::new(self.threads) };
        }
        self.cycles += 1;
        self.whole += start.elapsed();
        self.snapshot += copied - start;
        self.phases.iter_mut().zip(Phase::ALL).for_each(|(sum, (phase, _))| *sum += matches.time(phase));
    }

    pub fn print(&self, matches: Matches, hosts: usize, as_json: bool) -> io::Result<()> {
        let mean = |sum: Duration| milliseconds(sum / self.cycles);
        let phases = Phase::ALL.iter().zip(self.phases).map(|((_, name), sum)| (*name, mean(sum)));
        let phases = [("snapshot", mean(self.snapshot))].into_iter().chain(phases);
        let patterns = matches.patterns();
        let texts = patterns.iter().map(|pattern| (pattern, pattern_text(pattern)));
        let ([terms, orders, buckets], cycle) = (matches.distinct(), mean(self.whole));
        let (reading, first_cycle) = (milliseconds(self.reading), self.first_cycle.map_or(cycle, milliseconds));
        let mut err = io::BufWriter::new(io::stderr());
        if as_json {
            let phases: serde_json::Map<_, _> = phases.map(|(name, time)| (name.into(), time.into())).collect();
            let patterns =
                texts.map(|(pattern, text)| json!({"pattern": text, "hosts": pattern.hosts, "uses": pattern.uses}));
            let record = json!({
                "hosts": hosts, "buckets": buckets, "terms": terms, "orders": orders, "threads": self.threads,
                "read_ms": reading, "first_cycle_ms": first_cycle, "cycle_ms": cycle, "phases_ms": phases,
                "patterns": patterns.collect_vec(),
            });
            return writeln!(err, "{record}");
        }
        let counts = [
            (hosts, "host"),
            (buckets, "bucket"),
            (terms, "distinct term"),
            (orders, "order"),
            (self.threads, "thread"),
        ];
        writeln!(err, "{}", counts.map(|(count, noun)| plural(count, noun)).join(", "))?;
        writeln!(
            err,
            "cycle {cycle:.3} ms (mean of {}); first cycle {first_cycle:.3} ms; reading requirements {reading:.3} ms\n",
            self.cycles
        )?;
        let mut table = Table::new([("PHASE", Left), ("THREAD_MS", Right)]);
        phases.for_each(|(name, time)| table.row([name, &format!("{time:.3}")]));
        table.write(&mut err)?;
        writeln!(err, "\n{}", plural(patterns.len(), "shared pattern"))?;
        let mut table = Table::new([("USES", Right), ("HOSTS", Right), ("PATTERN", Left)]);
        texts.take(PATTERNS_SHOWN).for_each(|(pattern, text)| {
            table.row([pattern.uses.to_string(), pattern.hosts.to_string(), format!("{text:.200}")])
        });
        if patterns.is_empty() { Ok(()) } else { table.write(&mut err) }
    }
}
