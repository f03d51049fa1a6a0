//! Finds a program, and decides before it runs how the shim gets into it.

mod executable;
mod in_root;
mod package;
pub mod profiles;
pub mod start;
mod sysroot;

pub use executable::{Inspected, Program, Refusal, find, inspect};
pub use package::Package;
pub use sysroot::Sysroot;
