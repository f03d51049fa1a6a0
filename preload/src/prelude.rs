//! The names from other crates that nearly every module uses, and `errno`.

pub use alloc::sync::Arc;
pub use alloc::vec::Vec;
pub use core::ops::Range;
pub use core::sync::atomic::Ordering::*;
pub use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize};
pub use core::time::Duration;

pub use bytemuck::{Pod, Zeroable};
pub use linux_raw_sys::errno::*;
pub use mvx_abi::canonical::{RESTART, RESTART_IF_ASKED};
pub use mvx_abi::generated::numbers;
pub use mvx_abi::memory::Fault;
pub use mvx_abi::table::{Arguments, Handler, positions};
pub use mvx_abi::{Arch, Call, Class};

pub use crate::errno::*;
