//! Calls to the kernel: the shim's own, each with its types, and the program's, once their pointers are checked.

mod calls;
mod lock;
pub mod message;
pub mod program;
pub mod raw;
mod values;

pub use calls::*;
pub use lock::{Futex, Lock};
pub use values::*;
