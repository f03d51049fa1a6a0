//! A variant's side of a log. A process has one log, and so has each parallel thread.
//!
//! A checked call is two records: `Enter`, with its inputs, and `Leave`, with its result, outputs, notes and signals.

mod evidence;
mod follower;
mod leader;
mod mapped;
mod note;
mod wait;

pub use follower::{Compared, FollowerLog, corrupt};
pub use leader::LeaderLog;
pub use mapped::{Log, Side};
pub use note::Note;
