//! What Loadstone's programs share: which cluster is meant, how results are printed, and how a program ends.

mod batch;
mod cluster;
mod describe;
mod exit;
mod machine;
mod manual;
mod output;
mod scheduler;
mod socket;
mod tables;
mod unix_groups;

pub use batch::{SchedulerState, Standing, now, pending_json, pending_lines, reason_lines, refused, warn};
pub use cluster::{CONTROL_SOCKET, Cluster, ClusterChoice, RELAY_SOCKET};
pub use describe::{kind_in_words, resource_json, statuses};
pub use exit::{Reported, WrongCall, finish, start_log};
pub use machine::{
    long_time, minute_of_week, now_millis, raise_file_limit, short_time, this_host, this_user, user_name,
};
pub use manual::Manual;
pub use output::{Align, JsonObject, JsonValue, Output, Table, plural, printable};
pub use scheduler::{InDoubt, SCHEDULER_SOCKET, TUNNEL_SOCKET};
pub use socket::Socket;
pub use tables::Tables;
