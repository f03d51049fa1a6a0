//! A thread's timer, which keeps a program that computes from sitting on its held output.
//!
//! Setting a timer costs as much as a send, so a busy thread's runs on from one pass of its event loop to the next.

use linux_raw_sys::general::CLOCK_MONOTONIC;

use crate::prelude::*;
use crate::sys;

const PERIOD: Duration = Duration::from_millis(1);
/// The value that comes with the timer's signal.
pub const TICK: u64 = u32::from_be_bytes(*b"tick") as u64;

/// Shared only with the thread's own signal handler.
#[derive(Default)]
pub struct FlushTimer {
    /// One more than the timer's id, or 0.
    id: AtomicU32,
    is_running: AtomicBool,
    /// It has ticked since the queue was last sent.
    pub is_overdue: AtomicBool,
    /// It was a tick that has brought the thread into the shim.
    pub has_diverted: AtomicBool,
    /// The call in progress has gone ahead of the queue.
    pub is_bypassed: AtomicBool,
    /// That call is a read which only a signal cuts short.
    pub reads_whole: AtomicBool,
}

impl FlushTimer {
    #[inline]
    pub fn is_running(&self) -> bool {
        self.is_running.load(Relaxed)
    }

    #[inline]
    pub fn start(&self) -> Result<(), Errno> {
        if !self.is_running() {
            if self.id.load(Relaxed) == 0 {
                self.id.store(sys::own_timer(CLOCK_MONOTONIC, TICK)? + 1, Relaxed);
            }
            self.is_overdue.store(false, Relaxed);
            sys::repeat_timer(self.id.load(Relaxed) - 1, PERIOD)?;
            self.is_running.store(true, Relaxed);
        }
        Ok(())
    }

    #[inline]
    pub fn stop(&self) {
        if self.is_running() {
            let _ = sys::repeat_timer(self.id.load(Relaxed) - 1, Duration::ZERO);
            self.is_running.store(false, Relaxed);
            self.is_overdue.store(false, Relaxed);
        }
    }

    /// A timer belongs to the process, and would outlive its thread.
    pub fn delete(&self) {
        self.stop();
        self.id.swap(0, Relaxed).checked_sub(1).map(sys::timer_delete);
    }
}
