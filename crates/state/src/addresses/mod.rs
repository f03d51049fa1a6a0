//! Addresses in the bytes of a write: finding them by the difference between two variants, and replacing them.

mod difference;
mod guess;
mod pseudonym;
mod slots;
mod tail;

use core::ops::Range;

pub use difference::{Comparison, LOOK_AHEAD, confirms, value};
pub use guess::may_hold_address;
pub use pseudonym::mask;
pub use slots::slot_ranges;
pub use tail::Tail;

/// Smaller numbers are too common to be taken for addresses, and no program has memory beyond.
const ADDRESSES: Range<u64> = 1 << 32..1 << 48;

/// One variant's memory.
pub trait Owner {
    fn owns(&self, address: u64) -> bool;
    fn owns_part_of(&self, range: Range<u64>) -> bool;
}
