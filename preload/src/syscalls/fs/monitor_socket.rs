//! Keeps the shim's descriptors out of the way of the program's, in the leader.
//!
//! It has one all the time, and a few more during a fork, an exec or an `mmap`. These lie between the soft
//! `RLIMIT_NOFILE` and the hard one, so the shim keeps a gap there, which the program is not shown.

use linux_raw_sys::general::RLIMIT_NOFILE;

use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::task::{DescriptorLimit, Process};

/// Moves it up before the program's reach it, as far as the limit allows.
#[inline]
pub fn keep_clear_of(process: &Process, fd: i32) {
    const MARGIN: i32 = 16;
    let socket = process.monitor_socket.load(Relaxed);
    if (socket - MARGIN..socket).contains(&fd) {
        let wanted = (2 * socket as u64).min(keep_spare(process, 2 * socket as u64));
        if wanted > socket as u64 {
            let _ = move_to(process, wanted);
        }
    }
}

/// To the first free number from `lowest` on, which may be past the soft limit.
pub fn move_to(process: &Process, lowest: u64) -> Result<(), Errno> {
    if process.shares_descriptors.load(Relaxed) {
        // The other process would lose it.
        return Err(Errno(EBUSY));
    }
    let moved = sys::without_soft_limit(|| sys::dup_from(process.monitor_socket.load(Relaxed), lowest))?;
    drop(Fd(process.monitor_socket.swap(moved as i32, Relaxed)));
    Ok(())
}

/// The most that the shim has at once.
fn spare(process: &Process) -> u64 {
    4 + u64::from(process.settings.followers.max(1))
}

/// As the program has set it, unless an outsider has set another since.
pub fn shown_limit(process: &Process) -> [u64; 2] {
    let (now, DescriptorLimit { shown, real }) = (sys::limit(RLIMIT_NOFILE), *process.descriptor_limit.lock());
    if now == real { shown } else { now }
}

pub fn set_limit(process: &Process, shown @ [soft, hard]: [u64; 2]) -> Result<u64, Errno> {
    /// A limit below this is a sandbox, and must hold for a hijacked shim too.
    const LEAST: u64 = 4;
    let (mut real, before) = ([soft, hard.saturating_add(spare(process))], shown_limit(process));
    if hard < LEAST || soft > hard || sys::set_limit(RLIMIT_NOFILE, &real).is_err() {
        if (before[1] + 1..=sys::limit(RLIMIT_NOFILE)[1]).contains(&hard) && soft <= hard {
            return Err(Errno(EPERM));
        }
        real = shown;
        sys::set_limit(RLIMIT_NOFILE, &real)?;
    }
    *process.descriptor_limit.lock() = DescriptorLimit { shown, real };
    let socket = process.monitor_socket.load(Relaxed) as u64;
    if socket < soft && soft <= 4 * socket {
        let _ = move_to(process, soft);
    }
    Ok(0)
}

/// The program's descriptors may soon reach `end`. If the hard limit could not be raised, the gap must come out of
/// the soft one. Returns that.
fn keep_spare(process: &Process, end: u64) -> u64 {
    /// With fewer, the program would miss them more than it could use a fork.
    const LEAST: u64 = 16;
    let ([soft, hard], shown) = (sys::limit(RLIMIT_NOFILE), shown_limit(process));
    let real = [hard.saturating_sub(spare(process)), hard];
    if soft <= real[0] || end < real[0] {
        return soft;
    }
    let real = [[soft, hard + spare(process)], real]
        .into_iter()
        .find(|real| real[0] >= LEAST && sys::set_limit(RLIMIT_NOFILE, real).is_ok());
    real.inspect(|real| *process.descriptor_limit.lock() = DescriptorLimit { shown, real: *real });
    real.map_or(soft.min(hard.saturating_sub(1)), |[soft, _]| soft)
}
