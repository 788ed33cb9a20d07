//! Jobs from submission to exit, and the messages about them.
//!
//! A [`Job`] is the list of its events, and [`Job::apply`] is the only way from one state to the next: the live
//! scheduler, its recovery and `bhist` all go through it.
//!
//! These types are stored, and sent to programs of other releases, as MessagePack with fields and variants by name. A
//! reader ignores the fields that it does not know. So a new field needs a default, and nothing is ever renamed.

mod array;
mod attempt;
pub mod dependency;
mod ending;
mod job;
pub mod protocol;
mod spec;

pub use array::{Array, Indices};
pub use attempt::{Attempt, AttemptEnd, AttemptId, Dispatch, DispatchStamp};
pub use ending::{Cause, Ending, StartFailure, Status, Usage};
pub use job::{Event, Grace, HistoryEntry, Job, Kill, NotAllowed, State, Suspension};
pub use spec::{EffectiveRequest, HostKind, Payload, Redirect, Spec, Submitted};

/// Milliseconds since 1970.
pub type Millis = i64;

/// A value as bytes.
pub fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    encode_into(&mut bytes, value);
    bytes
}

/// Appends what [`encode`] would give.
pub fn encode_into(bytes: &mut Vec<u8>, value: &impl serde::Serialize) {
    rmp_serde::encode::write_named(bytes, value).expect("these are plain data");
}

/// The value that [`encode`] made these bytes of.
pub fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> std::io::Result<T> {
    rmp_serde::from_slice(bytes).map_err(|cause| std::io::Error::new(std::io::ErrorKind::InvalidData, cause))
}
