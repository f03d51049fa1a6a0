//! The log: one writer, any number of readers, and a page for each that no other writes.
//!
//! Neither end trusts the other's page. Waiting and waking go through a [`Host`], so that the shim, the core and
//! the model checker run the same code.

#![no_std]

#[cfg(not(loom))]
pub mod answer;
#[cfg(not(loom))]
pub mod handover;
#[cfg(not(loom))]
pub mod mapped_files;
#[cfg(not(loom))]
mod mirror;
#[cfg(not(loom))]
pub mod own_bytes;
#[cfg(not(loom))]
pub mod pages;
#[cfg(not(loom))]
pub mod patch_sites;
#[cfg(not(loom))]
pub mod pending_sends;
mod reader;
#[cfg(not(loom))]
pub mod scheduling;
mod side;
pub mod turn;
mod writer;

#[cfg(not(loom))]
pub use mirror::Mirror;
pub use reader::{Reader, Stop};
pub use side::{Host, Rest, Side, Urgency};
pub use writer::Writer;

/// The bytes of a log. A range may run past the end, and goes on at the start.
pub trait Storage {
    /// A power of two, and at least twice the largest frame.
    fn capacity(&self) -> usize;
    fn read(&self, position: u64, length: usize) -> &[u8];
    fn write(&mut self, position: u64, length: usize, fill: impl FnOnce(&mut [u8]));
}
