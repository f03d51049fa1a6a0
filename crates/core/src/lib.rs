//! The core: a process of its own that launches the variants, serves their shims, relays their logs to other hosts
//! and ends the run when they diverge.
//!
//! The modules are layers. Each imports only from those listed before it: `model`, `os`, `program`, `sandbox`,
//! `stream`, `broker`, `variants`, then `diagnosis`, `remote`, `trace`, `trial` and `policy`, and last `app`.

mod app;
mod broker;
mod diagnosis;
pub mod model;
mod os;
mod policy;
mod program;
mod remote;
mod sandbox;
mod stream;
mod trace;
mod trial;
mod variants;

pub use app::{Daemon, spawn_core};
pub use os::proc::is_stopped;
pub use os::stderr::Stderr;
pub use program::profiles::{BuiltIn, built_in, built_in_for};
pub use variants::SHIM;
