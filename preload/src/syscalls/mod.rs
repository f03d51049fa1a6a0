//! The handlers of the calls that need more than to be compared and replicated.

pub mod fs;
mod handlers;
pub mod memory;
mod net;
pub mod process;
mod sandbox;
pub mod signal;

pub use handlers::run;
