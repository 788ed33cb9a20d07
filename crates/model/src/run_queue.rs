//! The two scaled forms of a run queue length. Select reads the effective one and order the normalised one.

use crate::{Better, ResourceId, builtin::RUN_QUEUES};

/// The queue as one CPU feels it: near 0 until the host's `cpus` are all busy, then the queue per CPU.
#[inline(always)]
pub fn effective(raw: f64, cpus: f64) -> f64 {
    let cpus = cpus.max(1.0);
    let per_cpu = raw / cpus;
    let whole = per_cpu.floor();
    let fraction = per_cpu - whole;
    let slack = (1.0 - 1.0 / cpus).min(0.9);
    let weight = slack * (1.0 - fraction) / (1.0 - fraction.min(slack));
    weight * whole + (1.0 - weight) * per_cpu
}

/// The effective queue with one more process in it, over the host's speed. An unknown speed counts as 1.
#[inline(always)]
pub fn normalised(effective: f64, cpu_factor: f64) -> f64 {
    (effective + 1.0) / if cpu_factor > 0.0 { cpu_factor } else { 1.0 }
}

/// Whether a load index is on the bad side of a threshold, which for a run queue is one on the effective queue.
#[inline]
pub fn is_beyond_threshold(index: ResourceId, better: Better, raw: f64, cpus: f64, threshold: f64) -> bool {
    let value = if RUN_QUEUES.contains(&index) { effective(raw, cpus) } else { raw };
    if better == Better::Less { value > threshold } else { value < threshold }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_cpu_feels_the_raw_queue_exactly() {
        for raw in [0.0, 0.1, 2.37, 1e9] {
            assert_eq!(effective(raw, 1.0), raw);
        }
    }

    #[test]
    fn many_cpus_hide_a_queue_shorter_than_their_number() {
        assert_eq!(effective(2.0, 8.0), 0.03125);
        assert_eq!(effective(16.0, 8.0), 2.0);
        assert_eq!(normalised(2.0, 6.0), 0.5);
    }
}
