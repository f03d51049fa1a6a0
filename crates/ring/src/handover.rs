//! What the core wants of a leader that may have to hand its role over.

use core::sync::atomic::{AtomicU32, Ordering::*};

use crate::turn::Futex;

const LOCK_STEP: u32 = 1;
const ROTATING: u32 = 2;
const OUTVOTED: u32 = 4;

/// All zeros in a run without hand-over.
#[repr(C, align(64))]
pub struct HandoverFlags {
    flags: AtomicU32,
    /// One more than the `Obstacle` that the program has put in the way for good.
    obstacle: AtomicU32,
}

impl HandoverFlags {
    /// Whether every call must wait for agreement, so that the leader can be outvoted at any and nothing is lost.
    #[inline]
    pub fn needs_lock_step(&self) -> bool {
        self.flags.load(Relaxed) & LOCK_STEP != 0
    }

    /// Whether the leader is to pause its threads and resign.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.flags.load(Acquire) & (ROTATING | OUTVOTED) != 0
    }

    /// Whether it has been outvoted. The followers' agreement means nothing from then on.
    #[inline]
    pub fn is_outvoted(&self) -> bool {
        self.flags.load(SeqCst) & OUTVOTED != 0
    }

    pub fn set_lock_step(&self, needs_lock_step: bool) {
        self.set(LOCK_STEP, needs_lock_step);
    }

    pub fn set_rotating(&self, is_rotating: bool) {
        self.set(ROTATING, is_rotating);
    }

    fn set(&self, flag: u32, is_set: bool) {
        if is_set {
            self.flags.fetch_or(flag, SeqCst)
        } else {
            self.flags.fetch_and(!flag, SeqCst)
        };
    }

    pub fn outvote<F: Futex>(&self) {
        self.set(OUTVOTED, true);
        F::wake(&self.flags, i32::MAX as u32);
    }

    pub fn wait_until_outvoted<F: Futex>(&self) {
        while let Some(seen) = Some(self.flags.load(SeqCst)).filter(|seen| seen & OUTVOTED == 0) {
            F::wait(&self.flags, seen, None);
        }
    }

    pub fn obstacle(&self) -> Option<u32> {
        self.obstacle.load(Relaxed).checked_sub(1)
    }

    pub fn set_obstacle(&self, obstacle: u32) {
        self.obstacle.store(obstacle + 1, Relaxed);
    }
}
