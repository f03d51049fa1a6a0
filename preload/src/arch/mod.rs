//! The seam behind which everything that depends on the instruction set lives.

use mvx_abi::table::Arguments;

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;

#[cfg(target_arch = "arm")]
mod arm;
#[cfg(target_arch = "x86")]
mod i386;
#[cfg(target_pointer_width = "32")]
mod ilp32;
#[cfg(target_pointer_width = "32")]
pub use ilp32::*;

#[cfg(target_pointer_width = "64")]
mod vdso;
#[cfg(target_pointer_width = "64")]
pub use vdso::vdso_clock;

/// Where the kernel starts the shim's handler.
#[cfg(not(target_arch = "x86"))]
pub use crate::signals::handle as signal_entry;
#[cfg(target_arch = "x86")]
pub use i386::mvx_signal_entry as signal_entry;
#[cfg(not(target_arch = "x86_64"))]
mod unguarded;
#[cfg(not(target_arch = "x86_64"))]
pub use unguarded::*;

/// The pointer arguments of `clone`, whose order differs between architectures.
pub struct CloneArguments {
    pub stack: u64,
    pub parent_tid: u64,
    pub child_tid: u64,
    pub tls: u64,
}

impl CloneArguments {
    pub fn of(&[_, stack, parent_tid, fourth, fifth, _]: &Arguments) -> Self {
        let (child_tid, tls) = if cfg!(target_arch = "x86_64") { (fourth, fifth) } else { (fifth, fourth) };
        Self { stack, parent_tid, child_tid, tls }
    }
}

/// What became of a call that a signal may come before, or interrupt.
pub enum Attempt {
    Returned(i64),
    /// A signal was already waiting, and the kernel never saw the call.
    NotStarted,
}

/// Why a thread entered the shim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Call,
    Fault,
    /// The core has stopped it between two instructions.
    Interrupt,
    /// A call by another convention than the architecture's own, such as `int 0x80`.
    ForeignCall,
}
