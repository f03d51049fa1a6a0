//! Sockets, and waiting for events.

pub mod discard;
pub mod epoll;
pub mod messages;
pub mod options;
pub mod select;
