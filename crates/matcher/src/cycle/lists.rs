//! The hosts in each list of string values, for strings with too many values to give each a table.

use ahash::AHashMap;
use model::{HostIndex, ResourceId, builtin};

use super::{Inputs, Phase};

#[derive(Debug, Default)]
pub struct Lists {
    /// By list.
    pub hosts: Vec<Vec<HostIndex>>,
    /// For each listed string but `hname`: the hosts, sorted by their cells.
    postings: AHashMap<ResourceId, Vec<(u64, HostIndex)>>,
}

impl Lists {
    pub(super) fn fill(&mut self, inputs: Inputs) {
        let (snapshot, lists) = (inputs.first_strip.snapshot, &inputs.plan.lists);
        let is_stale = |resource| inputs.is_new_roster || snapshot.schema()[resource].dynamic;
        self.hosts.resize(lists.len(), Vec::new());
        self.postings.values_mut().for_each(Vec::clear);
        inputs.clocks.time(Phase::Terms, || {
            for (list, hosts) in lists.iter().zip(&mut self.hosts).filter(|(list, _)| is_stale(list.resource)) {
                hosts.clear();
                if list.resource == builtin::HNAME {
                    hosts.extend(list.values.iter().filter_map(|name| snapshot.roster.find(name)));
                    continue;
                }
                let postings = self.postings.entry(list.resource).or_default();
                if postings.is_empty() {
                    postings
                        .extend(snapshot.cells(list.resource).iter().map(|cell| cell.to_bits()).zip(snapshot.hosts()));
                    postings.sort_unstable();
                }
                for wanted in list.values.iter().filter_map(|value| snapshot.strings.cell(value)).map(f64::to_bits) {
                    let from = &postings[postings.partition_point(|(cell, _)| *cell < wanted)..];
                    hosts.extend(from.iter().take_while(|(cell, _)| *cell == wanted).map(|(_, host)| host));
                }
            }
        });
    }
}
