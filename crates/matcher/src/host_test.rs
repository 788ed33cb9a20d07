//! Questions about one host, for a planner that changes hosts between two cycles.

use fearless_simd::Level;
use model::{HostIndex, ResourceId, Schema, Snapshot, Units, builtin};
use resreq::{Comparison, Condition, Quantity};

use crate::source::Strip;

/// A condition, ready to be asked of single hosts. It never changes, so threads can share it.
#[derive(Clone, Debug)]
pub struct HostTest(Test);

#[derive(Clone, Debug)]
enum Test {
    /// The usual case, with nothing left to look up.
    Threshold(ResourceId, Comparison, f64),
    General(Box<Quantity>, Units),
}

impl HostTest {
    /// For snapshots of this schema.
    pub fn new(condition: &Condition, schema: &Schema, units: Units) -> Self {
        if let Condition::Compare { left: Quantity::Resource(name), comparison, right } = condition
            && let Some((id, bound)) =
                schema.find(name).filter(|id| !builtin::RUN_QUEUES.contains(id)).zip(right.constant())
        {
            return HostTest(Test::Threshold(id, *comparison, bound * units.of(id).unwrap_or(1.0)));
        }
        HostTest(Test::General(Box::new(Quantity::Truth(Box::new(condition.clone()))), units))
    }

    /// Whether the condition is true of the host.
    #[inline]
    pub fn passes(&self, snapshot: &Snapshot, host: HostIndex) -> bool {
        match &self.0 {
            Test::Threshold(id, comparison, bound) => snapshot.cells(*id)[host.index()]
                .partial_cmp(bound)
                .is_some_and(|ordering| comparison.accepts(ordering)),
            Test::General(truth, units) => {
                let mut value = [0.0];
                Strip { snapshot, units: *units, level: Level::baseline(), start: host.index() }
                    .quantity(truth, &mut value);
                value[0] == 1.0
            }
        }
    }
}

/// A word by which hosts sort under one key of an order: smaller is better.
pub fn sort_key(snapshot: &Snapshot, resource: ResourceId, reversed: bool, host: HostIndex) -> u64 {
    let mut value = [0.0];
    Strip { snapshot, units: Units::default(), level: Level::baseline(), start: host.index() }
        .sort_value(resource, &mut value);
    crate::cycle::sortable(value[0], crate::buckets::SortKey::new(snapshot.schema(), resource, reversed).descending)
}
