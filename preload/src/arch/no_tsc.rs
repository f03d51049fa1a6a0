//! Only on x86-64 can the time counter be made to trap.

use super::Context;
use super::signal::SignalInfo;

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
