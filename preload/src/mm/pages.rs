//! Pages, and the calls that map them for the program.
#![allow(unsafe_code)]

use linux_raw_sys::general::*;

use crate::arch::uaccess::{self, MIN_PAGE_SIZE};
use crate::prelude::*;
use crate::sys;

/// The kernel's, which may be larger than `MIN_PAGE_SIZE`.
pub static PAGE_SIZE: AtomicU32 = AtomicU32::new(MIN_PAGE_SIZE as u32);

pub fn page_size() -> u64 {
    PAGE_SIZE.load(Relaxed).into()
}

pub fn page_of(address: u64) -> u64 {
    address & !(page_size() - 1)
}

pub fn whole_pages(length: u64) -> u64 {
    page_of(length.saturating_add(page_size() - 1))
}

pub fn pages(address: u64, length: u64) -> Range<u64> {
    address..address.saturating_add(whole_pages(length))
}

pub const READ_WRITE: u32 = PROT_READ | PROT_WRITE;

/// Outside the shim's memory, as are the next two.
pub fn mmap(arguments @ [address, length, _, flags, ..]: Arguments) -> Result<u64, Errno> {
    if flags as u32 & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0 {
        uaccess::check_range(address, length)?;
    }
    // SAFETY: it replaces none of the shim's memory.
    unsafe { sys::raw::syscall(numbers::mmap, arguments) }
}

pub fn munmap(address: u64, length: u64) -> Result<u64, Errno> {
    // SAFETY: none of the range is the shim's.
    uaccess::check_range(address, length)
        .and_then(|()| unsafe { sys::raw::syscall(numbers::munmap, [address, length]) })
}

pub fn protect(address: u64, length: u64, protection: u32) -> Result<u64, Errno> {
    uaccess::check_range(address, length)?;
    // SAFETY: none of the range is the shim's.
    unsafe { sys::raw::syscall(numbers::mprotect, [address, length, protection.into()]) }
}

/// Zeroed memory that the program can reach. `flags` has `MAP_PRIVATE` or `MAP_SHARED`.
pub fn map_anonymous(address: u64, length: u64, flags: u32) -> Result<u64, Errno> {
    mmap([address, length, READ_WRITE.into(), (flags | MAP_ANONYMOUS).into(), u64::MAX, 0])
}
