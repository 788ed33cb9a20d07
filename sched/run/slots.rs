//! `MXJ` is the scheduler's to apply, but it is the agent that writes it into the tables, as `maxslots`.

use anyhow::Result;
use cli::Cluster;
use model::{Snapshot, builtin::*};
use planner::Rules;
use rpc::Reread;

/// Has the agent read lsb.hosts again, if the tables do not agree with `rules`.
pub fn publish(cluster: &Cluster, rules: &Rules, snapshot: &Snapshot) -> Result<()> {
    let is_stale = |host| {
        let number = |id| snapshot.value(host, id).number();
        number(MAXSLOTS)
            != rules.host_rows().slots_of(snapshot.name(host), snapshot.model_and_type(host), number(NCPUS))
    };
    if snapshot.feature(SERVER).iter().any(is_stale) {
        let agents = cluster.sockets(cli::CONTROL_SOCKET)?;
        // The call brings a runtime of its own, which this thread cannot enter.
        let call = move || agents.iter().try_for_each(|agent| rpc::request_reconfiguration(agent, Reread::Slots));
        std::thread::spawn(call).join().expect("the call does not panic")?;
    }
    Ok(())
}
