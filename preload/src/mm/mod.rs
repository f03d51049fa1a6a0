//! Memory: the shim's own, in its arena and behind its protection key, and where the program's goes.

mod address_space;
mod arena;
#[cfg(target_pointer_width = "64")]
pub mod call_page;
pub mod heap;
mod mapping;
pub mod near_code;
mod pages;
pub mod pkeys;
mod scratch;

pub use address_space::{ADDRESS_SPACE, HAS_WRITE_PROTECTION, MAP_LIBRARY};
pub use mapping::Mapping;
pub use pages::*;
pub use scratch::Scratch;
