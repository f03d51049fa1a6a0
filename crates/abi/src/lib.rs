//! What the shim and the core agree on: the call table, canonical records and their control messages.

#![no_std]

extern crate alloc;

pub mod address_plan;
pub mod arch;
pub mod canonical;
pub mod control;
pub mod gate;
pub mod generated;
pub mod handover;
pub mod memory;
pub mod procfs;
pub mod record;
pub mod relaxation;
pub mod request;
pub mod seccomp;
pub mod table;

pub use arch::Arch;
pub use table::{Call, Class, Spec};
