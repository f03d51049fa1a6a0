//! Taking turns: the leader's threads or processes compete for a `Turn`, and a follower's repeat the order.

use core::sync::atomic::{AtomicU32, Ordering::*};
use core::time::Duration;

pub trait Futex {
    /// Returns whether the time ran out.
    fn wait(word: &AtomicU32, seen: u32, limit: Option<Duration>) -> bool;
    /// Returns whether anyone was woken.
    fn wake(word: &AtomicU32, count: u32) -> bool;
}

/// How long a waiter lets the holder run before it asks for the turn.
const TIME_SLICE: Duration = Duration::from_millis(2);

const CONTENDED: u32 = 1 << 31;
const SLICE_SPENT: u32 = 1 << 30;
const HOLDER: u32 = SLICE_SPENT - 1;
/// Kept for whoever has waited: its last holder may not take it straight back.
const OFFERED: u32 = HOLDER;

/// A lock that keeps no count of waiters, so that one that is killed does no harm.
#[repr(C, align(64))]
pub struct Turn(AtomicU32);

impl Turn {
    #[inline]
    pub fn take<F: Futex>(&self, holder: u32) {
        if self.0.compare_exchange(0, holder, Acquire, Relaxed).is_err() {
            self.wait::<F>(holder);
        }
    }

    #[cold]
    fn wait<F: Futex>(&self, holder: u32) {
        let (mut has_waited, mut slice_spent) = (false, false);
        loop {
            let seen = self.0.load(Relaxed);
            if seen == 0 || (seen & HOLDER == OFFERED && has_waited) {
                if self.0.compare_exchange(seen, holder | CONTENDED, Acquire, Relaxed).is_ok() {
                    return;
                }
                continue;
            }
            let marked = seen | CONTENDED | if slice_spent { SLICE_SPENT } else { 0 };
            if self.0.compare_exchange(seen, marked, Relaxed, Relaxed).is_ok() {
                // The long limit only covers a waiter that was woken and then killed.
                let limit = if slice_spent && seen & HOLDER != OFFERED { 250 * TIME_SLICE } else { TIME_SLICE };
                let timed_out = F::wait(&self.0, marked, Some(limit));
                // Losing the turn to a newcomer counts too, or a busy holder could starve its waiters.
                slice_spent = timed_out || has_waited;
                has_waited = true;
            }
        }
    }

    #[inline]
    pub fn release<F: Futex>(&self) {
        if self.is_slice_spent() {
            self.offer::<F>();
        } else if self.0.swap(0, Release) & CONTENDED != 0 {
            F::wake(&self.0, 1);
        }
    }

    /// Releases the turn to a waiter, if there is one.
    pub fn offer<F: Futex>(&self) {
        let contended = self.0.swap(OFFERED, Release) & CONTENDED != 0;
        if !(contended && F::wake(&self.0, 1))
            && self
                .0
                .try_update(Release, Relaxed, |seen| (seen & HOLDER == OFFERED).then_some(0))
                .is_ok_and(|seen| seen != OFFERED)
        {
            F::wake(&self.0, 1);
        }
    }

    #[inline]
    pub fn is_slice_spent(&self) -> bool {
        self.0.load(Relaxed) & SLICE_SPENT != 0
    }

    /// May be true although nobody waits any more.
    pub fn is_contended(&self) -> bool {
        self.0.load(Relaxed) & CONTENDED != 0
    }

    pub fn holder(&self) -> Option<u32> {
        Some(self.0.load(Relaxed) & HOLDER).filter(|holder| ![0, OFFERED].contains(holder))
    }

    /// For a process that starts with one thread.
    pub fn reset(&self, holder: u32) {
        self.0.store(holder, Relaxed);
    }
}

/// Numbers the stretches between calls in which processes may touch the memory that they share. The leader's
/// count is the last ticket given out, and a follower's the last one used up. Tickets wrap.
#[repr(C, align(64))]
pub struct Tickets {
    count: AtomicU32,
    /// A bit for each ticket that someone sleeps for, modulo 32.
    awaited: AtomicU32,
    /// Changes whenever `awaited` is cleared, so that nobody falls asleep without a bit.
    bell: AtomicU32,
}

impl Tickets {
    #[expect(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self { count: AtomicU32::new(0), awaited: AtomicU32::new(0), bell: AtomicU32::new(0) }
    }

    /// Gives out the next ticket, where no `Turn` keeps the givers apart.
    pub fn draw(&self) -> u32 {
        self.count.fetch_add(1, SeqCst).wrapping_add(1)
    }

    pub fn count(&self) -> u32 {
        self.count.load(SeqCst)
    }

    pub fn is_used(&self, ticket: u32) -> bool {
        self.count().wrapping_sub(ticket) as i32 >= 0
    }

    pub fn is_next(&self, ticket: u32) -> bool {
        self.is_used(ticket.wrapping_sub(1))
    }

    pub fn wait_for<F: Futex>(&self, ticket: u32) {
        while !self.is_next(ticket) {
            let seen = self.bell.load(SeqCst);
            self.awaited.fetch_or(1 << (ticket % 32), SeqCst);
            if !self.is_next(ticket) {
                F::wait(&self.bell, seen, None);
            }
        }
    }

    #[inline]
    pub fn advance<F: Futex>(&self, ticket: u32) {
        let is_step = self.count.swap(ticket, SeqCst) == ticket.wrapping_sub(1);
        let now_next = if is_step { 1 << (ticket.wrapping_add(1) % 32) } else { u32::MAX };
        if self.awaited.load(SeqCst) & now_next != 0 && self.awaited.swap(0, SeqCst) != 0 {
            self.bell.fetch_add(1, SeqCst);
            F::wake(&self.bell, i32::MAX as u32);
        }
    }
}
