//! A peer: runs one follower for a supervisor on another host, or in another process.

mod busy_poll;
mod daemon;
mod offer;
mod relay;
mod session;

pub use daemon::{Daemon, serve_starter};
