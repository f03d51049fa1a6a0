//! The arena: one range of addresses for all that the shim maps. Its lower half is private, and its upper half is
//! scratch memory, to which calls may write.
#![allow(unsafe_code)]

use linux_raw_sys::general::*;

use super::pkeys;
use crate::arch::uaccess::{ARENA, PRIVATE};
use crate::prelude::*;
use crate::sys;

/// How much of each half has been handed out, over and over.
static USED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

/// Between two mappings, so that neither runs into the other; and before the first, for the page of calls.
const GAP: u64 = 64 << 10;

/// Maps memory for the shim, behind its key.
pub(super) fn map(length: usize, protection: u32, flags: u32, fd: i32, is_scratch: bool) -> Result<u64, Errno> {
    let map = |at: u64, placement: u32| {
        let arguments = [at, length as u64, protection.into(), (flags & !MAP_FIXED | placement).into(), fd as u64, 0];
        // SAFETY: it replaces nothing.
        unsafe { sys::raw::syscall(numbers::mmap, arguments) }
    };
    let half = if is_scratch { PRIVATE.get().end..ARENA.get().end } else { PRIVATE.get() };
    if half.is_empty() {
        return map(0, 0);
    }
    let (step, used) = ((length as u64).next_multiple_of(GAP) + GAP, &USED[usize::from(is_scratch)]);
    let room = (half.end - half.start).checked_sub(step + GAP).filter(|room| *room > 0).ok_or(Errno(ENOMEM))?;
    for _ in 0..room / step + 1 {
        match map(half.start + GAP + used.fetch_add(step, Relaxed) % room, MAP_FIXED_NOREPLACE) {
            Err(Errno(EEXIST)) => {}
            // SAFETY: the range has just been mapped with this protection.
            mapped => return mapped.inspect(|address| unsafe { pkeys::cover(*address, length as u64, protection) }),
        }
    }
    Err(Errno(ENOMEM))
}
