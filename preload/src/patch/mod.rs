//! Changes code in memory, so that calls and whole functions lead into the shim.

pub mod library;

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_pointer_width = "32")]
mod ilp32;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_pointer_width = "32")]
pub use ilp32::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// The other architectures patch everything at start-up.
#[cfg(not(target_arch = "x86_64"))]
pub mod deferred {
    pub fn before_call(_: &mut crate::arch::Context, _: &crate::prelude::Call) {}
    pub fn apply() {}
}

/// Only on x86-64 does the time counter trap.
#[cfg(not(target_arch = "x86_64"))]
pub mod counter {
    use crate::task::Thread;

    pub fn note_new_code(_is_generated: bool) {}
    pub fn before_resuming(_: &Thread) {}
}
