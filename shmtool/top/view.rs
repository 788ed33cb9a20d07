//! What `top` shows, apart from how.

use anyhow::Result;
use cli::Cluster;
use model::{HostIndex, Kind, ResourceId, Snapshot, builtin::*};
use resreq::order::{Key, Order};

const USUAL_COLUMNS: [ResourceId; 9] = [UT, R15S, R1M, PG, IO, MEM, SWP, TMP, SLOTS];

pub struct View<'a> {
    pub cluster: &'a Cluster,
    pub snapshot: Snapshot,
    /// Why the snapshot could not be renewed. While this is set, it is not to be shown.
    pub outage: Option<String>,
    /// Where a scheduler runs on this host.
    pub board: Option<board::Board>,
    pub filter: String,
    pub filter_fault: Option<String>,
    /// The last filter that could be read, which stays in force while another is being typed.
    sound_filter: String,
    pub is_typing: bool,
    pub columns: Vec<ResourceId>,
    /// The column that colours the map and sorts the list.
    column: usize,
    pub is_reversed: bool,
    pub scroll: usize,
    /// The hosts that pass the filter, in the list's order.
    pub hosts: Vec<HostIndex>,
}

impl<'a> View<'a> {
    pub fn new(cluster: &'a Cluster, snapshot: Snapshot, filter: String) -> Self {
        let (outage, filter_fault, sound_filter, columns, hosts) = Default::default();
        let mut view = View {
            cluster,
            snapshot,
            outage,
            board: None,
            filter,
            filter_fault,
            sound_filter,
            is_typing: false,
            columns,
            column: 0,
            is_reversed: false,
            scroll: 0,
            hosts,
        };
        view.select();
        view
    }

    pub fn show(&mut self, snapshot: Result<Snapshot>) {
        self.outage = snapshot.map(|snapshot| self.snapshot = snapshot).err().map(|error| format!("{error:#}"));
        self.select();
    }

    pub fn sort_column(&self) -> ResourceId {
        self.columns[self.column % self.columns.len()]
    }

    pub fn step_column(&mut self, step: isize) {
        self.column = (self.column as isize + step).rem_euclid(self.columns.len() as isize) as usize;
    }

    pub fn select(&mut self) {
        let own =
            self.snapshot.schema().public().filter(|(id, resource)| !id.is_builtin() && resource.kind == Kind::Number);
        let held =
            USUAL_COLUMNS.into_iter().chain(own.map(|(id, _)| id)).filter(|&id| self.snapshot.count_defined(id) > 0);
        self.columns = Some(held.collect::<Vec<_>>()).filter(|held| !held.is_empty()).unwrap_or(vec![UT]);
        let matching = self.matching(&self.filter);
        self.filter_fault = matching.as_ref().err().map(ToString::to_string);
        if matching.is_ok() {
            self.sound_filter.clone_from(&self.filter);
        }
        self.hosts = matching.or_else(|_| self.matching(&self.sound_filter)).unwrap_or_default();
        self.scroll = self.scroll.min(self.hosts.len().saturating_sub(1));
    }

    /// The busiest come first, as in any `top`, unless the filter has an order of its own.
    fn matching(&self, filter: &str) -> Result<Vec<HostIndex>> {
        let key =
            Key { resource: self.snapshot.schema()[self.sort_column()].name.clone(), reversed: !self.is_reversed };
        let requirement = resreq::read(filter, &self.cluster.context(&self.snapshot, None)?)?;
        Ok(matcher::list(&self.snapshot, self.cluster.units, requirement, &Order { keys: vec![key], per_job: false })?)
    }
}
