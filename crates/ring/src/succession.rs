//! What the core wants of a leader that may have to hand its role over.

use core::sync::atomic::{AtomicU32, Ordering::*};

use crate::turn::Futex;

const CAUTIOUS: u32 = 1;
const ROTATING: u32 = 2;
const DEPOSED: u32 = 4;

/// All zeros in a run without hand-over.
#[repr(C, align(64))]
pub struct Succession {
    wishes: AtomicU32,
    /// One more than the `Obstacle` that the program has put in the way for good.
    anchor: AtomicU32,
}

impl Succession {
    /// Whether every call must wait for agreement, so that the leader can be outvoted at any and nothing is lost.
    #[inline]
    pub fn is_cautious(&self) -> bool {
        self.wishes.load(Relaxed) & CAUTIOUS != 0
    }

    /// Whether the leader is to pause its threads and resign.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.wishes.load(Acquire) & (ROTATING | DEPOSED) != 0
    }

    /// Whether it has been outvoted. The followers' agreement means nothing from then on.
    #[inline]
    pub fn is_deposed(&self) -> bool {
        self.wishes.load(SeqCst) & DEPOSED != 0
    }

    pub fn set_cautious(&self, is_cautious: bool) {
        self.set(CAUTIOUS, is_cautious);
    }

    pub fn set_rotating(&self, is_rotating: bool) {
        self.set(ROTATING, is_rotating);
    }

    fn set(&self, wish: u32, holds: bool) {
        if holds {
            self.wishes.fetch_or(wish, SeqCst)
        } else {
            self.wishes.fetch_and(!wish, SeqCst)
        };
    }

    pub fn depose<F: Futex>(&self) {
        self.set(DEPOSED, true);
        F::wake(&self.wishes, i32::MAX as u32);
    }

    pub fn await_deposal<F: Futex>(&self) {
        while let Some(seen) = Some(self.wishes.load(SeqCst)).filter(|seen| seen & DEPOSED == 0) {
            F::wait(&self.wishes, seen, None);
        }
    }

    pub fn anchor(&self) -> Option<u32> {
        self.anchor.load(Relaxed).checked_sub(1)
    }

    pub fn set_anchor(&self, obstacle: u32) {
        self.anchor.store(obstacle + 1, Relaxed);
    }
}
