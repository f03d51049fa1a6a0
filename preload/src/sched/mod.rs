//! The order in which threads, and processes that share memory, run: the leader's choose it, and a follower's repeat it.

pub mod lock_order;
pub mod turns;
