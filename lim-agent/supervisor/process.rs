//! The system calls that have no safe wrapper.

#![expect(unsafe_code)]

use std::{
    ffi::CString,
    fs::File,
    io,
    os::unix::{
        ffi::OsStrExt,
        net::UnixStream,
        process::{CommandExt, ExitStatusExt},
    },
    path::Path,
    process::{Command, ExitStatus},
};

use jobs::Status;
use nix::{
    sys::{
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigHandler, SigSet, Signal},
    },
    unistd,
};

use super::account::Account;

/// Two cannot be changed, and Rust's runtime needs the others, which it puts back for each program that it starts.
const KEEP_THEIR_ACTIONS: [Signal; 5] =
    [Signal::SIGKILL, Signal::SIGSTOP, Signal::SIGPIPE, Signal::SIGSEGV, Signal::SIGBUS];

/// Closes the files that the agent was started with, which a job of another user must not get. Call it first of all.
pub fn close_inherited_files() -> io::Result<()> {
    let files: Vec<i32> =
        std::fs::read_dir("/proc/self/fd")?.filter_map(|file| file.ok()?.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: nothing in this process owns any of them yet, and the listing's own is closed already.
    files.into_iter().filter(|&file| file > 2).for_each(|file| _ = unsafe { libc::close(file) });
    Ok(())
}

/// Leaves the agent's session and its ways with signals. The stream gets a byte whenever a child has exited.
pub fn become_supervisor() -> io::Result<UnixStream> {
    unistd::setsid()?;
    prctl::set_child_subreaper(true)?;
    prctl::set_name(c"job-supervisor")?;
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&nothing).and(unistd::dup2_stdout(&nothing))?;
    // Jobs would inherit what `nohup` or a shell's `&` has the agent ignore.
    for signal in Signal::iterator().filter(|signal| !KEEP_THEIR_ACTIONS.contains(signal)) {
        // SAFETY: the default action runs none of our code.
        unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) }?;
    }
    SigSet::empty().thread_set_mask()?;
    let (exits, writer) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(libc::SIGCHLD, writer)?;
    Ok(exits)
}

/// Has a command give up root for good, and only then enter its folder, which root may be barred from.
pub fn run_as(command: &mut Command, account: &Account, folder: &Path) -> io::Result<()> {
    let (Account { uid, gid, groups, .. }, folder) = (account.clone(), CString::new(folder.as_os_str().as_bytes())?);
    let switch = move || {
        unistd::setgroups(&groups)?;
        unistd::setgid(gid)?;
        unistd::setuid(uid)?;
        Ok(unistd::chdir(folder.as_c_str())?)
    };
    // SAFETY: the supervisor has one thread, and the closure only makes system calls.
    unsafe { command.pre_exec(switch) };
    Ok(())
}

/// Sets a soft limit for this process and its later children, as far as the hard limit allows.
pub fn set_soft_limit(resource: Resource, limit: u64) -> io::Result<()> {
    let (soft, hard) = getrlimit(resource)?;
    if soft != limit.min(hard) {
        setrlimit(resource, limit.min(hard), hard)?;
    }
    Ok(())
}

/// A child that has ended, and what it used together with all that it had waited for.
pub struct EndedChild {
    pub pid: u32,
    pub status: Status,
    pub cpu_seconds: f64,
    /// The highest resident size of any one of them, mapped files included.
    pub peak_megabytes: f64,
}

pub enum Reaped {
    Child(EndedChild),
    /// There are children, and all live.
    NoneYet,
    NoChildren,
}

pub fn reap() -> Reaped {
    // SAFETY: all zeros is a valid `rusage`, and both pointers are to locals that outlive the call.
    let (pid, status, used) = unsafe {
        let (mut status, mut used) = (0, std::mem::zeroed::<libc::rusage>());
        (libc::wait4(-1, &mut status, libc::WNOHANG | libc::__WALL, &mut used), ExitStatus::from_raw(status), used)
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu_seconds = seconds(used.ru_utime) + seconds(used.ru_stime);
    let peak_megabytes = used.ru_maxrss as f64 / 1024.0;
    let status = status.code().map_or(Status::Signal(status.signal().unwrap_or(0)), Status::Code);
    match pid {
        0 => Reaped::NoneYet,
        ..0 => Reaped::NoChildren,
        _ => Reaped::Child(EndedChild { pid: pid as u32, status, cpu_seconds, peak_megabytes }),
    }
}
