//! The work that one cycle may still spend on promises. A step is a look at a host, or a change to the timeline.

#[derive(Default)]
pub struct Budget {
    /// On new promises. Jobs that are not reached get theirs in later cycles.
    pub making: i64,
    /// On moving promises earlier or aside, which none depends on.
    pub moving: i64,
    /// On sweeps that find nothing, before an idle world is made to tell which jobs can never run.
    pub wasting: i64,
}

impl Budget {
    pub fn of_a_cycle(hosts: usize) -> Self {
        let hosts = hosts as i64;
        Budget { making: 4_000_000, moving: 20_000.max(2 * hosts), wasting: 2000 + hosts }
    }
}
