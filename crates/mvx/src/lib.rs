//! Runs several variants of an unmodified Linux program on the same input, and stops them when their system calls
//! diverge.
//!
//! [`Command`] runs another program:
//!
//! ```
//! let output = mvx::Command::new("echo").arg("hello").variants(3).policy(mvx::Policy::Strict).output()?;
//! assert!(output.status.success() && output.divergence.is_none());
//! assert_eq!(output.stdout, b"hello\n");
//! # Ok::<(), mvx::Error>(())
//! ```
//!
//! [`protect`], as the first line of `main`, puts the calling program itself under the monitor.
//!
//! The monitor's core is a process of its own. It is started by running the calling executable again, which becomes
//! the core before its `main`, so nothing needs to be installed. The library needs no runtime and works inside any,
//! sets no signal handler, and waits only for its own cores.
#![warn(missing_docs)]

mod background;
mod child;
mod command;
mod connection;
mod protect;
mod proxy;
#[doc(hidden)]
pub mod settings;
mod streams;

pub use child::{Child, Output};
pub use command::Command;
pub use connection::is_protected;
pub use mvx_core::model::report::{self, Divergence, Report};
pub use mvx_core::model::{CallClass, Event, Layout, LogFormat, LogLevel, OnDivergence, Policy, Threads, Transport};
pub use mvx_core::model::{Error, ErrorKind};
pub use protect::{protect, protect_with};
