//! A thread's timer, which keeps a program that computes from sitting on its held output.
//!
//! Setting a timer costs as much as a send, so a busy thread's runs on from one turn of its loop to the next.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

use mvx_abi::control::OWN_SIGNAL;

use crate::lock::Lock;
use crate::sys::{Errno, Timer};

const PERIOD: Duration = Duration::from_millis(1);

/// Shared only with the thread's own signal handler.
#[derive(Default)]
pub struct Ticker {
    /// The signal handler leaves this alone.
    timer: Lock<Option<Timer>>,
    is_running: AtomicBool,
    is_overdue: AtomicBool,
    has_diverted: AtomicBool,
    /// The call in progress has gone ahead of the queue.
    is_overtaken: AtomicBool,
}

impl Ticker {
    pub const VALUE: u64 = u32::from_be_bytes(*b"tick") as u64;

    /// For the signal handler.
    pub fn note(&self, diverts: bool) {
        self.is_overdue.store(true, Relaxed);
        if diverts {
            self.has_diverted.store(true, Relaxed);
        }
    }

    /// Whether it was a tick that has brought the thread into the shim.
    pub fn has_diverted(&self) -> bool {
        self.has_diverted.swap(false, Relaxed)
    }

    #[inline]
    pub(in crate::exchange) fn is_running(&self) -> bool {
        self.is_running.load(Relaxed)
    }

    /// Whether it has ticked since the queue was last sent.
    #[inline]
    pub(in crate::exchange) fn is_overdue(&self) -> bool {
        self.is_overdue.load(Relaxed)
    }

    pub(in crate::exchange) fn is_overtaken(&self) -> bool {
        self.is_overtaken.load(Relaxed)
    }

    #[inline]
    pub(super) fn set_overtaken(&self, is_overtaken: bool) {
        self.is_overtaken.store(is_overtaken, Relaxed);
    }

    pub(super) fn settle(&self) {
        self.is_overdue.store(false, Relaxed);
    }

    #[inline]
    pub(super) fn start(&self) -> Result<(), Errno> {
        if !self.is_running() {
            let mut slot = self.timer.lock();
            let timer = slot.take().map_or_else(|| Timer::new(OWN_SIGNAL, Self::VALUE), Ok)?;
            self.settle();
            slot.insert(timer).repeat(PERIOD)?;
            self.is_running.store(true, Relaxed);
        }
        Ok(())
    }

    #[inline]
    pub(in crate::exchange) fn stop(&self) {
        if self.is_running() {
            self.timer.lock().as_ref().map(|timer| timer.repeat(Duration::ZERO));
            self.is_running.store(false, Relaxed);
            self.settle();
        }
    }

    /// A timer belongs to the process, and would outlive its thread.
    pub(super) fn delete(&self) {
        self.stop();
        *self.timer.lock() = None;
    }
}
