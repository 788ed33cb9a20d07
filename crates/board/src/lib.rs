//! The scheduler's own segments: the [`Board`] of slots in use, and its last whole [`Cycle`].
//!
//! Unlike load, these have one writer and change as a whole. So each is written under a draft name and renamed into
//! place, and what a reader has mapped never changes, but for one word that says that the scheduler has moved on.

mod contents;
mod posting;

pub use contents::*;
pub use posting::{Error, Posted, Posting, read};
