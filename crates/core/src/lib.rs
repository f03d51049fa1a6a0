//! The core: a process of its own that launches the variants, serves their shims, relays their logs to other hosts
//! and ends the run when they diverge.
//!
//! A [`site`] is the variants on one host. The supervisor runs the leader's site and judges; a peer runs one
//! follower's site for a supervisor elsewhere.

mod diagnosis;
mod error;
pub mod job;
mod os;
mod outlet;
mod peer;
mod program;
pub mod report;
mod site;
mod supervisor;
mod trace;
mod wire;

pub use diagnosis::printable;
pub use error::{Error, ErrorKind};
pub use os::children::is_stopped;
pub use os::reexec::*;
pub use peer::Daemon;
pub use site::SHIM;
