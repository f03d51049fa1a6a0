//! x86-64: libc is patched by syscall_intercept, and Syscall User Dispatch traps every other call.

mod context;
mod decoder;
mod entry;
mod frame;
mod patch;
mod redirect;
mod strings;

pub use context::{Context, Interrupted, is_native_call};
pub use entry::*;
pub use frame::{pop_signal_frame, push_signal_frame};
pub use patch::patch_libc;
pub use redirect::{redirect, redirect_vdso, tail_callee, vdso_clock};

pub const PAGE_SIZE: usize = 4096;
/// The part of the address space that the kernel leaves empty, where the variants' data goes.
pub const DATA_REGION: core::ops::Range<u64> = 0x1000_0000_0000..0x5000_0000_0000;
/// The flag that asks for a mapping at a low address.
pub const MAP_LOW: u32 = linux_raw_sys::general::MAP_32BIT;
