//! What Loadstone's programs share: which cluster is meant, how results are printed, and how a program ends.

mod cluster;
mod describe;
mod exit;
mod output;

pub use cluster::{Cluster, ClusterChoice};
pub use describe::{kind_in_words, resource_json};
pub use exit::{Reported, finish, start_log};
pub use output::{Align, JsonObject, JsonValue, Output, Table, plural, printable};
