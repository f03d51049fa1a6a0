//! Writes instructions: over those of the program, and into new pages near them.
#![allow(unsafe_code)]

use core::arch::asm;
use core::ops::Range;

use linux_raw_sys::errno::{EEXIST, ENOMEM};
use linux_raw_sys::general::*;
use mvx_abi::canonical::Memory;
use mvx_abi::generated::numbers;

use super::instruction::{REACH, SIZE};
use crate::memory::ProgramMemory;
use crate::sys::{self, Errno, Mapping};

pub const RUNNABLE: u32 = PROT_READ | PROT_EXEC;

/// As many of the instructions in `range` as can be read.
pub fn words(range: Range<u64>) -> &'static [u32] {
    let bytes = ProgramMemory.view(range.start, (range.end.saturating_sub(range.start) & !(SIZE - 1)) as usize);
    bytemuck::try_cast_slice(bytes).unwrap_or_default()
}

/// Makes every processor fetch what has been written to `range`.
fn synchronize(range: Range<u64>) {
    let caches: u64;
    // SAFETY: Linux lets programs read this register.
    unsafe { asm!("mrs {}, ctr_el0", out(reg) caches, options(nomem, nostack, preserves_flags)) };
    let line = SIZE << (caches & 15).min(caches >> 16 & 15);
    for address in (range.start & !(line - 1)..range.end).step_by(line as usize) {
        // SAFETY: the line is mapped, and its contents stay as they are.
        unsafe { asm!("dc cvau, {0}", "dsb ish", "ic ivau, {0}", in(reg) address, options(nostack, preserves_flags)) };
    }
    // SAFETY: barriers.
    unsafe { asm!("dsb ish", "isb", options(nostack, preserves_flags)) };
}

/// The whole pages around `range`.
pub fn pages_of(range: Range<u64>) -> Range<u64> {
    let size = sys::page_size();
    range.start & !(size - 1)..range.end.next_multiple_of(size)
}

/// Writes each instruction at its address. `pages` must hold them, for the vDSO be all of it, and get `protection`.
pub fn overwrite(
    pages: Range<u64>,
    protection: u32,
    mut writes: impl Iterator<Item = (u64, u32)>,
) -> Result<(), Errno> {
    // SAFETY: the pages stay executable throughout, and end up as they were.
    let protect = |to: u32| unsafe { sys::call(numbers::mprotect, [pages.start, pages.end - pages.start, to.into()]) };
    if protect(RUNNABLE | PROT_WRITE).is_ok() {
        for (address, word) in writes {
            ProgramMemory.put(address, &word)?;
            synchronize(address..address + SIZE);
        }
        // A processor without BTI refuses that bit.
        return protect(protection).or_else(|_| protect(protection & (RUNNABLE | PROT_WRITE))).map(drop);
    }
    // A sealed mapping can still be written as a debugger does it.
    let memory = sys::open(AT_FDCWD, c"/proc/self/mem", O_RDWR)?;
    writes.try_for_each(|(address, word)| sys::write_at(memory.number(), &word.to_le_bytes(), address))
}

/// New pages that are being filled with instructions.
pub struct Room {
    mapping: Mapping,
    next: u64,
}

impl Room {
    fn map(hint: u64, length: usize) -> Result<Self, Errno> {
        let (protection, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
        // SAFETY: the kernel takes the hint only if the place is free.
        let address =
            unsafe { sys::call(numbers::mmap, [hint, length as u64, protection.into(), flags.into(), u64::MAX, 0]) }?;
        Ok(Self { mapping: Mapping { address, length }, next: address })
    }

    pub fn at(page: u64, length: usize) -> Result<Self, Errno> {
        Some(Self::map(page, length)?).filter(|room| room.next == page).ok_or(Errno(EEXIST))
    }

    /// Room of which every part is within a branch's reach of all of `code`.
    pub fn near(code: Range<u64>, length: usize) -> Result<Self, Errno> {
        const MIB: u64 = 1 << 20;
        // Where the kernel likes, which is near the latest library; or else below, since the heap may grow above.
        let below = (0..7).filter_map(|power| (code.start & !(MIB - 1)).checked_sub(MIB << power));
        let hints = [0].into_iter().chain(below);
        let is_near = |room: &Self| (room.next + length as u64).max(code.end) - room.next.min(code.start) < REACH;
        hints.filter_map(|hint| Self::map(hint, length).ok()).find(is_near).ok_or(Errno(ENOMEM))
    }

    /// Where the next instruction goes.
    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn add(&mut self, words: &[u32]) {
        let end = self.next + size_of_val(words) as u64;
        assert!(end <= self.mapping.address + self.mapping.length as u64);
        // SAFETY: the range is in our mapping.
        unsafe { core::ptr::copy_nonoverlapping(words.as_ptr(), self.next as *mut u32, words.len()) };
        self.next = end;
    }

    /// Makes the instructions executable, for good.
    pub fn finish(self) -> Result<(), Errno> {
        let Mapping { address, length } = self.mapping;
        synchronize(address..self.next);
        // SAFETY: the pages are ours.
        unsafe { sys::call(numbers::mprotect, [address, length as u64, RUNNABLE.into()]) }?;
        core::mem::forget(self.mapping);
        Ok(())
    }
}
