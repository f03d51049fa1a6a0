//! Starts a core by running the calling program again. That way the library needs nothing installed.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

/// Holds `MODE:SOCKET` in a process that is to become a core.
pub const MODE_VARIABLE: &str = "MVX_CORE_ROLE";
/// The modes are also the processes' names. They lack "mvx", so that `pkill mvx` reaches the program only once,
/// through `mvx exec`.
pub const SUPERVISOR: &str = "monitor-core";
pub const PEER: &str = "monitor-peer";

/// Starts a core in `mode`, after `configure` has set its standard streams, and returns the socket to it.
pub fn spawn(mode: &str, configure: impl FnOnce(&mut Command)) -> io::Result<(Child, UnixStream)> {
    // A closed standard stream must stay closed for the program.
    let above_streams = |end: UnixStream| rustix::io::fcntl_dupfd_cloexec(end, 3);
    let (near, far) = UnixStream::pair()?;
    let (near, far) = (above_streams(near)?, above_streams(far)?);
    let mut command = Command::new("/proc/self/exe");
    command.arg0(mode).env(MODE_VARIABLE, format!("{mode}:{}", far.as_raw_fd()));
    configure(&mut command);
    // SAFETY: the closure makes only calls that are safe after a fork.
    unsafe {
        command.pre_exec(move || Ok(rustix::io::fcntl_setfd(&far, rustix::io::FdFlags::empty())?));
    }
    Ok((command.spawn()?, near.into()))
}
