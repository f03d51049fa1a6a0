//! HAProxy hashes addresses of its code into the seed for `uuid`, `rand` and `balance random`, which then differ in
//! every layout. The kernel gives the seed instead.
#![allow(unsafe_code)]

use super::weak::weak_function;
use crate::arch::pkru::with_key_open;
use crate::arch::uaccess::get_user;
use crate::monitor::OrFail;
use crate::patch;
use crate::sys::Lock;

weak_function!(MVX_HAPROXY_SET_SEED = "ha_random_seed");

/// The start of that function, as it was.
static CODE: Lock<[u8; 16]> = Lock::new([0; 16]);

pub fn replace_seed() {
    if let Some(Ok(code)) = (MVX_HAPROXY_SET_SEED != 0).then(|| get_user(MVX_HAPROXY_SET_SEED as u64)) {
        *CODE.lock() = code;
        let _ = patch::redirect(MVX_HAPROXY_SET_SEED as u64, set_seed as *const () as u64);
    }
}

/// HAProxy calls it once, before it has threads, with a buffer of its own.
unsafe extern "C" fn set_seed(seed: *mut u8, length: usize) {
    with_key_open(|| patch::overwrite_at(MVX_HAPROXY_SET_SEED as u64, *CODE.lock()).or_fail("restore HAProxy's code"));
    // SAFETY: the buffer is that long and writable, and the function has this type and its own code again.
    unsafe {
        super::random::fill(core::slice::from_raw_parts_mut(seed, length));
        core::mem::transmute::<usize, extern "C" fn(*mut u8, usize)>(MVX_HAPROXY_SET_SEED)(seed, length);
    }
}
