//! The shim's own mappings.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use linux_raw_sys::general::*;
use mvx_abi::generated::numbers;

use super::{Errno, Fd, call};
use crate::arch;
use crate::guard::{arena, keys};

/// The kernel's, which may be larger than `arch::PAGE_SIZE`.
pub static PAGE_SIZE: AtomicU32 = AtomicU32::new(arch::PAGE_SIZE as u32);

pub fn page_size() -> u64 {
    PAGE_SIZE.load(Relaxed).into()
}

/// Zeroed memory among the libraries, outside the arena and the key: for code that the program runs.
#[allow(dead_code, reason = "not every architecture makes code")]
pub fn allocate(length: usize) -> Result<u64, Errno> {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    // SAFETY: the kernel chooses a free place.
    unsafe { call(numbers::mmap, [0, length as u64, (PROT_READ | PROT_WRITE).into(), flags.into(), u64::MAX, 0]) }
}

/// A range of the shim's memory, unmapped on drop.
pub struct Mapping {
    pub address: u64,
    pub length: usize,
}

impl Mapping {
    pub fn anonymous(length: usize) -> Result<Self, Errno> {
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        Ok(Self { address: arena::map(length, protection(true), flags, -1)?, length })
    }

    pub fn of_file(file: &Fd, length: usize, writable: bool) -> Result<Self, Errno> {
        Ok(Self { address: arena::map(length, protection(writable), MAP_SHARED, file.number())?, length })
    }

    /// Maps `length` bytes of `file` from `offset` on over this mapping from `start` on.
    pub fn overlay(
        &mut self,
        start: usize,
        length: usize,
        writable: bool,
        file: &Fd,
        offset: usize,
    ) -> Result<(), Errno> {
        assert!(start + length <= self.length);
        let (at, flags) = (self.address + start as u64, MAP_SHARED | MAP_FIXED);
        // SAFETY: the range is ours, and not borrowed.
        unsafe {
            call(
                numbers::mmap,
                [at, length as u64, protection(writable).into(), flags.into(), file.word(), offset as u64],
            )
        }?;
        keys::cover(at, length as u64, protection(writable));
        Ok(())
    }
}

fn protection(writable: bool) -> u32 {
    if writable { PROT_READ | PROT_WRITE } else { PROT_READ }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and its users are dropped first.
        let _ = unsafe { call(numbers::munmap, [self.address, self.length as u64]) };
    }
}
