//! Serial threads, and processes that share memory, run one at a time: whichever has the turn.
//!
//! Each stretch of such a process between two calls has a ticket. The leader gives them out, and logs them.

use core::sync::atomic::Ordering::*;

use mvx_ring::pages::Phase;
use mvx_ring::turn::Futex as _;

use crate::arch::uaccess::address_of;
use crate::log::corrupt;
use crate::sys::{self, Futex};
use crate::task::{Thread, ThreadGroup};

#[inline]
pub fn is_slice_spent(thread: &Thread) -> bool {
    let process = thread.process();
    thread.log().page().turn.is_slice_spent() || process.has_turn.load(Relaxed) && process.variant.turn.is_slice_spent()
}

pub fn is_contended(thread: &Thread) -> bool {
    let process = thread.process();
    thread.log().page().turn.is_contended() || process.has_turn.load(Relaxed) && process.variant.turn.is_contended()
}

/// In the leader. `offer` gives the turn to a waiter even if the time slice is not spent.
pub fn release(thread: &Thread, offer: bool) {
    release_among_processes(thread, offer);
    let turn = &thread.log().page().turn;
    if offer { turn.offer::<Futex>() } else { turn.release::<Futex>() }
}

/// In the leader. The next `Leave` record takes this turn again.
pub fn release_among_processes(thread: &Thread, offer: bool) {
    let turn = &thread.process().variant.turn;
    if thread.process().has_turn.swap(false, Relaxed) {
        if offer { turn.offer::<Futex>() } else { turn.release::<Futex>() }
    }
}

/// In the leader.
pub fn take(thread: &Thread) {
    thread.log().page().turn.take::<Futex>(thread.tid());
}

/// In the leader, for a `Leave` record.
#[inline]
pub fn take_ticket(thread: &Thread) -> Option<u32> {
    let (process, variant) = (thread.process(), thread.process().variant);
    if !process.takes_turns.load(Relaxed) {
        return None;
    }
    if !process.has_turn.load(Relaxed) {
        variant.turn.take::<Futex>(thread.log().id);
        process.has_turn.store(true, Relaxed);
    }
    if thread.log().page().is_unchecked.load(Relaxed) != 0 {
        return None;
    }
    // Noted first, so that the core can use the ticket up if this process is killed before it is logged.
    let ticket = variant.tickets.count().wrapping_add(1);
    thread.log().status().ticket.store(ticket, Release);
    variant.tickets.advance::<Futex>(ticket);
    Some(ticket)
}

/// In a follower.
pub fn wait_for_ticket(thread: &Thread, ticket: u32) {
    let (status, tickets) = (thread.log().status(), &thread.process().variant.tickets);
    if !tickets.is_next(ticket) {
        status.set(Phase::AwaitingTurn);
        tickets.wait_for::<Futex>(ticket);
        status.set(Phase::InCall);
    }
    status.ticket.store(ticket, Relaxed);
    thread.process().has_turn.store(true, Relaxed);
}

/// In a follower.
#[inline]
pub fn use_up_ticket(thread: &Thread) {
    if thread.process().has_turn.load(Relaxed) {
        thread.process().has_turn.store(false, Relaxed);
        thread.process().variant.tickets.advance::<Futex>(thread.log().status().ticket.load(Relaxed));
    }
}

pub fn wake(thread: &Thread) {
    thread.wake_futex.store(1, Release);
    Futex::wake(&thread.wake_futex, 1);
}

/// In a follower, wakes the thread that the next record names.
pub fn wake_by_id(group: &ThreadGroup, tid: u32) {
    let threads = group.threads.lock();
    let next = threads.iter().find(|thread| thread.tid() == tid).filter(|_| tid != 0 && group.process.is_serial());
    let futex = address_of(&next.unwrap_or_else(|| corrupt()).wake_futex);
    next.inspect(|next| next.wake_futex.store(1, Release));
    // Without the lock, which the other thread may want at once.
    drop(threads);
    let _ = sys::futex_wake(futex, 0, 1);
}

/// Until `wake`.
pub fn sleep(thread: &Thread) {
    while thread.wake_futex.swap(0, Acquire) == 0 {
        Futex::wait(&thread.wake_futex, 0, None);
    }
}
