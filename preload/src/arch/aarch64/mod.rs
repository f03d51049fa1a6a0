//! AArch64: every `svc` becomes a branch to the shim, and seccomp catches the rest where the kernel has it.

mod code;
mod context;
mod entry;
mod frame;
mod instruction;
mod interrupted;
mod kernel;
mod patch;
mod records;
mod redirect;
mod sites;
mod strings;
mod threads;

pub use context::Context;
pub use entry::{call_on_stack, is_readable, is_writable, program_call, resume};
pub use frame::{pop_signal_frame, push_signal_frame};
pub use interrupted::Interrupted;
pub use kernel::{arm_backstop, interruptible, move_calls_to, mvx_signal_return, syscall};
pub use patch::{patch_generated, patch_library};
pub use redirect::{redirect, redirect_vdso, tail_callee};
pub use threads::{adopt, clone, current_block, thread_pointer};

/// The smallest that a kernel may have.
pub const PAGE_SIZE: usize = 4096;
/// No flag asks for a mapping at a low address.
pub const MAP_LOW: u32 = 0;
/// The signature with which glibc registers its restartable-sequence area.
pub const RSEQ_SIGNATURE: u64 = 0xd428_bc00;

/// There is no `arch_prctl` here.
pub fn allows_control(_: u64) -> bool {
    false
}
