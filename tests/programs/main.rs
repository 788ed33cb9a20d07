//! The real programs, as separate processes, on real segments.

mod agents;
mod import;
mod inspection;
mod matching;
mod reference;
mod segments;
mod support;
