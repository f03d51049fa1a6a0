//! A protection key on the shim's memory, open only while a thread is in the shim.

use core::ops::{Deref, Range};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use linux_raw_sys::general::{PROT_READ, PROT_WRITE};
use mvx_abi::generated::numbers;

use crate::{arch, sys};

/// A static on a page of its own, which stays outside the key: shim code that runs as the program uses it.
#[repr(C, align(4096))]
pub struct Open<T>(pub T);

impl<T> Deref for Open<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The entry code reads this before it can read anything else. A program that clears it only makes the shim fault.
pub static HAS_KEY: Open<AtomicBool> = Open(AtomicBool::new(false));
/// 0 where the processor has none.
static KEY: AtomicU64 = AtomicU64::new(0);

/// The new key is open for the calling thread.
pub fn allocate() {
    if let (true, Ok(key)) = (arch::CAN_USE_KEYS, sys::plain(numbers::pkey_alloc, [0, 0])) {
        KEY.store(key, Relaxed);
        HAS_KEY.store(true, Relaxed);
    }
}

fn assign(key: u64, address: u64, length: u64, protection: u32) {
    if KEY.load(Relaxed) != 0
        && sys::for_program(numbers::pkey_mprotect, [address, length, protection.into(), key]).is_err()
    {
        crate::control::fail(format_args!("cannot put the shim's memory behind its protection key"));
    }
}

pub fn cover(address: u64, length: u64, protection: u32) {
    assign(KEY.load(Relaxed), address, length, protection);
}

pub fn uncover(address: u64, length: u64) {
    assign(0, address, length, PROT_READ | PROT_WRITE);
}

/// Covers the shim's statics, and closes the key. The last thing that start-up does.
pub fn close(statics: Range<u64>) {
    cover(statics.start, statics.end - statics.start, PROT_READ | PROT_WRITE);
    for open in [sys::address_of(&HAS_KEY), sys::address_of(&crate::interpose::OPEN)] {
        uncover(open, arch::PAGE_SIZE as u64);
    }
    if HAS_KEY.load(Relaxed) {
        arch::close_key(KEY.load(Relaxed));
    }
}

#[inline]
pub fn open() -> Option<u32> {
    HAS_KEY.load(Relaxed).then(|| arch::swap_key_rights(0))
}

/// Lets shim code that runs as the program reach the shim's memory. `work` must run none of the program's code.
#[inline]
pub fn opened<T>(work: impl FnOnce() -> T) -> T {
    let before = open();
    let outcome = work();
    before.map(arch::swap_key_rights);
    outcome
}
