//! The room around a program and its libraries, in which a JIT asks for memory that a short jump can reach.

use mvx_abi::address_plan::REACH;

use crate::arch::AtomicRange;
use crate::prelude::*;

pub static PROGRAM: AtomicRange = AtomicRange::empty();
/// All that were loaded at start-up. Later ones lie just below.
pub static LIBRARIES: AtomicRange = AtomicRange::empty();

pub fn with_reach(code: &Range<u64>) -> Range<u64> {
    code.start.saturating_sub(REACH)..code.end.saturating_add(REACH)
}

pub fn is_near(code: &AtomicRange, range: &Range<u64>) -> bool {
    let room = with_reach(&code.get());
    !code.get().is_empty() && range.start != 0 && room.start <= range.start && range.end <= room.end
}

/// Such a range moves with the code, and so means the same in every variant.
pub fn is_near_code(range: &Range<u64>) -> bool {
    is_near(&PROGRAM, range) || is_near(&LIBRARIES, range)
}
