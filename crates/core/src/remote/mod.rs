//! Followers behind a link: the messages between a supervisor and a peer, and the supervisor's end of each link.

mod digest;
mod followers;
pub mod wire;

pub use followers::Remotes;
