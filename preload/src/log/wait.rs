//! How a variant waits for another.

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
    pub leads: bool,
    /// For how many more waits a follower expects that the leader will need it at once.
    pub eager: u32,
}

const SPINS: u32 = 40;
const YIELDS: u32 = 30;
const NAPS: u32 = 8;
const NAP: Duration = Duration::from_micros(500);

impl Host for WaitStrategy {
    #[inline]
    fn rest(&mut self, round: u32) -> Rest {
        if round == 0 {
            self.eager = self.eager.saturating_sub(1);
        }
        let awake = if self.leads || self.eager > 0 { SPINS + YIELDS } else { 0 };
        if round >= awake {
            return if self.leads || round - awake >= NAPS { Rest::Sleep } else { Rest::Nap };
        }
        if round < SPINS {
            core::hint::spin_loop();
        } else {
            let _ = sys::sched_yield();
        }
        Rest::Awake
    }

    fn sleep(&mut self, bell: &AtomicU32, seen: u32, rest: Rest) {
        Futex::wait(bell, seen, (rest == Rest::Nap).then_some(NAP));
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
