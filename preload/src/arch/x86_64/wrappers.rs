//! Where each patched call of libc's has gone. Unwinders know only the addresses of an unpatched libc.
#![allow(unsafe_code)]

/// The address after a call in libc, and the address after it in its wrapper. Both rise through the list.
static mut SITES: &[[u64; 2]] = &[];

/// # Safety
/// The process has one thread.
pub unsafe fn set(sites: &'static [[u64; 2]]) {
    // SAFETY: the caller's promise.
    unsafe { SITES = sites };
}

/// Maps an address just after or at a call, from column `from` of `SITES` to the other.
fn translate(address: u64, from: usize) -> u64 {
    // SAFETY: it changes only while there is one thread.
    let sites = unsafe { SITES };
    let moved = |step: u64| {
        let index = sites.binary_search_by_key(&address.wrapping_add(step), |site| site[from]).ok()?;
        Some(sites[index][1 - from] - step)
    };
    moved(0).or_else(|| moved(2)).unwrap_or(address)
}

pub(super) fn original_address(address: u64) -> u64 {
    translate(address, 1)
}

pub(super) fn patched_address(address: u64) -> u64 {
    translate(address, 0)
}
