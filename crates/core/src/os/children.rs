//! Reaps the core's children, and keeps the statuses that someone has asked for. Runs share one core in a daemon.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::WaitOptions;
use tokio::io::unix::AsyncFd;

thread_local! {
    static STATUSES: RefCell<HashMap<u32, Option<i32>>> = RefCell::default();
}

/// Keeps one process's latest status until it is dropped.
pub struct Child(pub u32);

impl Child {
    pub fn new(pid: u32) -> Self {
        STATUSES.with_borrow_mut(|statuses| statuses.insert(pid, None));
        Self(pid)
    }

    /// Forgets a stop or a continuation that has been acted on.
    pub fn forget_pause(&self) {
        let is_pause = |status: &mut i32| libc::WIFSTOPPED(*status) || libc::WIFCONTINUED(*status);
        STATUSES.with_borrow_mut(|statuses| statuses.get_mut(&self.0)?.take_if(is_pause));
    }

    /// What has become of it. Always `None` for a process that another reaps.
    pub fn status(&self) -> Option<i32> {
        reap();
        STATUSES.with_borrow(|statuses| *statuses.get(&self.0)?)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        STATUSES.with_borrow_mut(|statuses| statuses.remove(&self.0));
    }
}

pub fn reap() {
    while let Ok(Some((pid, status))) =
        rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED)
    {
        let pid = pid.as_raw_nonzero().get() as u32;
        STATUSES.with_borrow_mut(|statuses| statuses.get_mut(&pid).map(|place| *place = Some(status.as_raw())));
    }
}

/// Whether any process is stopped at this moment, by a signal or a debugger.
pub fn is_stopped(pid: u32) -> bool {
    let status = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    matches!(status.rsplit(|byte| *byte == b')').next(), Some([b' ', b'T' | b't', ..]))
}

/// What a thread of any process is doing.
#[derive(Clone, Copy)]
pub struct ThreadState {
    /// It waits in the kernel for something to happen.
    pub is_asleep: bool,
    /// Its processor time so far.
    pub used: Duration,
}

impl ThreadState {
    pub fn of(pid: u32, tid: u32) -> Option<Self> {
        /// `USER_HZ` is 100 on every architecture that mvx runs on.
        const TICK: Duration = Duration::from_millis(10);
        let status = std::fs::read(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
        let fields: Vec<_> =
            str::from_utf8(status.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().collect();
        let time = |field: usize| TICK.checked_mul(fields.get(field)?.parse().ok()?);
        Some(Self { is_asleep: fields.first() == Some(&"S"), used: time(11)? + time(12)? })
    }
}

/// Says whether the kernel may merge equal pages of this process, and of those that it starts from now on.
#[allow(unsafe_code)]
pub fn allow_merging(is_allowed: bool) -> nix::Result<()> {
    let [value, unused] = [is_allowed, false].map(libc::c_ulong::from);
    // SAFETY: the call takes only integers, and merging does not change what a page holds.
    nix::Error::result(unsafe { libc::prctl(libc::PR_SET_MEMORY_MERGE, value, unused, unused, unused) }).map(drop)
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
