//! What ARMv7 and i386 share. Each call instruction is replaced by one of the same size that traps.
//!
//! These variants only follow, so no signal ever interrupts a call of theirs, and they never read a clock.

#[cfg(target_arch = "arm")]
pub mod arm_registers;
mod calls;
mod context;
#[cfg(target_arch = "x86")]
pub mod i386_registers;
mod strings;

pub use calls::*;
pub use context::{Context, Interrupted, ThreadArea};

/// Every address is low.
pub const MAP_LOW: u32 = 0;
