//! `sched_yield` in a thread that takes no turns. It always succeeds, and outside the real-time policies it is only a
//! hint. So of a run of yields with no checked call between them, the kernel gets the first two and then one in sixteen.

use linux_raw_sys::general::{SCHED_BATCH, SCHED_IDLE, SCHED_NORMAL};
use mvx_abi::generated::numbers;

use crate::sys;

/// Together they take about as long as one real yield.
const SKIPPED: u8 = 15;

/// Since the last checked call.
#[derive(Default)]
pub struct Yields {
    has_begun: bool,
    to_skip: u8,
}

impl Yields {
    #[inline]
    pub fn next(&mut self) -> i64 {
        if let Some(rest) = self.to_skip.checked_sub(1) {
            self.to_skip = rest;
            return 0;
        }
        let is_hint = |policy: u64| [SCHED_NORMAL, SCHED_BATCH, SCHED_IDLE].contains(&(policy as u32));
        if core::mem::replace(&mut self.has_begun, true)
            && sys::plain(numbers::sched_getscheduler, [0]).is_ok_and(is_hint)
        {
            self.to_skip = SKIPPED;
        }
        sys::raw(sys::plain(numbers::sched_yield, []))
    }
}
