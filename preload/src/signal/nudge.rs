//! Ends a blocked call with mvx's own signal, of which the program never hears.

use linux_raw_sys::general::{CLOCK_MONOTONIC, SI_TIMER};
use mvx_abi::control::OWN_SIGNAL;

use crate::arch::signal::SignalInfo;
use crate::prelude::*;
use crate::sys;

/// The value that comes with the signal.
pub(super) const NUDGE: u64 = u32::from_be_bytes(*b"nudg") as u64;

/// For the thread with the real id `tid`.
pub fn send(tid: u32) {
    let info = SignalInfo { signal: OWN_SIGNAL, code: SI_TIMER, value: NUDGE, ..SignalInfo::default() };
    let _ = sys::queue_for_thread(sys::real_pid(), tid, OWN_SIGNAL, &info.native());
}

/// Keeps interrupting the calling thread during `work`.
pub fn repeat_during<T>(work: impl FnOnce() -> T) -> Result<T, Errno> {
    let timer = sys::own_timer(CLOCK_MONOTONIC, NUDGE)?;
    let outcome = sys::repeat_timer(timer, Duration::from_micros(100)).map(|_| work());
    let _ = sys::timer_delete(timer);
    outcome
}
