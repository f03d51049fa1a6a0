//! Changes of priority or affinity that one thread of a follower leaves for another thread or process of its variant.
//! Its sandbox lets a follower's thread change only its own.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

/// A call's line, its first four arguments, and the 128 bytes that it reads.
pub type Change = [u64; 21];

const SLOTS: usize = 256;

#[repr(C)]
struct Slot {
    /// The thread that it is for, by the id that the program knows; or 0.
    tid: AtomicU32,
    change: [AtomicU64; 21],
}

/// The latest changes. Most of the old ones that get overwritten were for processes outside the run.
#[repr(C, align(64))]
pub struct SchedulingChanges {
    begun: AtomicU32,
    finished: AtomicU32,
    slots: [Slot; SLOTS],
}

impl SchedulingChanges {
    pub fn add(&self, tid: u32, change: Change) {
        let slot = &self.slots[self.begun.fetch_add(1, Relaxed) as usize % SLOTS];
        slot.tid.store(0, SeqCst);
        slot.change.iter().zip(change).for_each(|(place, word)| place.store(word, Relaxed));
        slot.tid.store(tid, Release);
        self.finished.fetch_add(1, Release);
    }

    /// Changes whenever there is something new.
    #[inline]
    pub fn count(&self) -> u32 {
        self.finished.load(Acquire)
    }

    /// Those for `tid`, from the oldest on.
    pub fn take(&self, tid: u32) -> impl Iterator<Item = Change> {
        let (newer, older) = self.slots.split_at(self.begun.load(Relaxed) as usize % SLOTS);
        let own = older.iter().chain(newer).filter(move |slot| tid != 0 && slot.tid.load(Acquire) == tid);
        own.filter_map(move |slot| {
            let change = slot.change.each_ref().map(|word| word.load(Relaxed));
            slot.tid.compare_exchange(tid, 0, AcqRel, Relaxed).ok().map(|_| change)
        })
    }
}
