//! How the leader makes a call for real.
//!
//! In a run with hand-over it also translates ids, times its waits, and notes what ties the program to its process.

pub mod ids;
mod kernel;
mod tracking;
pub mod waits;

pub use kernel::Kernel;
