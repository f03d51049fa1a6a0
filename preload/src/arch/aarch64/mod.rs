//! AArch64: every `svc` becomes a branch to the shim, and seccomp catches the rest where the kernel has it.

mod context;
mod entry;
mod frame;
pub mod instruction;
mod interrupted;
mod kernel;
mod records;
mod strings;
mod threads;
mod vectors;

pub use context::{Context, ThreadArea};
pub use entry::{before_dispatch, mvx_enter, program_call, resume};
pub use frame::{pop_signal_frame, push_signal_frame};
pub use interrupted::Interrupted;
pub use kernel::{arm_backstop, flush_code, interruptible};
pub use threads::{adopt, clone, current_area, do_without_slot, set_thread_pointer, thread_pointer};

/// No flag asks for a mapping at a low address.
pub const MAP_LOW: u32 = 0;
/// The signature with which glibc registers its restartable-sequence area.
pub const RSEQ_SIGNATURE: u64 = 0xd428_bc00;

/// The instructions with which a loop says that it waits: `yield`, `wfe` and `isb`.
pub const SPIN_HINTS: &[&[u8]] = &[&[0x3f, 0x20, 0x03, 0xd5], &[0x5f, 0x20, 0x03, 0xd5], &[0xdf, 0x3f, 0x03, 0xd5]];
