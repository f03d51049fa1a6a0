//! Parallel threads: the order in which the leader's took their locks.
//!
//! Each lock maps to one of a few clocks by its address in the leader. The leader logs the clock's tick for every
//! lock that it takes, and a follower's thread takes the lock only at that tick.

use core::sync::atomic::AtomicU8;

use mvx_ring::turn::{Futex as _, Tickets};

use crate::arch::pkru::Unprotected;
use crate::prelude::*;
use crate::sys::Futex;
use crate::task::{Process, ThreadGroup};

pub static CLOCKS: [Tickets; 512] = [const { Tickets::new() }; 512];
/// A clock and its tick, for an operation that took no lock.
pub const NO_TICK: [u32; 2] = [u32::MAX, 0];

pub fn draw_tick(lock: u64) -> [u32; 2] {
    let clock = (lock.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % CLOCKS.len();
    [clock as u32, CLOCKS[clock].draw()]
}

/// For the child of a fork, whose parents' clocks stood differently in each variant.
pub fn reset_clocks() {
    CLOCKS.iter().for_each(|clock| clock.advance::<Futex>(0));
}

/// What pthread's lock functions read without opening the protection key. A program that changes it only misleads itself.
pub struct LockMode {
    /// 0 for a thread that is alone, `TAKES_TURNS` or `ORDERS_LOCKS`.
    pub mode: AtomicU8,
    /// Locks taken since the last checked call, by the one serial thread that runs.
    pub locks_taken: AtomicU32,
    /// The mutex that was last tried, and how often in a row.
    pub last_tried: AtomicUsize,
    pub tries: AtomicU32,
}

pub static LOCK_MODE: Unprotected<LockMode> = Unprotected(LockMode {
    mode: AtomicU8::new(0),
    locks_taken: AtomicU32::new(0),
    last_tried: AtomicUsize::new(0),
    tries: AtomicU32::new(0),
});
pub const TAKES_TURNS: u8 = 1;
pub const ORDERS_LOCKS: u8 = 2;

/// At the end of every checked call, and so alike in every variant.
#[inline]
pub fn update_mode(process: &Process) {
    let mode =
        if process.orders_locks.load(Relaxed) { ORDERS_LOCKS } else { TAKES_TURNS * u8::from(process.shares_turn()) };
    if LOCK_MODE.0.mode.load(Relaxed) != mode {
        LOCK_MODE.0.mode.store(mode, Relaxed);
    }
}

/// In the leader, before the other threads are killed: waits until followers have agreed to all their calls so far.
pub fn wait_for_other_threads(group: &ThreadGroup) {
    if !group.process.is_serial() {
        let (threads, first) = (group.threads.lock(), group.process.log.lock().clone());
        for log in threads.iter().map(|thread| thread.log()).chain([&*first]) {
            let calls = log.page().side.calls();
            while log.lacks_agreement_to(calls) {
                Futex::wait(&0.into(), 0, Some(Duration::from_micros(200)));
            }
        }
    }
}
