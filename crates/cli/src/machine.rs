//! The name and the wall clock of the machine that a program runs on.

use anyhow::Result;
use model::HostName;

/// This machine's name.
pub fn this_host() -> Result<HostName> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().parse()?)
}

/// The minutes since the start of Sunday, local time.
pub fn minute_of_week() -> u32 {
    let now = jiff::ZonedDateTime::now();
    (now.weekday().to_sunday_zero_offset() as u32 * 24 + now.hour() as u32) * 60 + now.minute() as u32
}

/// The name of the account that runs this program, or else its uid.
pub fn this_user() -> model::Text {
    let uid = nix::unistd::geteuid();
    nix::unistd::User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name).into()
}
