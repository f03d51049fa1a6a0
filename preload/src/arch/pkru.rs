//! The register that opens and closes protection keys. Only x86-64 has one.
#![allow(unsafe_code)]

use crate::prelude::*;

/// A static on a page of its own, which stays outside the shim's key: shim code that runs as the program uses it.
#[repr(C, align(4096))]
pub struct Unprotected<T>(pub T);

/// The entry code reads this before it can read anything else. A program that clears it only makes the shim fault.
pub static HAS_KEY: Unprotected<AtomicBool> = Unprotected(AtomicBool::new(false));

/// With 0 every key is open. `None` where the shim has no key.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_mut, clippy::unnecessary_lazy_evaluations))]
pub fn swap_rights(mut rights: u32) -> Option<u32> {
    HAS_KEY.0.load(Relaxed).then(|| {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a key has been allocated, so the processor has them. No access to memory moves across this.
        unsafe {
            core::arch::asm!("rdpkru", "xchg eax, {:e}", "wrpkru", inout(reg) rights, in("ecx") 0, out("eax") _, out("edx") _, options(nostack));
        }
        rights
    })
}

/// Lets shim code that runs as the program reach the shim's memory. `work` must run none of the program's code.
#[inline]
pub fn with_key_open<T>(work: impl FnOnce() -> T) -> T {
    let before = swap_rights(0);
    let outcome = work();
    before.map(swap_rights);
    outcome
}
