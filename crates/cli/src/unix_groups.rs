//! Users' UNIX groups, for the lists and limits that name one.

use std::{
    collections::HashMap,
    ffi::CString,
    sync::{Arc, Mutex},
};

use model::Text;
use nix::unistd::{Gid, Group, User, getgrouplist};
use planner::UnixGroups;

/// Asks the system about each user once. It asks for the user's groups and not for the group's members, since a group
/// does not list those whose primary group it is.
#[derive(Debug)]
pub struct SystemGroups {
    /// The groups that the configuration names.
    named: Vec<(Text, Gid)>,
    by_user: Mutex<HashMap<Text, Arc<[Text]>>>,
}

impl SystemGroups {
    pub fn new(names: &[Text]) -> Self {
        let named = names.iter().filter_map(|name| Some((name.clone(), Group::from_name(name).ok()??.gid)));
        SystemGroups { named: named.collect(), by_user: Mutex::default() }
    }

    /// Nothing if the system does not know the user, or does not answer.
    fn look_up(&self, user: &str) -> Option<Arc<[Text]>> {
        let primary = User::from_name(user).ok()??.gid;
        let all = getgrouplist(&CString::new(user).ok()?, primary).ok()?;
        Some(self.named.iter().filter(|(_, gid)| all.contains(gid)).map(|(name, _)| name.clone()).collect())
    }
}

impl UnixGroups for SystemGroups {
    fn of(&self, user: &str) -> Arc<[Text]> {
        let mut by_user = self.by_user.lock().expect("nothing panics while it holds the lock");
        if !by_user.contains_key(user)
            && let Some(groups) = self.look_up(user)
        {
            by_user.insert(user.into(), groups);
        }
        by_user.get(user).cloned().unwrap_or_default()
    }
}
