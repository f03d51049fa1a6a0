//! The program's own sandbox.

pub mod landlock;
pub mod seccomp;
