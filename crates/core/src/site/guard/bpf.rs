//! The rules in which filters are written.

pub use mvx_abi::seccomp::{ARCH, CALLER, NUMBER, Rule, argument};
