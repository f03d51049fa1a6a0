//! Signals whose default action ends the process. A leader that holds output catches them, and dies once it is out.
//! A program that holds none pays nothing.

use core::sync::atomic::Ordering::*;

use mvx_state::signals::signals_in;

use super::actions::{FATAL, install};
use crate::arch::signal::DEFAULT;
use crate::sys;
use crate::task::signals::{HAS_QUEUE, SignalActions};

/// Before the first output joins an empty queue.
#[inline]
pub fn defer(actions: &SignalActions) {
    if !actions.catches_fatal.load(Relaxed) {
        catch(actions);
    }
    if let signal @ 1.. = actions.fatal.fetch_or(HAS_QUEUE, SeqCst) & !HAS_QUEUE {
        sys::die_of(signal);
    }
}

/// Once the queue is out.
#[inline]
pub fn stop_deferring(actions: &SignalActions) {
    if let signal @ 1.. = actions.fatal.fetch_and(!HAS_QUEUE, SeqCst) & !HAS_QUEUE {
        sys::die_of(signal);
    }
}

pub fn is_waiting(actions: &SignalActions) -> bool {
    actions.fatal.load(Relaxed) & !HAS_QUEUE != 0
}

#[cold]
fn catch(actions: &SignalActions) {
    // The first process of a pid namespace gets no signal that it has no handler for.
    if sys::real_pid() != 1 {
        actions.catches_fatal.store(true, Relaxed);
        // Setting an ignored signal again would drop it if it is pending.
        signals_in(FATAL).filter(|it| actions.of(*it).handler == DEFAULT).for_each(|signal| install(actions, signal));
    }
}
