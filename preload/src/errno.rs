//! The kernel's error numbers, and how a call's result carries them.

use linux_raw_sys::errno::EFAULT;
use mvx_abi::memory::{Fault, is_error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub u32);

impl From<Fault> for Errno {
    fn from(_: Fault) -> Self {
        Self(EFAULT)
    }
}

pub fn checked(result: i64) -> Result<u64, Errno> {
    if is_error(result) { Err(Errno(-result as u32)) } else { Ok(result as u64) }
}

/// A result as the kernel returns it.
pub fn raw(result: Result<u64, Errno>) -> i64 {
    result.map_or_else(|Errno(number)| error(number), |value| value as i64)
}

pub const fn error(number: u32) -> i64 {
    -(number as i64)
}
