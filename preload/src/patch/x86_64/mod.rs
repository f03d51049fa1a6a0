//! x86-64: syscall_intercept patches libc, and the backstop takes the calls of all other code.

mod decoder;
mod libc;
pub mod random;
mod redirect;

pub use libc::patch_library;
pub use redirect::{overwrite_at, redirect, redirect_vdso, tail_callee};

pub fn patch_generated(_: core::ops::Range<u64>, _protection: u32) {}
