//! The `ioctl` requests whose line depends on more than the registers.

pub mod ethtool;
pub mod family;
pub mod unpack;
