//! How the shim takes over a new program, and each library that the dynamic loader maps for it.

pub mod identity;
pub mod initial_stack;
pub mod injected;
pub mod libc_thread;
pub mod libraries;
pub mod main_stack;
pub mod placement;
pub mod privileged;
pub mod reload;
pub mod standalone;
#[cfg(target_pointer_width = "64")]
pub mod tls;
