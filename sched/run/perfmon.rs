//! Rates and levels by period, as `badmin perfmon` shows them.

use std::time::Instant;

use board::{Board, Metric};

#[derive(Clone, Copy)]
struct Series {
    /// A counter's value when the running period began.
    mark: f64,
    most: f64,
    least: f64,
    sum: f64,
}

pub struct Perfmon {
    began: Instant,
    periods: u32,
    series: [Series; 7],
}

impl Default for Perfmon {
    fn default() -> Self {
        Perfmon {
            began: Instant::now(),
            periods: 0,
            series: [Series { mark: 0.0, most: 0.0, least: f64::INFINITY, sum: 0.0 }; _],
        }
    }
}

impl Perfmon {
    /// The metrics with the running period counted in. That period ends here, if it is time.
    pub fn metrics(&mut self, Board { totals, buckets, criteria, .. }: &Board) -> Vec<Metric> {
        let readings = [
            ("Job information queries", totals.queries as f64, true),
            ("Jobs submitted", totals.submitted as f64, true),
            ("Jobs dispatched", totals.dispatched as f64, true),
            ("Jobs completed", totals.completed as f64, true),
            ("Scheduling interval in second(s)", totals.last_cycle_seconds, false),
            ("Matching host criteria", *criteria as f64, false),
            ("Job buckets", *buckets as f64, false),
        ];
        let (is_over, periods) = (self.began.elapsed().as_secs() >= Metric::PERIOD_SECONDS, self.periods + 1);
        if is_over {
            (self.began, self.periods) = (Instant::now(), periods);
        }
        let metric = |((name, value, is_counter), series): ((&str, f64, bool), &mut Series)| {
            let current = if is_counter { value - series.mark } else { value };
            let new = Series {
                mark: value,
                most: series.most.max(current),
                least: series.least.min(current),
                sum: series.sum + current,
            };
            *series = if is_over { new } else { *series };
            Metric {
                name: name.into(),
                current,
                most: new.most,
                least: new.least,
                mean: new.sum / f64::from(periods),
                total: is_counter.then_some(value),
            }
        };
        readings.into_iter().zip(&mut self.series).map(metric).collect()
    }
}
