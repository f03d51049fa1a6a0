//! The steps of a checked call: `check`, `leave`, any notes, and `end_record`.
//!
//! Handlers are written once in these steps. In the leader each step logs; in a follower it compares or replays.

mod adjustments;
mod checker;
mod dispute;
mod error;
mod follower;
mod leader;
mod turn_ref;

pub use checker::{Checker, Role};
pub use error::{CallError, Outcome};
pub use follower::Follower;
pub use leader::Leader;
