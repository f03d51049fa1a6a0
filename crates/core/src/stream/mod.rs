//! The logs of a run, the processes that write and read each, and their records as text.

mod log;
mod logs;
mod member;
pub mod text;

pub use log::Log;
pub use logs::Logs;
pub use member::{AbnormalExit, Member, Process, ProcessState};
