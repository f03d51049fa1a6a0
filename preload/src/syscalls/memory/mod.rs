//! The program's mappings, and where it may have code.

pub mod code;
mod files;
pub mod limits;
mod locale;
pub(super) mod map;
pub mod outside_writers;
pub(super) mod remap;
pub(super) mod segments;
