//! The real programs, as separate processes, on real segments.

mod agents;
mod batch;
mod clocks;
mod configuration;
mod elims;
mod import;
mod inspection;
mod limits;
mod lsf_commands;
mod matching;
mod outages;
mod peers;
mod planning;
mod readme;
mod reference;
mod relay;
mod segments;
mod shapes;
mod simulation;
mod site;
mod support;
mod top;
