//! What depends on the instruction set: registers, the entry code, the call instruction, and signal frames.
//!
//! The entry code passes control to `mvx_dispatch` and `mvx_start_child`, which `entry` defines.

/// `global_asm!`, in which `symbol NAME` defines a label that only the shim can see.
#[cfg(not(target_arch = "arm"))]
macro_rules! assembly {
    ($code:literal, $($operands:tt)*) => {
        core::arch::global_asm!(".macro symbol name", r".globl \name; .hidden \name; \name:", ".endm", $code, ".purgem symbol", $($operands)*);
    };
}

mod atomic_range;
pub mod pkru;
pub mod signal;
pub mod thread_area;
pub mod uaccess;

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "arm")]
mod arm;
#[cfg(target_pointer_width = "64")]
mod call_page;
#[cfg(target_arch = "x86")]
mod i386;
#[cfg(target_pointer_width = "32")]
mod ilp32;
#[cfg(not(target_arch = "x86_64"))]
mod no_step;
#[cfg(not(target_arch = "x86_64"))]
mod no_tsc;
#[cfg(target_pointer_width = "64")]
pub mod vdso;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "arm")]
pub use arm::*;
pub use atomic_range::AtomicRange;
#[cfg(target_arch = "x86")]
pub use i386::*;
#[cfg(target_pointer_width = "32")]
pub use ilp32::*;
#[cfg(not(target_arch = "x86_64"))]
pub use no_tsc::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
#[cfg(target_pointer_width = "64")]
pub use {call_page::*, vdso::vdso_clock};
