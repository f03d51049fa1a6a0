//! Keeps the shim's one descriptor out of the way of the program's, in the leader.

use linux_raw_sys::general::RLIMIT_NOFILE;

use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::task::Process;

/// Moves it up before the program's reach it, as far as the limit allows.
#[inline]
pub fn keep_clear_of(process: &Process, fd: i32) {
    const MARGIN: i32 = 16;
    let socket = process.monitor_socket.load(Relaxed);
    if (socket - MARGIN..socket).contains(&fd) {
        let [soft, hard] = sys::limit(RLIMIT_NOFILE);
        let wanted = (2 * socket as u64).min(soft).min(hard.saturating_sub(1));
        if wanted > socket as u64 {
            let _ = move_to(process, wanted);
        }
    }
}

/// To the first free number from `lowest` on, which may be past the soft limit.
pub fn move_to(process: &Process, lowest: u64) -> Result<(), Errno> {
    let moved = sys::without_soft_limit(|| sys::dup_from(process.monitor_socket.load(Relaxed), lowest))?;
    drop(Fd(process.monitor_socket.swap(moved as i32, Relaxed)));
    Ok(())
}
