//! What Loadstone's programs share: which cluster is meant, how results are printed, and how a program ends.

mod cluster;
mod describe;
mod exit;
mod machine;
mod output;

pub use cluster::{CONTROL_SOCKET, Cluster, ClusterChoice, RELAY_SOCKET};
pub use describe::{kind_in_words, resource_json, statuses};
pub use exit::{Reported, finish, start_log};
pub use machine::{minute_of_week, this_host};
pub use output::{Align, JsonObject, JsonValue, Output, Table, plural, printable};
