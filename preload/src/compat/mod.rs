//! Quirks: named cures for libraries whose calls depend on an address, and the rules of a run on several
//! architectures. None of them lets anything out uncompared.
//!
//! The core knows one more: a program with gnulib's temporary names gets the same stack address in every variant.

mod bash;
pub mod gnulib;
#[cfg(target_pointer_width = "64")]
mod go;
#[cfg(target_arch = "x86_64")]
mod haproxy;
mod hook;
mod jemalloc;
mod libgomp;
#[cfg(target_arch = "x86_64")]
mod lua;
pub mod mixed;
mod musl;
mod openssl;
mod random;
#[cfg(target_arch = "x86_64")]
mod ruby;
#[cfg(target_pointer_width = "64")]
mod sanitizer;
mod temporary_names;
mod weak;

pub use hook::*;
