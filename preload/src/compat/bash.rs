//! bash seeds `$RANDOM` with the address of a function, which differs in every layout. The kernel gives the seed
//! instead.
#![allow(unsafe_code)]

use core::ffi::c_ulong;

use crate::patch;

// bash exports its functions for loadable builtins. Weak references find them at no cost to other programs.
core::arch::global_asm!(
    ".weak seedrand, sbrand",
    ".pushsection .data.rel.ro",
    ".balign 8",
    ".globl mvx_bash",
    ".hidden mvx_bash",
    "mvx_bash: .dc.a seedrand, sbrand",
    ".popsection",
);

#[repr(C)]
struct Functions {
    choose_seed: usize,
    set_seed: Option<extern "C" fn(c_ulong)>,
}

unsafe extern "C" {
    safe static mvx_bash: Functions;
}

pub fn replace_shell_seed() {
    if mvx_bash.choose_seed != 0 && mvx_bash.set_seed.is_some() {
        let _ = patch::redirect(mvx_bash.choose_seed as u64, choose_seed as *const () as u64);
    }
}

extern "C" fn choose_seed() {
    let mut seed = [0; 4];
    super::random::fill(&mut seed);
    if let Some(set_seed) = mvx_bash.set_seed {
        set_seed(u32::from_ne_bytes(seed) as c_ulong);
    }
}
