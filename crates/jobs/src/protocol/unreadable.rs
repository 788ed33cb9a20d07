//! What can still be told of a message that cannot be read whole.

use std::collections::BTreeMap;

use model::Text;
use serde::{Deserialize, Serialize};

use super::Greeting;
use crate::{AttemptId, decode};

/// A message from another release, or a damaged one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("cannot read {}: {cause}", self.subject())]
pub struct Unreadable {
    /// The name of its variant, if it has one.
    pub kind: Option<Text>,
    /// The attempt that it is about, if it names one.
    pub attempt: Option<AttemptId>,
    /// The sender's version, if it is a greeting.
    pub version: Option<u32>,
    /// What the decoder said.
    pub cause: String,
}

/// Any variant of any enum.
#[derive(Deserialize)]
#[serde(untagged)]
enum AnyVariant {
    Bare(Text),
    WithFields(BTreeMap<Text, Fields>),
}

/// The one field that every command and report about an attempt has.
#[derive(Deserialize)]
struct Fields {
    attempt: Option<AttemptId>,
}

impl Unreadable {
    /// Looks into `bytes`, which failed to decode for this cause.
    pub fn of(bytes: &[u8], cause: &std::io::Error) -> Self {
        let (version, variant) = match decode::<Greeting<AnyVariant>>(bytes) {
            Ok(greeting) => (Some(greeting.version), Some(greeting.request)),
            Err(_) => (None, decode(bytes).ok()),
        };
        let (kind, attempt) = match variant {
            Some(AnyVariant::Bare(kind)) => (Some(kind), None),
            Some(AnyVariant::WithFields(mut variants)) => match variants.pop_first() {
                Some((kind, fields)) => (Some(kind), fields.attempt),
                None => (None, None),
            },
            None => (None, None),
        };
        Unreadable { kind, attempt, version, cause: format!("{:.300}", cause.to_string()) }
    }

    fn subject(&self) -> String {
        let mut subject = match &self.kind {
            Some(kind) => format!("the message `{kind:.80}`"),
            None => "a message".into(),
        };
        if let Some(attempt) = self.attempt {
            subject += &format!(" about {attempt}");
        }
        if let Some(version) = self.version {
            subject += &format!(" of protocol version {version}");
        }
        subject
    }
}
