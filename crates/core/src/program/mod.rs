//! Finds a program, and decides before it runs whether the shim can be loaded into it.

mod executable;
mod in_root;
mod package;
pub mod profiles;
mod sysroot;

pub use executable::{Inspected, PRIVILEGED, Program, Refusal, find, inspect};
pub use package::Package;
pub use sysroot::Sysroot;
