//! The machine that a program runs on: its name, wall clock, accounts and limits.

use anyhow::Result;
use jobs::Millis;
use model::HostName;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// This machine's name.
pub fn this_host() -> Result<HostName> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().parse()?)
}

/// The minutes since the start of Sunday, local time.
pub fn minute_of_week() -> u32 {
    let now = jiff::ZonedDateTime::now();
    (now.weekday().to_sunday_zero_offset() as u32 * 24 + now.hour() as u32) * 60 + now.minute() as u32
}

/// The time now.
pub fn now_millis() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

fn local_time(at: Millis, format: &str) -> String {
    let at = jiff::Timestamp::from_millisecond(at).unwrap_or_default();
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// `Jan  2 06:00`
pub fn short_time(at: Millis) -> String {
    local_time(at, "%b %e %H:%M")
}

/// `Sat Jan  2 06:00:37`
pub fn long_time(at: Millis) -> String {
    local_time(at, "%a %b %e %H:%M:%S")
}

/// Lets this process have as many open files as it may, and says how many that is.
pub fn raise_file_limit() -> Result<usize> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    Ok(most as usize)
}

/// The name of an account, or else its uid.
pub fn user_name(uid: u32) -> model::Text {
    nix::unistd::User::from_uid(uid.into()).ok().flatten().map_or(uid.to_string(), |user| user.name).into()
}

/// The name of the account that runs this program.
pub fn this_user() -> model::Text {
    user_name(nix::unistd::geteuid().as_raw())
}
