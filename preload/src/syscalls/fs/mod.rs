//! Descriptors, files and directories.

pub mod descriptors;
pub(super) mod directories;

pub(super) mod huge_writes;
pub mod mapped_writes;
pub(super) mod monitor_socket;
pub(super) mod open;
pub(super) mod own_bytes;
pub(super) mod proc_files;
pub(super) mod proc_masking;
pub mod root;
pub mod special;
pub(super) mod write;
