//! Serial threads, and processes that share memory: the leader's compete for turns, and a follower's repeat them.

use core::sync::atomic::Ordering::*;

use mvx_abi::Spec;
use mvx_abi::table::Handler;
use mvx_ring::pages::Phase;
use mvx_ring::turn::Futex as _;

use super::corrupt;
use crate::sys::Futex;
use crate::thread::{Block, Thread};

impl Thread {
    #[inline]
    pub(super) fn is_slice_spent(&self) -> bool {
        self.pages.log.turn.is_slice_spent()
            || self.process.has_turn.load(Relaxed) && self.process.variant.turn.is_slice_spent()
    }

    /// In the leader, runs a call that may block without the turn, and any other after a pause for those who wait.
    pub(super) fn letting_others_run(&mut self, spec: &Spec, run: impl FnOnce(&Self) -> i64) -> i64 {
        self.release_turn(spec.handler == Handler::Yield);
        if spec.blocks {
            let result = run(self);
            self.take_turn();
            result
        } else {
            self.take_turn();
            run(self)
        }
    }

    /// `offer` gives it to a waiter even if the time slice is not spent.
    pub fn release_turn(&mut self, offer: bool) {
        self.release_shared_turn(offer);
        if offer { self.pages.log.turn.offer::<Futex>() } else { self.pages.log.turn.release::<Futex>() }
    }

    /// Gives up only the turn among processes, which the next `Leave` record takes again.
    pub fn release_shared_turn(&mut self, offer: bool) {
        if !self.leads {
            return self.use_up_ticket();
        }
        self.release_held();
        if self.process.has_turn.swap(false, Relaxed) {
            if offer {
                self.process.variant.turn.offer::<Futex>()
            } else {
                self.process.variant.turn.release::<Futex>()
            }
        }
    }

    pub fn take_turn(&mut self) {
        self.pages.log.turn.take::<Futex>(self.tid());
    }

    #[inline]
    pub(super) fn take_ticket(&mut self) -> Option<u32> {
        let (process, variant) = (self.process, self.process.variant);
        if !process.takes_turns.load(Relaxed) {
            return None;
        }
        if !process.has_turn.load(Relaxed) {
            variant.turn.take::<Futex>(self.pages.id);
            process.has_turn.store(true, Relaxed);
        }
        // Noted first, so that the core can use the ticket up if this process is killed before it is logged.
        let ticket = variant.tickets.count().wrapping_add(1);
        self.pages.status.ticket.store(ticket, Release);
        variant.tickets.advance::<Futex>(ticket);
        Some(ticket)
    }

    pub(super) fn await_ticket(&mut self, ticket: u32) {
        let (status, tickets) = (self.pages.status, &self.process.variant.tickets);
        if !tickets.is_next(ticket) {
            status.set(Phase::AwaitingTurn);
            tickets.wait_for::<Futex>(ticket);
            status.set(Phase::InCall);
        }
        status.ticket.store(ticket, Relaxed);
        self.process.has_turn.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn use_up_ticket(&mut self) {
        if self.process.has_turn.load(Relaxed) {
            self.process.has_turn.store(false, Relaxed);
            self.process.variant.tickets.advance::<Futex>(self.pages.status.ticket.load(Relaxed));
        }
    }

    /// In a follower, lets other threads run until the next record is this one's.
    #[inline]
    pub(super) fn await_own_record(&mut self) {
        while !self.is_own_record_next() {
            self.pass_baton();
            self.await_baton();
        }
    }

    #[inline]
    pub fn is_own_record_next(&mut self) -> bool {
        self.next_head().offset() == self.tid() as usize
    }

    /// Wakes the thread that the next record names.
    pub fn pass_baton(&mut self) {
        let tid = self.next_head().offset() as u32;
        let next =
            self.process.threads.lock().iter().map(|home| home.block).find(|block| block.tid.load(Relaxed) == tid);
        next.filter(|_| tid != 0 && self.process.is_serial()).unwrap_or_else(|| corrupt()).pass_baton();
    }

    pub fn await_baton(&mut self) {
        while self.block.baton.swap(0, Acquire) == 0 {
            Futex::wait(&self.block.baton, 0, None);
        }
    }
}

impl Block {
    pub fn pass_baton(&self) {
        self.baton.store(1, Release);
        Futex::wake(&self.baton, 1);
    }
}
