//! Explains a divergence: the calls in dispute, backtraces, hints and core files. It trusts nothing that it reads.

pub mod describe;
mod difference;
pub mod dump;
mod hints;
mod maps;
mod probe;
mod registers;
mod snapshots;
pub mod targets;

pub use snapshots::{Snapshots, locate, own_backtrace};
