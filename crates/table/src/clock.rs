use std::time::Duration;

use nix::time::ClockId;

/// A time on this machine's boot clock, which all its processes share. Setting the wall clock does not move it, and
/// it runs on while the machine is suspended, so a report never looks fresher than it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub(crate) u64);

impl Moment {
    /// The time of the last report of a host that has made none.
    pub const NEVER: Moment = Moment(0);

    /// Now.
    pub fn now() -> Self {
        let since_boot = Duration::from(ClockId::CLOCK_BOOTTIME.now().expect("Linux has a boot clock"));
        Moment(since_boot.as_nanos() as u64)
    }

    /// The moment so long before this.
    pub fn less(self, time: Duration) -> Moment {
        Moment(self.0.saturating_sub(time.as_nanos() as u64).max(1))
    }

    /// The time from `earlier` until this, or zero.
    pub fn since(self, earlier: Moment) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
