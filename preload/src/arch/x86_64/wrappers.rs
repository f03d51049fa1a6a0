//! Where each patched call has gone. Unwinders know only the addresses of unpatched code.
#![allow(unsafe_code)]

use crate::arch::uaccess::get_user;
use crate::prelude::*;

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

/// A call outside libc, whose first five bytes have become a jump to a trampoline.
struct HotSite {
    call: AtomicU64,
    trampoline: AtomicU64,
    /// For each of those bytes, where in the trampoline the instruction is that began there; or 0.
    offsets: AtomicU64,
}

pub const JUMP: u8 = 0xe9;
pub const JUMP_SIZE: u64 = 5;

static HOT_SITES: [HotSite; 256] =
    [const { HotSite { call: AtomicU64::new(0), trampoline: AtomicU64::new(0), offsets: AtomicU64::new(0) } }; _];
static HOT_COUNT: AtomicUsize = AtomicUsize::new(0);

/// False if there is no room for it. No other thread may run meanwhile.
pub fn add_hot_site(call: u64, trampoline: u64, offsets: [u8; 8]) -> bool {
    let Some(site) = HOT_SITES.get(HOT_COUNT.load(Relaxed)) else { return false };
    [(&site.call, call), (&site.trampoline, trampoline), (&site.offsets, u64::from_ne_bytes(offsets))]
        .into_iter()
        .for_each(|(field, value)| field.store(value, Relaxed));
    HOT_COUNT.fetch_add(1, Release);
    true
}

/// For each, the address of the call, that of the trampoline, and the offsets.
pub fn hot_sites() -> impl Iterator<Item = (u64, u64, [u8; 8])> {
    let sites = HOT_SITES.iter().take(HOT_COUNT.load(Acquire));
    sites.map(|site| (site.call.load(Relaxed), site.trampoline.load(Relaxed), site.offsets.load(Relaxed).to_ne_bytes()))
}

/// Where the instruction at `address` has gone, if a jump lies over its start.
pub fn displaced(address: u64) -> Option<u64> {
    hot_sites().filter(|(call, ..)| (call + 2..call + JUMP_SIZE).contains(&address)).find_map(
        |(call, trampoline, offsets)| {
            // Other code may have been mapped there since.
            let [JUMP, distance @ ..] = get_user::<[u8; 5]>(call).ok()? else { return None };
            let is_patched = (call + JUMP_SIZE).wrapping_add_signed(i32::from_le_bytes(distance).into()) == trampoline;
            Some(offsets[(address - call) as usize])
                .filter(|offset| is_patched && *offset != 0)
                .map(|offset| trampoline + u64::from(offset))
        },
    )
}

pub(super) fn original_address(address: u64) -> u64 {
    let original = |(call, trampoline, offsets): (u64, u64, [u8; 8])| {
        let offset = u8::try_from(address.wrapping_sub(trampoline)).ok().filter(|offset| *offset != 0)?;
        offsets.iter().position(|known| *known == offset).map(|at| call + at as u64)
    };
    hot_sites().find_map(original).unwrap_or_else(|| translate(address, 1))
}

pub(super) fn patched_address(address: u64) -> u64 {
    displaced(address).unwrap_or_else(|| translate(address, 0))
}
