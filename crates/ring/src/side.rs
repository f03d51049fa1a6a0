//! What one end of a log tells the other: how far it is, and whether it sleeps.

#[cfg(not(loom))]
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*, fence};
#[cfg(loom)]
use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering::*, fence};

/// How a waiter spends one round of its wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// It has spun for a moment, and needs no waking.
    Awake,
    /// It wakes by itself soon, so only a writer that waits for it need wake it. This batches wake-ups.
    Nap,
    Sleep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Batched,
    Waiting,
}

pub trait Host {
    /// Spins or yields and returns `Awake`, or chooses how to sleep. Rounds count from 0 in each wait.
    fn rest(&mut self, round: u32) -> Rest;
    /// Sleeps while `bell` holds `seen`; for a nap, only a short while.
    fn sleep(&mut self, bell: &AtomicU32, seen: u32, rest: Rest);
    fn wake(&mut self, bell: &AtomicU32);
    /// Wakes a core, which cannot wait on a futex.
    fn ring_doorbell(&mut self);
    /// Whether every sleeper looks again a nap after it has asked to be woken. A store is seen long before that, so
    /// a writer that does not wait needs no fence, which would stall it until its whole record had left its core.
    fn looks_twice(&self) -> bool {
        false
    }
}

#[derive(Default)]
#[repr(C, align(64))]
struct Progress {
    position: AtomicU64,
    calls: AtomicU64,
}

/// On a cache line of its own, since the other end reads it at every call and it seldom changes.
#[derive(Default)]
#[repr(C, align(64))]
struct Sleep {
    /// A count of rests, so that each is woken once, above the `Rest`.
    state: AtomicU32,
    /// Rung to wake the other end.
    bell: AtomicU32,
    wanted_position: AtomicU64,
    wanted_calls: AtomicU64,
    has_doorbell: AtomicU32,
    closed: AtomicU32,
}

#[derive(Default)]
#[repr(C)]
pub struct Side {
    progress: Progress,
    sleep: Sleep,
}

const REST_BITS: u32 = 3;

impl Side {
    /// Bytes written, or read.
    #[inline]
    pub fn position(&self) -> u64 {
        self.progress.position.load(Acquire)
    }

    /// Calls entered, or agreed to.
    #[inline]
    pub fn calls(&self) -> u64 {
        self.progress.calls.load(Acquire)
    }

    #[inline]
    pub(crate) fn set(&self, position: u64, calls: u64) {
        self.progress.position.store(position, Release);
        self.progress.calls.store(calls, Release);
    }

    /// For a reader. Whoever sees its position past a record to which it has agreed also sees the agreement.
    #[inline]
    pub(crate) fn set_read(&self, position: u64, calls: u64) {
        self.progress.calls.store(calls, Release);
        self.progress.position.store(position, Release);
    }

    pub(crate) fn has_doorbell(&self) -> bool {
        self.sleep.has_doorbell.load(Relaxed) != 0
    }

    /// For a core: makes a new side go on from where `other` is.
    pub fn resume_at(&self, other: &Self) {
        self.set(other.position(), other.calls());
    }

    /// For a core, which stands in for an end that is on another host.
    pub fn use_doorbell(&self) {
        self.sleep.has_doorbell.store(1, Relaxed);
    }

    /// Nothing more will come from this end. Only a core calls this, once the end is gone.
    pub fn close(&self, host: &mut impl Host) {
        self.sleep.closed.store(1, Release);
        self.sleep.bell.fetch_add(1, Release);
        host.wake(&self.sleep.bell);
    }

    pub fn is_closed(&self) -> bool {
        self.sleep.closed.load(Acquire) != 0
    }

    pub fn is_resting(&self) -> bool {
        self.sleep.state.load(Acquire) & REST_BITS != 0
    }

    /// The position and calls that this end last waited for.
    pub fn wanted(&self) -> (u64, u64) {
        (self.sleep.wanted_position.load(Relaxed), self.sleep.wanted_calls.load(Relaxed))
    }

    #[inline]
    pub(crate) fn has_reached(&self, (position, calls): (u64, u64)) -> bool {
        self.calls() >= calls && self.position() >= position
    }

    /// A writer says this before it even spins, so that a core can pass it on to another host.
    pub(crate) fn want(&self, (position, calls): (u64, u64)) {
        self.sleep.wanted_position.store(position, Relaxed);
        self.sleep.wanted_calls.store(calls, Relaxed);
    }

    /// Asks to be woken. The caller must look at the other end once more before it sleeps.
    pub(crate) fn announce(&self, rest: Rest, wanted: (u64, u64)) {
        self.want(wanted);
        let count = (self.sleep.state.load(Relaxed) | REST_BITS).wrapping_add(1);
        self.sleep.state.store(count | rest as u32, Release);
        fence(SeqCst);
    }

    pub(crate) fn rise(&self) {
        self.sleep.state.store(self.sleep.state.load(Relaxed) & !REST_BITS, Relaxed);
    }

    /// Waits until `other` has reached `wanted`, or is closed.
    pub(crate) fn wait(&self, other: &Self, wanted: (u64, u64), host: &mut impl Host) {
        let done = || other.has_reached(wanted) || other.is_closed();
        let mut round = 0;
        while !done() {
            let rest = host.rest(round);
            round = round.saturating_add(1);
            if rest != Rest::Awake {
                let seen = other.sleep.bell.load(Acquire);
                self.announce(rest, wanted);
                if rest == Rest::Sleep && host.looks_twice() && !done() {
                    host.sleep(&other.sleep.bell, seen, Rest::Nap);
                }
                if !done() {
                    host.sleep(&other.sleep.bell, seen, rest);
                }
                self.rise();
            }
        }
    }

    /// Wakes those of `others` that wait for what this end has published. `woken` remembers their rests.
    #[inline]
    pub(crate) fn notify(&self, others: &[&Self], woken: &mut [u32], urgency: Urgency, host: &mut impl Host) {
        let has_doorbell = |other: &&Self| other.has_doorbell();
        if urgency == Urgency::Waiting || !host.looks_twice() || others.iter().any(has_doorbell) {
            fence(SeqCst);
        }
        let (mut futex, mut doorbell) = (false, false);
        for (other, woken) in others.iter().zip(woken) {
            let state = other.sleep.state.load(Acquire);
            let needs_waking = match state & REST_BITS {
                0 => false,
                1 => urgency == Urgency::Waiting,
                _ => true,
            };
            if needs_waking && state != *woken && self.has_reached(other.wanted()) {
                *woken = state;
                *(if has_doorbell(other) { &mut doorbell } else { &mut futex }) = true;
            }
        }
        if futex {
            self.sleep.bell.fetch_add(1, Release);
            host.wake(&self.sleep.bell);
        }
        if doorbell {
            host.ring_doorbell();
        }
    }
}
