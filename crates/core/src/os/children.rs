//! Reaps the core's children, and keeps the statuses that someone has asked for. Runs share one core in a daemon.

use std::cell::RefCell;
use std::collections::HashMap;
use std::task::Waker;

use rustix::process::WaitOptions;

thread_local! {
    static STATUSES: RefCell<HashMap<u32, Option<i32>>> = RefCell::default();
/// For each thread that the core traces, who waits for it to stop.
static TRACEES: RefCell<HashMap<u32, Option<Waker>>> = RefCell::default(); }

/// From now on a stop of this thread wakes `waker`, and is no change of its process's status.
pub(super) fn watch_tracee(tid: u32, waker: Option<&Waker>) {
    TRACEES.with_borrow_mut(|tracees| tracees.insert(tid, waker.cloned()));
}

pub(super) fn forget_tracee(tid: u32) {
    TRACEES.with_borrow_mut(|tracees| tracees.remove(&tid));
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

    /// Its latest `wait` status. Always `None` for a process whose parent is not the core.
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
        match TRACEES.with_borrow(|tracees| tracees.get(&pid).cloned()).filter(|_| status.stopped()) {
            Some(waker) => waker.into_iter().for_each(Waker::wake),
            None => {
                _ = STATUSES
                    .with_borrow_mut(|statuses| statuses.get_mut(&pid).map(|slot| *slot = Some(status.as_raw())))
            }
        }
    }
}

/// Says whether the kernel may merge equal pages of this process, and of those that it starts from now on.
#[allow(unsafe_code)]
pub fn allow_merging(is_allowed: bool) -> nix::Result<()> {
    let [value, unused] = [is_allowed, false].map(libc::c_ulong::from);
    // SAFETY: the call takes only integers, and merging does not change what a page holds.
    nix::Error::result(unsafe { libc::prctl(libc::PR_SET_MEMORY_MERGE, value, unused, unused, unused) }).map(drop)
}
