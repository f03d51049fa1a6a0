//! What only x86-64 has so far: protection keys, and a time counter that can be made to trap.

use super::Context;
use crate::signals::SignalInfo;

pub const CAN_USE_KEYS: bool = false;

pub fn swap_key_rights(rights: u32) -> u32 {
    rights
}

pub fn close_key(_: u64) {}

pub fn trap_counter(_: bool) {}

#[cfg(target_pointer_width = "64")]
pub fn counter_traps() -> bool {
    false
}

pub fn read_counter() -> [u64; 2] {
    [0; 2]
}

impl Context {
    /// Here `caller` is never in a wrapper.
    pub fn original_caller(&self) -> u64 {
        self.caller()
    }

    pub fn is_counter_read(&self, _: &SignalInfo) -> bool {
        false
    }

    pub fn finish_counter_read(&mut self, _: [u64; 2]) {}
}

/// The core gives a page of calls only to 64-bit variants.
#[cfg(target_pointer_width = "32")]
pub fn move_calls_to(_: u64) -> Result<(), crate::sys::Errno> {
    Err(crate::sys::Errno(linux_raw_sys::errno::ENOSYS))
}
