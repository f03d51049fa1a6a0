//! Threads and processes: their start, exec and end, their futexes, and their settings.

pub mod clone;
mod emulated_vfork;
pub mod exec;
mod exec_arguments;
mod exec_inspection;
pub mod exec_state;
pub mod exit;
pub(super) mod futex;
pub mod repeated;
pub mod robust;
pub(super) mod settings;
