//! Sends and receives signals, and ties the life of a process to the core's.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use mvx_abi::control::{OWN_SIGNAL, RELAYED_CODE};
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use tokio::io::unix::AsyncFd;

use super::stored_fd::StoredFd;
use crate::model::RelayedSignal;

const F_SETSIG: libc::c_int = 10;

/// Kills a process when this is dropped, or when the core dies.
///
/// The core holds both ends of a pipe, each set to send the process `SIGKILL` when the other closes. That still
/// works after `setuid` and `setsid`, unlike a process group, and outlives the parent, unlike `PDEATHSIG`.
pub struct KillPipe {
    _ends: [StoredFd; 2],
}

impl KillPipe {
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
        Ok(Self { _ends: [StoredFd::new(pipe.0)?, StoredFd::new(pipe.1)?] })
    }
}

/// Also for real-time signals, which `nix` cannot name.
pub fn kill(pid: u32, signal: i32) {
    // SAFETY: the call takes only integers.
    unsafe { libc::kill(pid as i32, signal) };
}

/// Passes a signal on with its sender. Only a negative code may be sent in another's name, so the code of a plain
/// `kill` travels as `RELAYED_CODE`, which the shim takes back.
pub fn relay(pid: u32, RelayedSignal { signal, code, sender, user, value }: RelayedSignal) {
    let code = if code == libc::SI_QUEUE { code } else { RELAYED_CODE };
    let mut info = [0u64; 16];
    info[..4].copy_from_slice(&[signal as u64, (code as u32).into(), u64::from(user) << 32 | u64::from(sender), value]);
    // SAFETY: the kernel only reads the description, which is as large as a `siginfo`.
    if unsafe { libc::syscall(libc::SYS_rt_sigqueueinfo, pid, signal, &info) } != 0 {
        kill(pid, signal);
    }
}

/// Makes a thread enter its shim. The kernel checks that `tid` belongs to `pid`.
pub fn interrupt(pid: u32, tid: u32) {
    // SAFETY: the call takes only integers.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, OWN_SIGNAL) };
}

/// Blocks a set of signals, and gives them as they come.
pub struct Signals(AsyncFd<OwnedFd>, SignalFd);

impl Signals {
    pub fn new(set: SigSet) -> io::Result<Self> {
        set.thread_block()?;
        let signals = SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Self(super::readable(signals.as_fd().try_clone_to_owned()?)?, signals))
    }

    /// The signal and its sender.
    pub fn try_next(&self) -> Option<(i32, u32)> {
        self.1.read_signal().ok().flatten().map(|info| (info.ssi_signo as i32, info.ssi_pid))
    }

    pub async fn next(&self) -> (i32, u32) {
        loop {
            let Ok(mut ready) = self.0.readable().await else { return std::future::pending().await };
            match self.try_next() {
                Some(signal) => return signal,
                None => ready.clear_ready(),
            }
        }
    }
}
