//! Runs several variants of an unmodified Linux program on the same input, and stops them when their system calls
//! diverge.
//!
//! ```
//! let output = mvx::Command::new("echo").arg("hello").variants(3).policy(mvx::Policy::Strict).output()?;
//! assert!(output.status.success() && output.divergence.is_none());
//! assert_eq!(output.stdout, b"hello\n");
//! # Ok::<(), mvx::Error>(())
//! ```
//!
//! The monitor's core is a process of its own. It is started by running the calling executable again, which becomes
//! the core before its `main`, so nothing needs to be installed.

mod child;
mod command;
mod proxy;

pub use child::{Child, Output};
pub use command::Command;
pub use mvx_core::job::{Layout, Policy, Threads, Transport};
pub use mvx_core::report::{self, Divergence, Report};
pub use mvx_core::{Error, ErrorKind};
