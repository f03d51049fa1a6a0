//! ARMv7 with hardware floating point, in Thumb-2 and ARM code. It has no backstop.

mod entry;
mod frame;
mod patch;
mod registers;
mod sites;

pub use entry::{RSEQ_SIGNATURE, adopt, arm_backstop, current_block, thread_pointer};
pub(super) use entry::{flush_code, mvx_program_call, serve_private_call};
pub use frame::{pop_signal_frame, push_signal_frame};
pub use patch::tail_callee;
pub(super) use patch::{jump, patches_for_code, patches_for_library};
pub(super) use registers::{Registers, SignalContext, Vectors};
