//! What Loadstone's programs share: which cluster is meant, how results are printed, and how a program ends.

mod batch;
mod cluster;
mod describe;
mod exit;
mod machine;
mod output;

pub use batch::{now, pending_json, pending_lines, refused, warn};
pub use cluster::{CONTROL_SOCKET, Cluster, ClusterChoice, RELAY_SOCKET};
pub use describe::{kind_in_words, resource_json, statuses};
pub use exit::{Reported, finish, start_log};
pub use machine::{minute_of_week, this_host, this_user};
pub use output::{Align, JsonObject, JsonValue, Output, Table, plural, printable};
