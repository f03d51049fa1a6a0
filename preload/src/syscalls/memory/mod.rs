//! The program's mappings, and where it may have code.

pub mod code;
pub(super) mod map;
pub(super) mod remap;
