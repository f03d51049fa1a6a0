//! The two kinds of core. A supervisor runs the leader and its local followers; a peer runs one follower for a
//! supervisor elsewhere.

mod entry;
mod peer;
mod supervisor;

pub use entry::spawn_core;
pub use peer::Daemon;
