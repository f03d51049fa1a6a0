//! What the shim knows of a program. Nothing here makes a system call, so all of it can be tested as plain code.

#![no_std]

extern crate alloc;

pub mod addresses;
pub mod fd_table;
pub mod file_mappings;
pub mod held_queue;
pub mod merge;
pub mod ranges;
pub mod signals;
pub mod spin;
