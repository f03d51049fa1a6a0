//! What the shim keeps for each process and thread. Little of it is static, since the child of a `vfork` shares all
//! memory with its parent.

mod descriptors;
pub mod flush_timer;
pub mod handover;
mod local;
pub mod name;
mod own_addresses;
pub mod own_files;
mod process;
pub mod sampler;
pub mod seccomp;
pub mod signals;
mod thread;
mod values;
pub mod watched_files;

pub use local::*;
pub use own_addresses::OwnAddresses;
pub use process::{DescriptorLimit, Process};
pub use thread::{Thread, ThreadAllocation, ThreadGroup};
pub use values::Key;
