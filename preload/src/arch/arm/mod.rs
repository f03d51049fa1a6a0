//! ARMv7 with hardware floating point, in Thumb-2 and ARM code. It has no backstop.

mod entry;
mod frame;

pub use entry::*;
pub use frame::{pop_signal_frame, push_signal_frame};
