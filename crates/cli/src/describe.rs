//! Resources as commands show them.

use model::{Better, Kind, Resource};
use serde_json::json;

/// For example `dynamic number, less is better`.
pub fn kind_in_words(resource: &Resource) -> String {
    let direction = better(resource).map(|better| format!(", {better} is better")).unwrap_or_default();
    let exclusive = if resource.exclusive { ", exclusive on some hosts" } else { "" };
    let shared = if resource.shared { ", shared" } else { "" };
    format!("{} {}{direction}{shared}{exclusive}", if resource.dynamic { "dynamic" } else { "static" }, resource.kind)
}

/// The definition of a resource as a JSON object.
pub fn resource_json(resource: &Resource) -> serde_json::Value {
    let kind = resource.kind.to_string().to_lowercase();
    json!({"resource": resource.name, "kind": kind, "dynamic": resource.dynamic, "better": better(resource)})
}

fn better(resource: &Resource) -> Option<&'static str> {
    match (resource.kind, resource.better) {
        (Kind::Number, Better::More) => Some("more"),
        (Kind::Number, Better::Less) => Some("less"),
        _ => None,
    }
}

/// Each host's status, for counting. A host that is not a server need not report, so it is a `client` and never down.
pub fn statuses(snapshot: &model::Snapshot) -> impl Iterator<Item = &str> {
    snapshot.hosts().zip(snapshot.cells(model::builtin::STATUS)).filter_map(|(host, &cell)| {
        let is_client = snapshot.value(host, model::builtin::SERVER) == model::Value::Flag(false);
        if is_client { Some("client") } else { snapshot.strings.text(cell) }
    })
}
