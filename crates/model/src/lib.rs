//! The vocabulary that every other crate shares.
//!
//! A [`Snapshot`] stores a cluster by column, and every cell is an `f64`: a number is itself, a string is its
//! place in the [`Dictionary`], and unknown is NaN. One representation means one kind of row in shared memory and
//! one set of kernels in the matcher, and every comparison with an unknown cell is false for free.

mod allocation;
pub mod bookkeeping;
pub mod builtin;
pub mod cell;
mod dictionary;
mod elims;
pub mod features;
mod host;
mod host_lists;
mod host_set;
mod job;
pub mod policy;
pub mod reason;
mod resource;
pub mod run_queue;
mod schema;
mod snapshot;
mod units;
mod value;
mod windows;

pub use allocation::{Allocation, Consumer, Device, HostAllocation, Label, Phase, ReservedAmount};
pub use compact_str::CompactString as Text;
pub use dictionary::Dictionary;
pub use elims::ElimSettings;
pub use host::{Host, HostIndex, HostName, HostNameError, MAX_HOSTS};
pub use host_lists::HostRows;
pub use host_set::{HostSet, ones};
pub use job::{JOB_ATTRIBUTES, JobId, JobRequest};
pub use resource::{Better, Kind, Resource, ResourceId};
pub use schema::{About, HostModel, Schema, SchemaError, nearest};
pub use snapshot::{Column, Roster, Snapshot};
pub use units::{Kilobytes, Units, megabytes_in, split_suffix};
pub use value::{MAX_TEXT_BYTES, Value};
pub use windows::TimeWindows;

/// Whether a field may be left out of a message or a stored row, since its reader fills the default in.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
