//! The messages of each released protocol version keep their bytes.
//!
//! Each line of `messages/version-N.txt` is a type and one message of it, in hexadecimal. A release adds lines for its
//! new messages, and never changes a line.

use jobs::{Payload, protocol::*};
use model::Text;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

type Reply<T> = Result<T, String>;

struct Pinned {
    kind: &'static str,
    bytes: Vec<u8>,
}

fn pinned() -> impl Iterator<Item = Pinned> {
    include_str!("messages/version-2.txt").lines().map(|line| {
        let (kind, digits) = line.split_once(' ').unwrap();
        Pinned { kind, bytes: hex::decode(digits).unwrap() }
    })
}

fn written_again<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Vec<u8> {
    jobs::encode(&jobs::decode::<T>(bytes).unwrap())
}

#[test]
fn every_pinned_message_is_read_and_written_as_it_was() {
    for (place, Pinned { kind, bytes }) in pinned().enumerate() {
        let write_again = match kind {
            "Greeting" => written_again::<Greeting>,
            "SupervisorHello" => written_again::<SupervisorHello>,
            "AgentCommand" => written_again::<AgentCommand>,
            "AgentReport" => written_again::<AgentReport>,
            "Receipts" => written_again::<Reply<Vec<Reply<Receipt>>>>,
            "Page" => written_again::<Reply<Page>>,
            "Controlled" => written_again::<Reply<Controlled>>,
            "Nothing" => written_again::<Reply<()>>,
            "Payload" => written_again::<Reply<Payload>>,
            "Board" => written_again::<Reply<board::Board>>,
            "Cycle" => written_again::<Reply<board::Cycle>>,
            "SchedulerState" => written_again::<Reply<cli::SchedulerState>>,
            "Hosts" => written_again::<Reply<Vec<Text>>>,
            "Warnings" => written_again::<Reply<Vec<String>>>,
            _ => panic!("line {} has the unknown type {kind}", place + 1),
        };
        let again = write_again(&bytes);
        let [old, new] = [&bytes, &again].map(|bytes| bytes.escape_ascii());
        assert!(again == bytes, "line {}:\n{old}\n{new}", place + 1);
    }
}

/// The variants of an enum, which serde lists when it meets one that it does not know.
fn variants_of<T: DeserializeOwned>() -> Vec<String> {
    let error = serde_json::from_value::<T>(json!("?")).err().unwrap().to_string();
    error.split('`').skip(3).step_by(2).map(String::from).collect()
}

fn variant_name(message: &Value) -> String {
    match message {
        Value::Object(fields) => fields.keys().next().unwrap().clone(),
        _ => message.as_str().unwrap().into(),
    }
}

fn pinned_variants<T: Serialize + DeserializeOwned>(kind: &str, pointer: &str) -> Vec<String> {
    let of_kind = pinned().filter(|message| message.kind == kind);
    let values = of_kind.map(|message| json!(jobs::decode::<T>(&message.bytes).unwrap()));
    values.map(|value| variant_name(value.pointer(pointer).unwrap())).collect()
}

#[test]
fn every_request_command_and_report_is_pinned() {
    for (variants, pinned) in [
        (variants_of::<Request>(), pinned_variants::<Greeting>("Greeting", "/request")),
        (variants_of::<AgentCommand>(), pinned_variants::<AgentCommand>("AgentCommand", "")),
        (variants_of::<AgentReport>(), pinned_variants::<AgentReport>("AgentReport", "")),
    ] {
        assert!(variants.len() > 4, "{variants:?}");
        for variant in variants {
            assert!(pinned.contains(&variant), "{variant} is not pinned");
        }
    }
}
