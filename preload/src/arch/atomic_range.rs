//! A range of addresses that start-up finds out, for a static.

use crate::prelude::*;

pub struct AtomicRange {
    start: AtomicU64,
    length: AtomicU64,
}

impl AtomicRange {
    pub const fn empty() -> Self {
        Self { start: AtomicU64::new(0), length: AtomicU64::new(0) }
    }

    pub fn set(&self, range: Range<u64>) {
        self.start.store(range.start, Relaxed);
        self.length.store(range.end - range.start, Relaxed);
    }

    pub fn get(&self) -> Range<u64> {
        self.start.load(Relaxed)..self.start.load(Relaxed) + self.length.load(Relaxed)
    }

    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start.load(Relaxed)) < self.length.load(Relaxed)
    }
}
