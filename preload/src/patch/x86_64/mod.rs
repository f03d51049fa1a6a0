//! x86-64: syscall_intercept patches libc, and the backstop takes the calls of all other code.

pub mod counter;
mod decoder;
pub mod deferred;
pub mod hot_sites;
mod libc;
pub mod random;
mod redirect;
pub mod scan;

pub use redirect::{make_second_argument_relative, overwrite_at, redirect, redirect_vdso, tail_callee};

pub fn patch_generated(_: core::ops::Range<u64>, _protection: u32) {}

/// libc has no use for `rdrand`.
pub fn patch_library(library: &super::library::Library) -> Result<(), crate::errno::Errno> {
    if library.is_libc() { libc::prepare(library) } else { random::trap_random(library) }
}
