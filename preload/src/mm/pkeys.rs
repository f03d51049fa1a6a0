//! A protection key on the shim's memory, open only while a thread is in the shim.
#![allow(unsafe_code)]

use super::pages::READ_WRITE;
use crate::arch::pkru::{self, HAS_KEY};
use crate::arch::uaccess::{MIN_PAGE_SIZE, address_of};
use crate::monitor::OrFail;
use crate::prelude::*;
use crate::sys;

/// 0 where the processor has none.
static KEY: AtomicU64 = AtomicU64::new(0);

/// The new key is open for the calling thread.
#[cfg(target_pointer_width = "64")]
pub(super) fn allocate() {
    if let Some(Ok(key)) = cfg!(target_arch = "x86_64").then(sys::pkey_alloc) {
        KEY.store(key, Relaxed);
        HAS_KEY.0.store(true, Relaxed);
    }
}

unsafe fn assign(key: u64, address: u64, length: u64, protection: u32) {
    if KEY.load(Relaxed) != 0 {
        // SAFETY: the callers' promise.
        unsafe { sys::raw::syscall(numbers::pkey_mprotect, [address, length, protection.into(), key]) }
            .or_fail("put the shim's memory behind its protection key");
    }
}

/// # Safety
/// The range has this protection already.
pub(super) unsafe fn cover(address: u64, length: u64, protection: u32) {
    // SAFETY: only the key changes.
    unsafe { assign(KEY.load(Relaxed), address, length, protection) };
}

/// Also makes the range writable.
pub fn uncover(address: u64, length: u64) {
    // SAFETY: no code of the shim's needs memory to be less than writable.
    unsafe { assign(0, address, length, READ_WRITE) };
}

/// Covers the shim's statics but for the `Unprotected` ones at these addresses, and closes the key.
///
/// # Safety
/// `statics` is writable, and the caller uses none of the shim's memory afterwards.
pub unsafe fn close(statics: Range<u64>, unprotected: [u64; 2]) {
    // SAFETY: the caller's promise.
    unsafe { cover(statics.start, statics.end - statics.start, READ_WRITE) };
    unprotected.into_iter().chain([address_of(&HAS_KEY)]).for_each(|page| uncover(page, MIN_PAGE_SIZE as u64));
    let key = KEY.load(Relaxed);
    pkru::swap_rights(0).map(|rights| pkru::swap_rights(rights | 1 << (2 * key)));
}
