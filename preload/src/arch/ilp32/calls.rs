//! The routines that each architecture writes in assembly, as the rest of the shim calls them.
#![allow(unsafe_code)]

use linux_raw_sys::general::__NR_clone;
use mvx_abi::memory::is_error;
use mvx_abi::table::Arguments;

use super::context::ThreadArea;
use crate::arch::thread_area::Attempt;

const _: () = assert!(core::mem::offset_of!(ThreadArea, context) == 0);

unsafe extern "C" {
    fn mvx_program_call(number: u32, arguments: &[u32; 6]) -> u32;
    fn mvx_resume() -> !;
    pub(in crate::arch) fn mvx_syscall(number: u32, arguments: &[u32; 6]) -> u32;
    fn mvx_clone(number: u32, arguments: &[u32; 6], area: u32) -> u32;
    pub fn mvx_signal_return();
    #[cfg(target_arch = "x86")]
    pub(in crate::arch) fn mvx_allowed_end();
}

/// An address in the upper half of the space is no negative number.
#[inline]
fn widen(result: u32) -> i64 {
    let signed = i64::from(result as i32);
    if is_error(signed) { signed } else { result.into() }
}

/// # Safety
/// The call must leave the shim's own memory and descriptors as the shim expects them.
#[inline]
pub unsafe fn syscall(number: u32, arguments: &Arguments) -> i64 {
    // SAFETY: the caller's promise.
    widen(unsafe { mvx_syscall(number, &arguments.map(|argument| argument as u32)) })
}

/// # Safety
/// As for `syscall`.
#[inline]
pub unsafe fn interruptible(area: &ThreadArea, number: u32, arguments: &Arguments) -> Attempt {
    if area.interrupt.load(core::sync::atomic::Ordering::Relaxed) {
        return Attempt::NotStarted;
    }
    // SAFETY: the caller's promise.
    Attempt::Returned(unsafe { syscall(number, arguments) })
}

/// Makes a call as the program, from shim code that stands in for a library's and runs on the program's stack.
///
/// # Safety
/// The call must be sound for the caller's own memory.
#[inline]
pub unsafe fn program_call<const N: usize>(number: u32, given: [u64; N]) -> i64 {
    let arguments = core::array::from_fn(|position| given.get(position).map_or(0, |argument| *argument as u32));
    // SAFETY: the caller's promise.
    widen(unsafe { mvx_program_call(number, &arguments) })
}

/// Starts a child in `mvx_start_child`, on the stack of `area`.
///
/// # Safety
/// `area` is a new one that no thread runs on, and lives as long as the child uses it.
pub unsafe fn clone(flags: u64, area: &ThreadArea, parent_tid: u64, tls: u64) -> i64 {
    let arguments = [flags, area.this, parent_tid, tls, area.alive.as_ptr() as u64, 0];
    // SAFETY: the child never returns into the parent's frames.
    widen(unsafe { mvx_clone(__NR_clone, &arguments.map(|argument| argument as u32), area.this as u32) })
}

/// Goes back to the program at once.
///
/// # Safety
/// No frame on the shim's stack holds a lock, or anything else that must be dropped.
pub unsafe fn resume(_: &super::ThreadArea) -> ! {
    // SAFETY: the exit code needs only the context.
    unsafe { mvx_resume() }
}

/// A follower takes every time from the log.
pub fn vdso_clock(_clock: u32) -> Option<[i64; 2]> {
    None
}
