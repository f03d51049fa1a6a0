//! i386: libc calls the shim in place of the vDSO, each `int $0x80` is patched, and where the kernel has Syscall User
//! Dispatch, that traps the rest.

mod entry;
mod frame;

pub use entry::*;
pub use frame::{pop_signal_frame, push_signal_frame};

/// The instructions with which a loop says that it waits: `pause`.
pub const SPIN_HINTS: &[&[u8]] = &[&[0xf3, 0x90]];
