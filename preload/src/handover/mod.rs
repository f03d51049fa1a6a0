//! Hand-over: a local follower becomes the leader, and the leader a follower.
//!
//! Every thread of every variant pauses before a call. The leader sends its successor what only its process has, all
//! move to a new log, and each thread makes its call again.

mod calls;
mod descriptors;
mod estate;
mod ids;
mod line;
mod pause;
mod roles;
mod seat;
mod timers;
mod waits;

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use mvx_abi::control::Settings;
use mvx_abi::handover::PidAlias;

use crate::lock::Lock;
use crate::signals::transfer::Pending;
pub use calls::execute;
pub use ids::{known_pid, own_pid};
pub use pause::{after_agreement, await_verdict, before_call, join, on_interrupt};
pub use roles::{begin, forward};
pub use seat::Seat;

/// What a process keeps for hand-over.
#[derive(Default)]
pub struct Standing {
    /// Its variant's number, which is 0 while it leads.
    variant: AtomicU32,
    alias: AtomicU64,
    gathering: Lock<pause::Gathering>,
    /// Counts down the threads that have yet to give up their signals.
    draining: AtomicU32,
    /// Signals on their way from the old leader's threads to the new one's.
    signals: Lock<Vec<Pending>>,
    timers: Lock<Vec<timers::Timer>>,
    /// A socket may have a timeout of its own, which would start again with an interrupted call.
    has_socket_timeouts: AtomicBool,
}

impl Standing {
    pub fn new(settings: &Settings) -> Self {
        let standing = Self::default();
        standing.assume(settings.variant, settings.pid_alias);
        standing
    }

    fn assume(&self, variant: u32, alias: PidAlias) {
        self.variant.store(variant, Relaxed);
        self.alias.store(bytemuck::cast(alias), Relaxed);
    }

    #[inline]
    pub fn variant(&self) -> u32 {
        self.variant.load(Relaxed)
    }

    #[inline]
    pub fn alias(&self) -> PidAlias {
        bytemuck::cast(self.alias.load(Relaxed))
    }
}

/// What a thread keeps for hand-over.
#[derive(Default)]
pub struct ThreadStanding {
    /// Its id in this variant, or 0 while that is the id that the program knows.
    real_tid: AtomicU32,
    /// A `waits::Wait`, and whether it has been interrupted.
    wait: AtomicU32,
    /// When the wait began that a pause has interrupted, or 0.
    waiting_since: AtomicU64,
}
