//! What stands in for the vDSO's functions on a 64-bit architecture, and the way into its real clock.
#![allow(unsafe_code)]

use linux_raw_sys::general::*;

use super::{counter_traps, program_call};
use crate::prelude::*;

pub extern "C" fn as_call<const NUMBER: u32>(a: u64, b: u64, c: u64) -> i64 {
    // SAFETY: the program asked for just this call.
    unsafe { program_call(NUMBER, [a, b, c, 0]) }
}

/// libc first asks for the size of a generator's state, and goes back to the call if that fails.
pub extern "C" fn get_random(buffer: u64, length: u64, flags: u64, _: u64, state_size: u64) -> i64 {
    if state_size == u64::MAX { error(ENOSYS) } else { as_call::<__NR_getrandom>(buffer, length, flags) }
}

/// A way into the real `clock_gettime`, or 0.
pub static REAL_CLOCK: AtomicU64 = AtomicU64::new(0);

/// Reads a clock without entering the kernel, where the vDSO can.
#[inline]
pub fn vdso_clock(clock: u32) -> Option<[i64; 2]> {
    // For any other clock the vDSO would make the call itself.
    const SERVED: u32 =
        1 << CLOCK_REALTIME | 1 << CLOCK_MONOTONIC | 1 << CLOCK_MONOTONIC_RAW | 1 << CLOCK_BOOTTIME | COARSE;
    const COARSE: u32 = 1 << CLOCK_REALTIME_COARSE | 1 << CLOCK_MONOTONIC_COARSE;
    let (function, mut time) = (REAL_CLOCK.load(Relaxed), [0; 2]);
    let served = if counter_traps() { COARSE } else { SERVED };
    if function == 0 || served.checked_shr(clock).unwrap_or(0) & 1 == 0 {
        return None;
    }
    // SAFETY: this is the vDSO's function. Should it make a call after all, the trap or the backstop fails it.
    let function: extern "C" fn(u32, &mut [i64; 2]) -> i32 = unsafe { core::mem::transmute(function as *const ()) };
    if function(clock, &mut time) == 0 {
        return Some(time);
    }
    REAL_CLOCK.store(0, Relaxed);
    None
}
