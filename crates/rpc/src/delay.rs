//! How long a report has been on its way, between two clocks that share no epoch.
//!
//! After a partition heals, or the master wakes from a stall, old reports arrive in a rush. Stamped with their arrival
//! they would look fresh. So the quickest message yet is taken to have had no delay, and the others are measured
//! against it.

use std::time::{Duration, Instant};

/// How much faster than the agent's clock the master's may run: 1 in this many.
const DRIFT: i128 = 2000;
/// If reports stay late for this long, it is the clocks that have parted, as when a machine was suspended.
const LONGEST_LATENESS: Duration = Duration::from_secs(5);

pub struct Delays {
    hello: Instant,
    /// The least difference between the clocks so far, and when it was last adjusted, in nanoseconds since the Hello.
    offset: i128,
    adjusted: i128,
    late_since: Option<Instant>,
}

impl Delays {
    /// For a stream whose Hello, sent at 0 on the agent's clock, arrived at `hello`.
    pub fn new(hello: Instant) -> Self {
        Delays { hello, offset: 0, adjusted: 0, late_since: None }
    }

    /// The delay of a report that arrives `now`; nothing if the stream must start afresh.
    pub fn of(&mut self, clock: i64, now: Instant, interval: Duration) -> Option<Duration> {
        let elapsed = (now - self.hello).as_nanos() as i128;
        let difference = elapsed - i128::from(clock);
        self.offset = difference.min(self.offset + (elapsed - self.adjusted) / DRIFT);
        self.adjusted = elapsed;
        let delay = Duration::from_nanos((difference - self.offset).try_into().unwrap_or(u64::MAX));
        self.late_since = (delay > interval).then(|| self.late_since.unwrap_or(now));
        self.late_since.is_none_or(|since| now - since < LONGEST_LATENESS).then_some(delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The delays in whole seconds of reports with these times of sampling and arrival.
    fn delays(reports: &[(i64, u64)]) -> Vec<Option<u64>> {
        let (hello, second) = (Instant::now(), Duration::from_secs(1));
        let mut delays = Delays::new(hello);
        let delay = |&(sampled, arrived): &(i64, u64)| {
            delays.of(sampled * 1_000_000_000, hello + Duration::from_secs(arrived), second)
        };
        reports.iter().map(delay).map(|delay| delay.map(|delay| delay.as_secs_f64().round() as u64)).collect()
    }

    #[test]
    fn reports_that_were_held_up_keep_their_age() {
        assert_eq!(delays(&[(-3, 0), (1, 1), (2, 30), (3, 30), (30, 30)]), [3, 0, 28, 27, 0].map(Some));
    }

    #[test]
    fn clocks_that_have_parted_restart_the_stream() {
        assert_eq!(delays(&[(1, 1), (2, 102), (3, 103), (8, 108)]), [Some(0), Some(100), Some(100), None]);
    }
}
