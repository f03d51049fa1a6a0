//! On a 64-bit architecture, the only instructions that reach the kernel work at any address. So they can move to the
//! one page from which the variant's filter takes calls.
#![allow(unsafe_code)]

use core::mem::transmute;

use linux_raw_sys::general::__NR_clone;

use crate::prelude::*;

pub(super) const NOT_STARTED: i64 = -600;

/// How far from those instructions the copy in use is.
pub(super) static SHIFT: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    fn mvx_syscall();
    pub(super) fn mvx_interruptible();
    fn mvx_window_start();
    fn mvx_window_end();
    fn mvx_clone();
    fn mvx_calls_end();
    pub fn mvx_signal_return();
}

#[inline]
pub(super) fn in_use(symbol: unsafe extern "C" fn()) -> *const () {
    (symbol as *const ()).wrapping_byte_add(SHIFT.load(Relaxed) as usize)
}

/// From the test for a waiting signal to the end of the interruptible call's instruction.
pub(super) fn window() -> Range<u64> {
    in_use(mvx_window_start) as u64..in_use(mvx_window_end) as u64
}

/// All of them, for `use_calls_at`.
pub fn call_instructions() -> Range<u64> {
    mvx_syscall as *const () as u64..mvx_calls_end as *const () as u64
}

/// # Safety
/// `page` starts with an executable copy of `call_instructions`, and the process has one thread.
pub unsafe fn use_calls_at(page: u64) {
    SHIFT.store(page.wrapping_sub(call_instructions().start), Relaxed);
}

/// # Safety
/// The call must leave the shim's own memory and descriptors as the shim expects them.
#[inline]
pub unsafe fn syscall(number: u32, arguments: &Arguments) -> i64 {
    type Function = unsafe extern "C" fn(u64, &Arguments) -> i64;
    // SAFETY: the code has this type; the rest is the caller's promise.
    unsafe { transmute::<*const (), Function>(in_use(mvx_syscall))(number.into(), arguments) }
}

/// The child jumps to `start`, with `argument` as its first.
///
/// # Safety
/// The arguments give the child a stack of its own, and `start` never returns.
pub(super) unsafe fn clone_call(arguments: &Arguments, start: unsafe extern "C" fn() -> !, argument: u64) -> i64 {
    type Clone = unsafe extern "C" fn(u64, &Arguments, u64, unsafe extern "C" fn() -> !) -> i64;
    // SAFETY: as in `syscall`.
    unsafe { transmute::<*const (), Clone>(in_use(mvx_clone))(__NR_clone.into(), arguments, argument, start) }
}
