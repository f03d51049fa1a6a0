//! A thread's timers that stop it in the program's code, so that the shim can see whether it spins.
//!
//! One counts the thread's processor time. It never ends a blocked call, but fires only at the kernel's tick. The
//! other gives the samples in between, and is cancelled at the next checked call.

use linux_raw_sys::general::{CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID};

use crate::prelude::*;
use crate::sys;

/// The value that comes with the timers' signal.
pub const SAMPLE: u64 = u32::from_be_bytes(*b"smpl") as u64;
const PERIOD: Duration = Duration::from_millis(1);
const SOON_IN_NANOSECONDS: u64 = 100_000;

/// Shared only with the thread's own signal handler.
#[derive(Default)]
pub struct Sampler {
    /// One more than each timer's id, or 0.
    periodic: AtomicU32,
    single: AtomicU32,
    has_started: AtomicBool,
    is_armed: AtomicBool,
    /// It was one of these timers that has brought the thread into the shim.
    pub has_diverted: AtomicBool,
    /// The shim has set the program's trap flag.
    pub is_stepping: AtomicBool,
    /// It was that flag that has brought the thread into the shim.
    pub has_stepped: AtomicBool,
}

impl Sampler {
    #[inline]
    pub fn has_started(&self) -> bool {
        self.has_started.load(Relaxed)
    }

    /// Without a timer, a thread that spins is stopped by the core, at the timeout.
    #[cold]
    pub fn start(&self) {
        if !self.has_started.swap(true, Relaxed)
            && let Ok(id) = sys::own_timer(CLOCK_THREAD_CPUTIME_ID, SAMPLE)
        {
            self.periodic.store(id + 1, Relaxed);
            let _ = sys::repeat_timer(id, PERIOD);
        }
    }

    /// Asks for one more sample, before the next tick.
    pub fn sample_soon(&self, is_patient: bool) {
        if self.single.load(Relaxed) == 0 {
            self.single.store(sys::own_timer(CLOCK_MONOTONIC, SAMPLE).map_or(0, |id| id + 1), Relaxed);
        }
        self.set_single(if is_patient { PERIOD.as_nanos() as u64 } else { SOON_IN_NANOSECONDS });
    }

    #[inline]
    pub fn cancel_soon(&self) {
        if self.is_armed.load(Relaxed) {
            self.set_single(0);
        }
    }

    #[cold]
    fn set_single(&self, nanoseconds: u64) {
        self.is_armed.store(nanoseconds != 0, Relaxed);
        self.single.load(Relaxed).checked_sub(1).map(|id| sys::timer_settime(id, &[[0; 2], [0, nanoseconds]]));
    }

    /// Timers belong to the process, and would outlive their thread.
    pub fn delete(&self) {
        for timer in [&self.periodic, &self.single] {
            timer.swap(0, Relaxed).checked_sub(1).map(sys::timer_delete);
        }
        self.has_started.store(false, Relaxed);
    }
}
