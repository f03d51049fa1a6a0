//! How a variant waits for another.
//!
//! | waiter | waits by |
//! | --- | --- |
//! | the leader | spinning, yielding, and then sleeping on a futex |
//! | a follower whose leader has lately waited for it, held output or passed the turn on | the same, unless a slow yield shows a busy neighbour |
//! | any other follower | up to 8 naps of 0.5 ms, and then sleeping on a futex |
//! | a core | asking the other end to ring its doorbell, a message on the control socket |
//!
//! The leader wakes a sleeper for any record. It ends a nap only when it needs that follower, or the log is half full.
//!
//! A wake-up costs the leader a system call, and a nap gathers many records.

use mvx_abi::control::MAX_VARIANTS;
use mvx_abi::request::Request;
use mvx_ring::turn::Futex as _;
use mvx_ring::{Host, Rest};

use crate::monitor;
use crate::prelude::*;
use crate::sys::{self, Futex};

/// With few cores, a waiter that spins takes the time from the one that it waits for. So it spins only while the
/// two are in lock-step, and then gives its core away between looks.
pub struct WaitStrategy {
    leads: bool,
    /// For how many more waits a follower expects that the leader will need it at once.
    pub eager: u32,
    /// For how many more waits it works beside the leader. After a nap, it would start when the leader needs it to be done.
    pub in_step: u32,
    /// It is in step because the leader passes a turn on, and not only because it holds output.
    pub follows_turns: bool,
    /// For how many more waits it counts on a busy neighbour. One that sleeps gets the processor from that sooner.
    pub crowded: u32,
    /// The leader is in a call that may block.
    pub awaits_blocked: bool,
    /// The leader's last sleep has been so short that it would have done better to stay awake.
    is_patient: bool,
}

const SPINS: u32 = 8;

const YIELDS: u32 = 40;
const PATIENT_YIELDS: u32 = 400;
/// Between the calls of a leader that holds output, and in one that may block.
const HELD_YIELDS: u32 = 20;
const HELD_BLOCKED_YIELDS: u32 = 4;
const SHORT_SLEEP: u64 = 150_000;
const LONG_YIELD: u64 = 200_000;
const CROWDED_WAITS: u32 = 64;
const NAPS: u32 = 8;
const NAP: Duration = Duration::from_micros(500);

impl WaitStrategy {
    pub fn new(leads: bool) -> Self {
        Self { leads, eager: 0, in_step: 0, follows_turns: false, crowded: 0, awaits_blocked: false, is_patient: false }
    }
}

impl Host for WaitStrategy {
    #[inline]
    fn rest(&mut self, round: u32) -> Rest {
        if round == 0 {
            self.eager = self.eager.saturating_sub(1);
            self.in_step = self.in_step.saturating_sub(1);
            self.crowded = self.crowded.saturating_sub(1);
            self.follows_turns &= self.in_step > 0;
        }
        let is_for_output = self.in_step > 0 && !self.follows_turns;
        let awake = match () {
            // A server's client may need this processor, and held output leaves time for a wake-up.
            () if is_for_output && self.awaits_blocked => SPINS + HELD_BLOCKED_YIELDS,
            () if is_for_output => SPINS + HELD_YIELDS,
            () if self.in_step > 0 && self.awaits_blocked => SPINS + YIELDS,
            () if self.in_step > 0 || self.is_patient => SPINS + PATIENT_YIELDS,
            () if self.leads || self.eager > 0 => SPINS + YIELDS,
            () => 0,
        };
        if round >= awake {
            let naps = !self.leads && self.in_step == 0 && round - awake < NAPS;
            return if naps { Rest::Nap } else { Rest::Sleep };
        }
        if round < SPINS {
            core::hint::spin_loop();
        } else {
            let start = (self.in_step > 0).then(sys::now);
            let _ = sys::sched_yield();
            if start.is_some_and(|start| sys::now() - start > LONG_YIELD) {
                (self.in_step, self.crowded) = (0, CROWDED_WAITS);
            }
        }
        Rest::Awake
    }

    fn sleep(&mut self, bell: &AtomicU32, seen: u32, rest: Rest) {
        let start = self.leads.then(sys::now);
        Futex::wait(bell, seen, (rest == Rest::Nap).then_some(NAP));
        self.is_patient = start.is_some_and(|start| rest == Rest::Nap && sys::now() - start < SHORT_SLEEP);
    }

    fn wake(&mut self, bell: &AtomicU32) {
        Futex::wake(bell, MAX_VARIANTS as u32);
    }

    fn ring_doorbell(&mut self) {
        monitor::notify(Request::Doorbell);
    }

    #[inline]
    fn looks_twice(&self) -> bool {
        true
    }
}
