//! AArch64: every `svc` of every library becomes a branch.

mod code;
pub mod random;
mod redirect;
mod sites;
mod trampolines;

pub use code::words;
pub use redirect::{redirect, redirect_vdso, tail_callee};
pub use trampolines::{patch_generated, patch_library, replace};
