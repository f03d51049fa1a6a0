//! x86-64: libc is patched by syscall_intercept, and Syscall User Dispatch traps every other call.

mod context;
mod decoder;
mod entry;
mod frame;
mod guards;
mod kernel;
mod patch;
mod redirect;
mod strings;

pub use context::{Context, Interrupted};
pub use entry::*;
pub use frame::{pop_signal_frame, push_signal_frame};
pub use guards::{CAN_USE_KEYS, close_key, counter_traps, read_counter, swap_key_rights, trap_counter};
pub use kernel::{arm_backstop, interruptible, move_calls_to, mvx_signal_return, syscall};
pub use redirect::{redirect, redirect_vdso, tail_callee};

/// The smallest that a kernel may have.
pub const PAGE_SIZE: usize = 4096;
/// The flag that asks for a mapping at a low address.
pub const MAP_LOW: u32 = linux_raw_sys::general::MAP_32BIT;

/// Only libc makes calls often enough to be worth patching.
pub fn patch_library(library: &crate::libraries::Library) -> Result<(), crate::sys::Errno> {
    if library.is_libc() { patch::patch_libc(library) } else { Ok(()) }
}

pub fn patch_generated(_: core::ops::Range<u64>, _protection: u32) {}
