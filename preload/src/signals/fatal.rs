//! Signals whose default action ends the process. A leader that holds output catches them, and dies once it is out.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};

use linux_raw_sys::general::*;
use mvx_abi::generated::numbers;

use super::{Action, DEFAULT, RESERVED, UNBLOCKABLE, bit, handler};
use crate::process::Process;
use crate::sys;

const HARMLESS: u64 =
    bit(SIGCHLD) | bit(SIGCONT) | bit(SIGURG) | bit(SIGWINCH) | bit(SIGTSTP) | bit(SIGTTIN) | bit(SIGTTOU);
/// Reserved signals are always caught, and end the process at a checked call.
const FATAL: u64 = !(HARMLESS | UNBLOCKABLE | RESERVED);
const HAS_QUEUE: u32 = 1 << 31;

#[derive(Default)]
pub struct FatalSignals {
    /// From the first held output on, so that a program that holds none pays nothing.
    is_on: AtomicBool,
    /// The signals that the shim catches in the place of their default action.
    caught: AtomicU64,
    /// `HAS_QUEUE`, and the first such signal that has come.
    state: AtomicU32,
}

impl FatalSignals {
    /// A child inherits its parent's handlers.
    pub fn inherited(&self) -> Self {
        Self { is_on: self.is_on.load(Relaxed).into(), caught: self.caught.load(Relaxed).into(), state: 0.into() }
    }

    pub fn is_waiting(&self) -> bool {
        self.state.load(Relaxed) & !HAS_QUEUE != 0
    }

    pub(super) fn is_caught(&self, signal: u32) -> bool {
        self.caught.load(SeqCst) & bit(signal) != 0
    }

    /// For the handler, in any thread. Returns only if the thread with the queue is going to end the process.
    pub(super) fn arrive(&self, signal: u32) {
        let first = |state| Some(if state & !HAS_QUEUE == 0 { state | signal } else { state });
        if self.state.try_update(SeqCst, SeqCst, first).is_ok_and(|state| state & HAS_QUEUE == 0) {
            die(signal);
        }
    }
}

/// In the leader, makes the kernel treat `signal` as the program's `action` needs it.
pub fn install(process: &Process, signal: u32, action: &Action) {
    let fatal = &process.fatal;
    let catches = fatal.is_on.load(Relaxed) && action.handler == DEFAULT && FATAL & bit(signal) != 0;
    if catches {
        fatal.caught.fetch_or(bit(signal), SeqCst);
    } else {
        fatal.caught.fetch_and(!bit(signal), SeqCst);
    }
    let _ = handler::install(signal, if catches { &Action::CAUGHT } else { action });
}

/// Before the first output joins an empty queue.
#[inline]
pub fn defer(process: &Process) {
    if !process.fatal.is_on.load(Relaxed) {
        catch(process);
    }
    if let signal @ 1.. = process.fatal.state.fetch_or(HAS_QUEUE, SeqCst) & !HAS_QUEUE {
        die(signal);
    }
}

/// Once the queue is out.
#[inline]
pub fn stop_deferring(process: &Process) {
    if let signal @ 1.. = process.fatal.state.fetch_and(!HAS_QUEUE, SeqCst) & !HAS_QUEUE {
        die(signal);
    }
}

#[cold]
fn catch(process: &Process) {
    // The first process of a pid namespace gets no signal that it has no handler for.
    if sys::real_pid() == 1 {
        return;
    }
    process.fatal.is_on.store(true, Relaxed);
    let mut dispositions = process.dispositions.lock();
    for signal in (1..=64).filter(|signal| FATAL & bit(*signal) != 0) {
        // Setting an ignored signal again would drop it if it is pending.
        if dispositions.of(signal).handler == DEFAULT {
            install(process, signal, dispositions.of(signal));
        }
    }
}

/// Ends the leader's process by the default action of `signal`.
pub fn die(signal: u32) -> ! {
    let _ = handler::set_real(signal, Some(&Action::default()));
    let _ = sys::plain(numbers::tgkill, [sys::real_pid().into(), sys::real_tid().into(), signal.into()]);
    sys::set_mask(!bit(signal));
    sys::exit(128 + u64::from(signal))
}
