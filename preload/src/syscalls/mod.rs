//! The handlers of the calls that need more than to be compared and replicated.

mod attributes;
mod emulated;
pub mod fs;
mod handlers;
mod ioctl;
pub mod memory;
mod net;
pub mod process;
mod sandbox;
pub mod signal;

pub use handlers::run;
