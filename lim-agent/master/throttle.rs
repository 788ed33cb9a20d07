//! The master's log of its peers' faults.

use std::{
    fmt,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_secs(10);
const LINES_PER_WINDOW: u32 = 100;

/// A log that ten thousand peers with the same trouble cannot fill.
#[derive(Default)]
pub struct Throttle(Mutex<Option<(Instant, u32)>>);

impl Throttle {
    pub fn warn(&self, line: fmt::Arguments) {
        let mut window = self.0.lock();
        if let Some((_, lines)) =
            window.take_if(|(start, _)| start.elapsed() > WINDOW).filter(|(_, lines)| *lines > LINES_PER_WINDOW)
        {
            tracing::warn!("{} more warnings were left out", lines - LINES_PER_WINDOW);
        }
        let (_, lines) = window.get_or_insert((Instant::now(), 0));
        *lines = lines.saturating_add(1);
        if *lines <= LINES_PER_WINDOW {
            tracing::warn!("{line}");
        }
    }
}
