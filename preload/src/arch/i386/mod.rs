//! i386: libc calls the shim in place of the vDSO, each `int $0x80` is patched, and where the kernel has Syscall User
//! Dispatch, that traps the rest.

mod entry;
mod frame;
mod patch;
mod registers;

pub use entry::{RSEQ_SIGNATURE, adopt, arm_backstop, current_block, mvx_signal_entry, thread_pointer};
pub(super) use entry::{mvx_program_call, serve_private_call};
pub use frame::{pop_signal_frame, push_signal_frame};
pub use patch::tail_callee;
pub(super) use patch::{flush_code, jump, patches_for_code, patches_for_library};
pub(super) use registers::{Registers, SignalContext, Vectors};
