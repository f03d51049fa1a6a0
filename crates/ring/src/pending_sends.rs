//! The sockets on which the core is finishing a held send. Every process of the leader must know, to send after it.

use core::sync::atomic::{AtomicU32, Ordering::*};

use crate::turn::Futex;

/// How much the leader hands the core at a time.
pub const CHUNK_SIZE: usize = 32 * 1024;

/// Only the core writes this.
#[repr(C, align(64))]
pub struct PendingSends {
    count: AtomicU32,
    /// Counts by a hash of the socket's inode. A false match costs a question to the core.
    marks: [AtomicU32; 1024],
}

impl PendingSends {
    #[inline]
    pub fn has_any(&self) -> bool {
        self.count.load(Acquire) != 0
    }

    #[inline]
    pub fn may_have(&self, inode: u64) -> bool {
        self.has_any() && self.mark(inode).load(Acquire) != 0
    }

    /// A futex, woken when a send is finished.
    pub fn mark(&self, inode: u64) -> &AtomicU32 {
        &self.marks[inode as usize % self.marks.len()]
    }

    pub fn add(&self, inode: u64) {
        self.mark(inode).fetch_add(1, Release);
        self.count.fetch_add(1, Release);
    }

    pub fn remove<F: Futex>(&self, inode: u64) {
        self.mark(inode).fetch_sub(1, Release);
        self.count.fetch_sub(1, Release);
        F::wake(self.mark(inode), i32::MAX as u32);
    }
}
