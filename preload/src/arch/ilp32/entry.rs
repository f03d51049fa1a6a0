//! The routines that each architecture writes in assembly, as the rest of the shim calls them.
#![allow(unsafe_code)]

use linux_raw_sys::general::__NR_clone;
use mvx_abi::canonical::is_error;
use mvx_abi::table::Arguments;

use super::isa;
use crate::arch::Attempt;
use crate::thread::{self, Block};

const _: () = assert!(core::mem::offset_of!(Block, context) == 0);

unsafe extern "C" {
    pub(super) fn mvx_entry_start();
    pub(super) fn mvx_enter_diverted();
    fn mvx_resume() -> !;
    pub(super) safe fn mvx_probe_read(address: u32) -> bool;
    safe fn mvx_probe_write(address: u32) -> bool;
    pub(super) fn mvx_probe_failed();
    fn mvx_call_on_stack(top: u32, function: extern "C" fn(usize) -> !, argument: usize) -> !;
    pub(in crate::arch) fn mvx_syscall(number: u32, arguments: &[u32; 6]) -> u32;
    fn mvx_clone(number: u32, arguments: &[u32; 6], block: u32) -> u32;
    pub fn mvx_signal_return();
    pub(in crate::arch) fn mvx_allowed_end();
}

/// An address in the upper half of the space is no negative number.
#[inline]
fn widen(result: u32) -> i64 {
    let signed = i64::from(result as i32);
    if is_error(signed) { signed } else { result.into() }
}

/// Where the entry code hands over. A call that only this architecture has, and that touches only the caller, is
/// made here, since the leader has nothing to match it with.
pub(in crate::arch) extern "C" fn enter(block: &'static Block) {
    // SAFETY: the thread has just come in, and nothing else refers to its context yet.
    let context = unsafe { &mut *block.context.get() };
    let (number, arguments) = context.call();
    match context.is_at_call().then(|| isa::serve_private_call(number, &arguments)).flatten() {
        Some(result) => context.set_result(result),
        None => thread::enter(block),
    }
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
pub unsafe fn interruptible(number: u32, arguments: &Arguments) -> Attempt {
    if isa::current_block().interrupt.load(core::sync::atomic::Ordering::Relaxed) {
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
    widen(unsafe { isa::mvx_program_call(number, &arguments) })
}

/// A fault here comes back as `false`, through the shim's handler.
#[inline]
pub fn is_readable(address: u64) -> bool {
    u32::try_from(address).is_ok_and(|address| mvx_probe_read(address))
}

#[inline]
pub fn is_writable(address: u64) -> bool {
    u32::try_from(address).is_ok_and(|address| mvx_probe_write(address))
}

/// Starts a child in `thread::born`, on the stack of `block`.
///
/// # Safety
/// `block` is a new one that no thread runs on, and lives as long as the child uses it.
pub unsafe fn clone(flags: u64, block: &Block, parent_tid: u64, tls: u64) -> i64 {
    let arguments = [flags, block.stack_top, parent_tid, tls, block.alive.as_ptr() as u64, 0];
    // SAFETY: the child never returns into the parent's frames.
    widen(unsafe { mvx_clone(__NR_clone, &arguments.map(|argument| argument as u32), block.this as u32) })
}

/// Goes back to the program at once.
///
/// # Safety
/// No frame on the shim's stack holds a lock, or anything else that must be dropped.
pub unsafe fn resume() -> ! {
    // SAFETY: the exit code needs only the context.
    unsafe { mvx_resume() }
}

/// # Safety
/// `top` is the aligned end of a stack that nothing else uses.
pub unsafe fn call_on_stack(top: u64, function: extern "C" fn(usize) -> !, argument: usize) -> ! {
    // SAFETY: the caller's promise.
    unsafe { mvx_call_on_stack(top as u32, function, argument) }
}

/// i386's `arch_prctl` has only operations that would change the signal frame or make `cpuid` fault.
pub fn allows_control(_operation: u64) -> bool {
    false
}

/// A follower takes every time from the log.
pub fn vdso_clock(_clock: u32) -> Option<[i64; 2]> {
    None
}
