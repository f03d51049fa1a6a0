//! Signals. The program's handlers, masks and alternate stacks exist only in the shim, and alike in every variant.
//!
//! The kernel knows one handler, the shim's. In the leader it keeps a signal until the next checked call; there it is
//! logged, and every variant builds the frame for the program's handler.

pub mod actions;
pub mod delivery;
pub mod fatal;
mod handler;
pub mod nudge;
pub mod values;

pub use handler::requeue;
