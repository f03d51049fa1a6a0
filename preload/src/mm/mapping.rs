//! The shim's own mappings.
#![allow(unsafe_code)]

use linux_raw_sys::general::*;
use mvx_ring::pages::Page;

use super::pages::READ_WRITE;
use super::{arena, pkeys};
use crate::prelude::*;
use crate::sys::{self, Fd};

/// Unmapped on drop.
pub struct Mapping {
    address: u64,
    length: usize,
}

impl Mapping {
    /// Calls may write only to a mapping that `is_scratch`.
    pub fn anonymous(length: usize, is_scratch: bool) -> Result<Self, Errno> {
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        Ok(Self { address: arena::map(length, READ_WRITE, flags, -1, is_scratch)?, length })
    }

    pub fn of_file(file: &Fd, length: usize, writable: bool) -> Result<Self, Errno> {
        let protection = if writable { READ_WRITE } else { PROT_READ };
        Ok(Self { address: arena::map(length, protection, MAP_SHARED, file.0, false)?, length })
    }

    /// The file, and after it once more its part from `offset` on.
    pub fn mirrored(file: &Fd, length: usize, offset: usize, writable: bool) -> Result<Self, Errno> {
        let (mapping, protection) =
            (Self::of_file(file, 2 * length - offset, writable)?, if writable { READ_WRITE } else { PROT_READ });
        let (at, flags, length) = (mapping.address + length as u64, MAP_SHARED | MAP_FIXED, (length - offset) as u64);
        // SAFETY: the range is in the new mapping.
        unsafe {
            sys::raw::syscall(
                numbers::mmap,
                [at, length, protection.into(), flags.into(), file.0 as u64, offset as u64],
            )?;
            pkeys::cover(at, length, protection);
        }
        Ok(mapping)
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.length as u64
    }

    /// Makes the part from `offset` on fault. The mapping is then good only for its addresses.
    ///
    /// # Safety
    /// Neither `bytes` nor `page` is called afterwards.
    pub unsafe fn guard(&self, offset: u64, length: u64) -> Result<u64, Errno> {
        assert!(offset + length <= self.length as u64);
        // SAFETY: the range is ours; the rest is the caller's promise.
        unsafe { sys::raw::syscall(numbers::mprotect, [self.address + offset, length, PROT_NONE.into()]) }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is mapped for as long as `self`.
        unsafe { core::slice::from_raw_parts(self.address as *const u8, self.length) }
    }

    /// The page at its start.
    pub fn page<T: Page>(&self) -> &T {
        assert!(size_of::<T>() <= self.length);
        // SAFETY: mappings are aligned, and a `Page` is valid whatever its bytes.
        unsafe { &*(self.address as *const T) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and no longer borrowed.
        let _ = unsafe { sys::raw::syscall(numbers::munmap, [self.address, self.length as u64]) };
    }
}
