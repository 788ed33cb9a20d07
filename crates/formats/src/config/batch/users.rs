//! The names in lists of users, which may be users, groups of lsb.users, or UNIX groups.

use model::policy::NameList;
use nix::unistd::{Group, User};

use super::{Reader, name_list};

/// What a name in a list of users stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Named {
    User,
    Group,
    Nothing,
}

impl Reader<'_> {
    /// Reads a list of users. `place` says where it stands, for a warning.
    pub(super) fn user_list(&mut self, text: &str, place: &str) -> Result<NameList, String> {
        let list = name_list(text)?;
        let words = text.split(|c: char| c.is_whitespace() || "()~".contains(c));
        let with_slash: Vec<_> = words.filter_map(|word| word.strip_suffix('/')).collect();
        for item in list.0.iter().filter(|item| !item.is_catch_all() && item.name != "none" && !item.name.contains('*'))
        {
            self.look_up_user(&item.name, with_slash.contains(&item.name.as_str()), place);
        }
        Ok(list)
    }

    /// As in LSF, a name that is both a user and a UNIX group is the user, unless a `/` follows it.
    pub(super) fn look_up_user(&mut self, name: &str, has_slash: bool, place: &str) -> Named {
        if self.policy.user_groups.contains_key(name) || self.policy.unix_groups.iter().any(|group| group == name) {
            return Named::Group;
        }
        if !has_slash && let Some(&known) = self.known_users.get(name) {
            return known;
        }
        let named = if !has_slash && matches!(User::from_name(name), Ok(Some(_))) {
            Named::User
        } else if matches!(Group::from_name(name), Ok(Some(_))) {
            self.policy.unix_groups.push(name.into());
            Named::Group
        } else {
            self.unknown_users.push(format!("`{name}` in {place}"));
            Named::Nothing
        };
        self.known_users.insert(name.into(), named);
        named
    }

    /// One line for the names that stand for nothing. They are still taken for users, who may exist on other hosts.
    pub(super) fn unknown_users_warning(&self) -> Option<String> {
        const MAX_NAMED: usize = 20;
        let named = self.unknown_users.get(..MAX_NAMED).unwrap_or(&self.unknown_users).join(", ");
        let rest = match self.unknown_users.len().saturating_sub(MAX_NAMED) {
            0 => String::new(),
            more => format!(", and {more} more"),
        };
        (!named.is_empty()).then(|| format!("no user or group on this host has these names: {named}{rest}"))
    }
}
