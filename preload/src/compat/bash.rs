//! bash seeds `$RANDOM` with the address of a function, which differs in every layout. The kernel gives the seed
//! instead.
#![allow(unsafe_code)]

use core::ffi::c_ulong;

use super::weak::weak_function;
use crate::patch;

weak_function!(MVX_BASH_CHOOSE_SEED = "seedrand");
weak_function!(MVX_BASH_SET_SEED = "sbrand");

pub fn replace_shell_seed() {
    if MVX_BASH_CHOOSE_SEED != 0 && MVX_BASH_SET_SEED != 0 {
        let _ = patch::redirect(MVX_BASH_CHOOSE_SEED as u64, choose_seed as *const () as u64);
    }
}

extern "C" fn choose_seed() {
    let mut seed = [0; 4];
    super::random::fill(&mut seed);
    // SAFETY: bash has the function, and it has this type.
    let set_seed = unsafe { core::mem::transmute::<usize, extern "C" fn(c_ulong)>(MVX_BASH_SET_SEED) };
    set_seed(u32::from_ne_bytes(seed) as c_ulong);
}
