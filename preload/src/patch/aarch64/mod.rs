//! AArch64: every `svc` of every library becomes a branch.

mod code;
mod redirect;
mod sites;
mod trampolines;

pub use redirect::{redirect, redirect_vdso, tail_callee};
pub use trampolines::{patch_generated, patch_library};
