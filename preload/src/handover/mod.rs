//! Hand-over: a local follower becomes the leader, and the leader a follower.
//!
//! Every thread of every variant pauses before a call. The leader sends its successor what only its process has, all
//! move to a new log, and each thread makes its call again.

mod descriptors;
mod pause;
mod roles;
mod signals;
mod socket;
mod state;
mod timers;

pub use pause::pause;
pub use signals::forward_if_known;
