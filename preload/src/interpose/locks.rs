//! pthread's locks.
#![allow(unsafe_code)]

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::__NR_gettid;

use super::Real;
use crate::arch;

static MUTEX_LOCK: Real = Real::new(c"pthread_mutex_lock");

pub fn prepare() {
    MUTEX_LOCK.find();
}

/// Serial threads switch only at calls, and a free lock makes none. After this many, one is made.
const LOCKS_PER_CALL: u32 = 128;

#[unsafe(no_mangle)]
extern "C" fn pthread_mutex_lock(mutex: usize) -> c_int {
    let block = arch::current_block();
    if block.process.shares_turn() {
        let taken = block.locks_taken.load(Relaxed) + 1;
        block.locks_taken.store(taken, Relaxed);
        if taken >= LOCKS_PER_CALL {
            // SAFETY: the call has no effect.
            unsafe { arch::program_call(__NR_gettid, [0; 4]) };
        }
    }
    // SAFETY: the program's own call, passed on.
    unsafe { MUTEX_LOCK.call([mutex, 0, 0, 0]) }
}
