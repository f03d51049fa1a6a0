//! Writes instructions: over those of the program, and into new pages near them.

use linux_raw_sys::general::*;

use crate::arch::instruction::{REACH, SIZE};
use crate::arch::uaccess::{copy_to_user, put_user};
use crate::patch::library::{self, CODE};
use crate::prelude::*;
use crate::{arch, mm, sys};

pub const RUNNABLE: u32 = PROT_READ | PROT_EXEC;

/// As many of the instructions in `range` as can be read.
pub fn words(range: Range<u64>) -> &'static [u32] {
    let bytes = CODE.bytes(range.start, (range.end.saturating_sub(range.start) & !(SIZE - 1)) as usize);
    bytemuck::try_cast_slice(bytes).unwrap_or_default()
}

/// The whole pages around `range`.
pub fn pages_of(range: Range<u64>) -> Range<u64> {
    let size = mm::page_size();
    range.start & !(size - 1)..range.end.next_multiple_of(size)
}

/// Writes each instruction at its address. `pages` must hold them, for the vDSO be all of it, and get `protection`.
pub fn overwrite(
    pages: Range<u64>,
    protection: u32,
    mut writes: impl Iterator<Item = (u64, u32)>,
) -> Result<(), Errno> {
    let protect = |to: u32| mm::protect(pages.start, pages.end - pages.start, to);
    if protect(RUNNABLE | PROT_WRITE).is_ok() {
        for (address, word) in writes {
            put_user(address, &word)?;
            arch::flush_code(address..address + SIZE);
        }
        // A processor without BTI refuses that bit.
        return protect(protection).or_else(|_| protect(protection & (RUNNABLE | PROT_WRITE))).map(drop);
    }
    // A sealed mapping can still be written as a debugger does it.
    let memory = library::own_memory()?;
    writes.try_for_each(|(address, word)| sys::write_all_at(memory.0, &word.to_le_bytes(), address))
}

/// New pages that are being filled with instructions.
pub struct Room {
    range: Range<u64>,
    next: u64,
}

impl Room {
    fn map(hint: u64, length: usize) -> Result<Self, Errno> {
        let address = mm::map_anonymous(hint, length as u64, MAP_PRIVATE)?;
        Ok(Self { range: address..address + length as u64, next: address })
    }

    /// Room of which every part is within a branch's reach of all of `code`.
    pub fn near(code: Range<u64>, length: usize) -> Result<Self, Errno> {
        const MIB: u64 = 1 << 20;
        // Where the kernel likes, which is near the latest library; or else below, since the heap may grow above.
        let below = (0..7).filter_map(|power| (code.start & !(MIB - 1)).checked_sub(MIB << power));
        let hints = [0].into_iter().chain(below);
        let is_near = |room: &Self| room.range.end.max(code.end) - room.next.min(code.start) < REACH;
        hints.filter_map(|hint| Self::map(hint, length).ok()).find(is_near).ok_or(Errno(ENOMEM))
    }

    /// Where the next instruction goes.
    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn add(&mut self, words: &[u32]) {
        let end = self.next + size_of_val(words) as u64;
        assert!(end <= self.range.end && copy_to_user(self.next, bytemuck::cast_slice(words)).is_ok());
        self.next = end;
    }

    /// Makes the instructions executable, for good.
    pub fn finish(self) -> Result<(), Errno> {
        arch::flush_code(self.range.start..self.next);
        mm::protect(self.range.start, self.range.end - self.range.start, RUNNABLE).map(|_| core::mem::forget(self))
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let _ = mm::munmap(self.range.start, self.range.end - self.range.start);
    }
}
