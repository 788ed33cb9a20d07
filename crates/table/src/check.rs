use ahash::AHashSet;
use shm::{Namespace, Segment};

use crate::{
    Error,
    directory::open_current,
    generation::{Generation, Member},
};

/// Reads every word of the cluster's tables that means something, and returns how many hosts they hold.
pub fn check(names: &Namespace) -> Result<usize, Error> {
    Ok(verified_members(&open_current(names)?)?.len())
}

/// The members of a generation, each of which the index finds in a slot of its own.
pub fn verified_members(tables: &Generation<impl AsRef<Segment>>) -> Result<Vec<Member>, Error> {
    let members = tables.members()?;
    let mut slots = AHashSet::new();
    for name in members.iter().map(|member| &member.host.name) {
        if !tables.look_up(name, name.key()).is_ok_and(|slot| slots.insert(slot)) {
            return Err(tables.damaged(format!("the index does not lead to host `{name}`")));
        }
    }
    Ok(members)
}
