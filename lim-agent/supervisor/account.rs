//! The user whom a job runs as.

use std::{ffi::CString, path::PathBuf};

use anyhow::{Context, Result, ensure};
use jobs::Submitted;
use nix::unistd::{self, Gid, Uid, User};

#[derive(Clone)]
pub struct Account {
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
    pub home: PathBuf,
}

impl Account {
    pub fn own() -> Self {
        let (uid, groups) = (unistd::geteuid(), unistd::getgroups().unwrap_or_default());
        let home = User::from_uid(uid).ok().flatten().map_or("/".into(), |user| user.dir);
        Account { name: cli::this_user().into(), uid, gid: unistd::getegid(), groups, home }
    }

    /// The account of a job's owner, if that is not this one.
    pub fn other_for(&self, job: &Submitted) -> Result<Option<Account>> {
        let look_up = || {
            ensure!(self.uid.is_root(), "this host's agent is not root, so it runs only the jobs of `{}`", self.name);
            let user =
                User::from_name(job.user())?.with_context(|| format!("this host has no user `{}`", job.user()))?;
            let groups = unistd::getgrouplist(&CString::new(job.user())?, user.gid)?;
            Ok(Account { name: user.name, uid: user.uid, gid: user.gid, groups, home: user.dir })
        };
        let other = (job.user() != self.name).then(look_up).transpose()?;
        ensure!(
            job.may_be_root || !other.as_ref().unwrap_or(self).uid.is_root(),
            "`{}` is root on this host",
            job.user()
        );
        Ok(other)
    }

    /// Touches files with the rights of `other`, and no more. That user still cannot signal this process.
    pub fn acting_for<T>(&self, other: Option<&Account>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(other) = other else { return work() };
        let switch = || {
            unistd::setgroups(&other.groups)
                .and_then(|()| unistd::setegid(other.gid))
                .and_then(|()| unistd::seteuid(other.uid))
        };
        let outcome = switch().with_context(|| format!("cannot become `{}`", other.name)).and_then(|()| work());
        unistd::seteuid(self.uid).and(unistd::setegid(self.gid)).and(unistd::setgroups(&self.groups))?;
        outcome
    }
}
