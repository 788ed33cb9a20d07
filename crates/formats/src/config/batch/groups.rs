//! Groups of hosts and of users.

use ahash::AHashSet;
use model::{
    Text,
    policy::{Groups, ListItem, NameList},
};

use super::{Row, name_list};

/// Adds a group, which may name only those before it, so that none can hold itself. `named` has every name in a group.
pub fn add_group(
    groups: &mut Groups,
    named: &mut AHashSet<Text>,
    row: &Row,
    [name_column, members_column]: [&str; 2],
) -> Result<(), String> {
    const MOST_NESTED_NAMES: usize = 2_000_000;
    fn weight(list: &NameList, groups: &Groups, depth: usize) -> usize {
        let nested = |item: &ListItem| {
            groups
                .get(&item.name)
                .map_or(1, |group| if depth == 0 { MOST_NESTED_NAMES } else { weight(group, groups, depth - 1) })
        };
        list.0
            .iter()
            .map(nested)
            .try_fold(0, |sum, more| Some(sum + more).filter(|sum| *sum < MOST_NESTED_NAMES))
            .unwrap_or(MOST_NESTED_NAMES)
    }
    let name = row.get(name_column).ok_or_else(|| format!("this row has no {name_column}"))?;
    let members = name_list(row.get(members_column).unwrap_or("none"))?;
    named.extend(members.0.iter().map(|item| item.name.clone()));
    if groups.contains_key(name) || ["all", "others", "none"].contains(&name) || named.contains(name) {
        return Err(format!("`{name}` is already in use: a group is defined once, and before any group that holds it"));
    }
    if weight(&members, groups, 32) >= MOST_NESTED_NAMES {
        return Err(format!("`{name}` nests more than 32 deep, or holds more than {MOST_NESTED_NAMES} names"));
    }
    groups.insert(name.into(), members);
    Ok(())
}
