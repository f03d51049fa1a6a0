//! What ARMv7 and i386 share. Each call instruction is replaced by one of the same size that traps.
//!
//! These variants only follow, so no signal ever interrupts a call of theirs, and they never read a clock.

mod context;
mod entry;
mod patch;
mod strings;

#[cfg(target_arch = "arm")]
use super::arm as isa;
#[cfg(target_arch = "x86")]
use super::i386 as isa;

pub use context::{Context, Interrupted};
pub use entry::*;
pub use isa::{RSEQ_SIGNATURE, adopt, arm_backstop, current_block, tail_callee, thread_pointer};
pub use isa::{pop_signal_frame, push_signal_frame};
pub use patch::{Patch, patch_generated, patch_library, redirect, redirect_vdso};

pub const PAGE_SIZE: usize = 4096;
/// Every address is low.
pub const MAP_LOW: u32 = 0;
