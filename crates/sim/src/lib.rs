//! A virtual clock around the real planner.
//!
//! The clock jumps from event to event. All the ends and submissions of one second are applied, and then the planner
//! runs the same cycle as on a live cluster. Nothing here decides anything, so a replay shows what the scheduler would do.

mod machine;
mod network;
mod replay;
mod summary;

pub use machine::Machine;
pub use network::NetworkSummary;
pub use replay::{Placed, Replay, Setting, replay};
pub use summary::{Series, Summary};
