//! x86-64: libc's calls jump to the shim, and Syscall User Dispatch traps every other call.

mod context;
mod entry;
mod frame;
mod interrupted;
mod kernel;
pub mod random;
mod step;
mod strings;
mod tsc;
pub mod wrappers;

pub use context::{Context, ThreadArea};
pub use entry::*;
pub use frame::{pop_signal_frame, push_signal_frame};
pub use interrupted::Interrupted;
pub use kernel::{arm_backstop, interruptible};
pub use tsc::{PATCHED_RDTSC, PATCHED_RDTSCP, counter_traps, read_counter, trap_counter};

/// The flag that asks for a mapping at a low address.
pub const MAP_LOW: u32 = linux_raw_sys::general::MAP_32BIT;

/// The processor fetches new code by itself.
pub fn flush_code(_: core::ops::Range<u64>) {}

/// The instructions with which a loop says that it waits: `pause`.
pub const SPIN_HINTS: &[&[u8]] = &[&[0xf3, 0x90]];
