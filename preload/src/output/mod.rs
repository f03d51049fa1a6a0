//! Output. Under `safe` the leader queues a write that cannot fail, tells the program that it succeeded, and lets it out
//! once every follower has agreed to it. One round trip then serves a whole pass of an event loop.
//!
//! While anything is queued, the thread that queued it keeps its turn and its flush timer runs. All output, held or
//! not, leaves through `send`.

pub mod buffers;
pub mod data_check;
pub mod destination;
mod hold;
pub mod order;
mod pending;
mod room;
mod send;
mod sockets;
mod stage;

pub use hold::hold;
pub use room::discards;
pub use send::{flush, perform};
pub use sockets::observe;
pub use stage::stage_if_changeable;
