//! The variants that one core runs: starts them, serves their shims, and notices when their processes exit.

mod bootstrap;
mod control;
mod event;
mod injection;
mod lifecycle;
mod local;
mod mappings;
mod proc_files;
mod set;
mod shim_image;

pub use control::{Message, Replier};
pub use event::{SandboxEvent, VariantEvent};
pub use mappings::FileMessage;
pub use set::VariantSet;
pub use shim_image::SHIM;
