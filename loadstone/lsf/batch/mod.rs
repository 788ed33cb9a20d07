//! The commands that talk to the scheduler.

pub mod bacct;
pub mod badmin;
pub mod bhist;
pub mod bhosts;
pub mod bjobs;
pub mod bparams;
pub mod bqueues;
pub mod bsub;
pub mod control;
mod details;
mod fields;
mod perfmon;
mod row;
mod script;
mod selection;
