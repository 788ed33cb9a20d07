use std::time::Duration;

/// How ELIMs are run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ElimSettings {
    /// The time within which a report that has started must end.
    pub block_time: Duration,
    /// How often one may be restarted.
    pub most_restarts: Option<u32>,
    /// How long a report is believed.
    pub max_age: Option<Duration>,
}
