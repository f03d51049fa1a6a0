//! What the core does on a variant's behalf: lets gated calls through, finishes sends, and keeps mapped files.

pub mod destinations;
pub mod file_copy;
pub mod file_source;
mod gate;
pub mod mapped_files;
mod pending_sends;

pub use gate::{Gate, UnauthorizedCall};
pub use pending_sends::PendingSends;
