//! What the core does on a variant's behalf: lets gated calls through, and finishes sends.

pub mod destinations;
mod gate;
mod pending_sends;

pub use gate::{Gate, UnauthorizedCall};
pub use pending_sends::PendingSends;
