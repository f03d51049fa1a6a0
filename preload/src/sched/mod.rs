//! The order in which threads, and processes that share memory, run: the leader's choose it, and a follower's repeat it.

pub mod lock_order;
pub mod turns;

use core::sync::atomic::Ordering::Relaxed;

use crate::task::{Process, Thread};

/// At the end of every checked call. The leader also starts when a signal waits, of which a follower hears nothing.
#[inline]
pub fn start_sampling(thread: &Thread, process: &Process) {
    let may_get_signal = || !thread.leads() && process.signals.handled.load(Relaxed) != 0;
    // An emulator has few timers. The core's own signal finds a follower that spins there.
    if !thread.sampler.has_started() && (process.shares_turn() || may_get_signal()) && process.settings.is_emulated == 0
    {
        thread.sampler.start();
    }
}
