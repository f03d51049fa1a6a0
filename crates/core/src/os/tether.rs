//! Ties a process's life to the core's.
//!
//! The core holds both ends of a pipe, each set to send the process `SIGKILL` when the other closes. That still
//! works after `setuid` and `setsid`, unlike a process group, and outlives the parent, unlike `PDEATHSIG`.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd};

use mvx_abi::control::{OWN_SIGNAL, RELAYED_CODE};
use rustix::process::{Pid, PidfdFlags};

use crate::job::Relayed;

const F_SETSIG: libc::c_int = 10;

/// Kills its process when dropped.
pub struct Tether {
    _pipe: (PipeReader, PipeWriter),
}

impl Tether {
    pub fn new(pid: u32) -> io::Result<Self> {
        let pipe = io::pipe()?;
        for end in [pipe.0.as_raw_fd(), pipe.1.as_raw_fd()] {
            for (command, value) in
                [(libc::F_SETOWN, pid as i32), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)]
            {
                // SAFETY: these commands take an integer.
                nix::errno::Errno::result(unsafe { libc::fcntl(end, command, value) })?;
            }
        }
        Ok(Self { _pipe: pipe })
    }
}

/// A descriptor that becomes readable when the process has ended.
pub fn watch(pid: u32) -> io::Result<OwnedFd> {
    Ok(rustix::process::pidfd_open(Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidInput)?, PidfdFlags::empty())?)
}

/// Also for real-time signals, which `nix` cannot name.
pub fn signal(pid: u32, signal: i32) {
    // SAFETY: the call takes only integers.
    unsafe { libc::kill(pid as i32, signal) };
}

/// Passes a signal on with its sender. Only a negative code may be sent in another's name, so the code of a plain
/// `kill` travels as `RELAYED_CODE`, which the shim takes back.
pub fn relay(pid: u32, Relayed { signal, code, sender, user, value }: Relayed) {
    let code = if code == libc::SI_QUEUE { code } else { RELAYED_CODE };
    let mut info = [0u64; 16];
    info[..4].copy_from_slice(&[signal as u64, (code as u32).into(), u64::from(user) << 32 | u64::from(sender), value]);
    // SAFETY: the kernel only reads the description, which is as large as a `siginfo`.
    if unsafe { libc::syscall(libc::SYS_rt_sigqueueinfo, pid, signal, &info) } != 0 {
        self::signal(pid, signal);
    }
}

/// Makes a thread enter its shim. The kernel checks that `tid` belongs to `pid`.
pub fn interrupt(pid: u32, tid: u32) {
    // SAFETY: the call takes only integers.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, OWN_SIGNAL) };
}
