//! Confines a variant even if its shim is hijacked: a seccomp filter, a Landlock ruleset, and addresses of its own.

mod filter;
mod landlock;
mod plan;

pub use plan::{Missing, Sandbox, SandboxSpec};
