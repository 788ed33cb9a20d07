//! Jobs from submission to exit, and the messages about them.
//!
//! A [`Job`] is the list of its events, and [`Job::apply`] is the only way from one state to the next: the live
//! scheduler, its recovery and `bhist` all go through it.
//!
//! These types are stored, and sent to supervisors that outlive an upgrade, as MessagePack with fields by position and
//! variants by name. So a field is only ever added at the end, with a default, and no variant is renamed.

mod array;
pub mod dependency;
mod ending;
mod job;
pub mod protocol;
mod spec;

pub use array::{Array, Indices, label};
pub use ending::{Cause, Ending, Status, Usage};
pub use job::{Dispatch, Event, Job, Kill, State};
pub use spec::{Payload, Redirect, Spec, Submitted};

/// Milliseconds since 1970.
pub type Millis = i64;

/// A value as bytes.
pub fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("these are plain data")
}

/// The value that [`encode`] made these bytes of.
pub fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> std::io::Result<T> {
    rmp_serde::from_slice(bytes).map_err(|cause| std::io::Error::new(std::io::ErrorKind::InvalidData, cause))
}
