//! ARMv7 with hardware floating point, in Thumb-2 and ARM code. It has no backstop.

mod entry;
mod frame;

pub use entry::*;
pub use frame::{pop_signal_frame, push_signal_frame};

/// The instructions with which a loop says that it waits: `yield`, in Thumb and in ARM code.
pub const SPIN_HINTS: &[&[u8]] = &[&[0x10, 0xbf], &[0x01, 0xf0, 0x20, 0xe3]];
