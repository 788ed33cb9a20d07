//! The work that one cycle may still spend on promises. A step is a look at a host, or a change to the timeline.

#[derive(Default)]
pub struct Budget {
    /// On new promises. Jobs that are not reached get theirs in later cycles.
    pub making: i64,
    /// On moving promises earlier or aside, which none depends on.
    pub moving: i64,
    /// The promises that are moved earlier whatever that costs: as many as the default depth makes.
    pub free_improvements: u32,
    /// On sweeps that find nothing, before an idle world is made to tell which jobs can never run.
    pub wasting: i64,
}

impl Budget {
    pub fn allows_improving(&self) -> bool {
        self.free_improvements > 0 || self.moving > 0
    }

    pub fn charge_improvement(&mut self, steps: i64) {
        match self.free_improvements {
            0 => self.moving -= steps,
            _ => self.free_improvements -= 1,
        }
    }

    pub fn of_a_cycle(hosts: usize) -> Self {
        let hosts = hosts as i64;
        Budget { making: 4_000_000, moving: 20_000.max(2 * hosts), free_improvements: 4, wasting: 2000 + hosts }
    }
}
