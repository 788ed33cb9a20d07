//! Users' files, into the model and back.
//!
//! Each reader takes a [`TextFile`] and either gives the result that a clean file would, or an [`Error`] that names
//! the line and the cause. None guesses where two readings are possible.

pub mod bsub;
pub mod config;
pub mod elim;
pub mod inventory;
pub mod job_log;
mod text_file;

pub use text_file::{Error, TextFile};
