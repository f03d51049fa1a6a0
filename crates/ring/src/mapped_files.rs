//! What a leader can learn of the run's mapped files without asking the core.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

/// Counts files by a hash of their inode. A false match costs only time.
#[repr(C)]
pub struct Inodes([AtomicU32; 1024]);

impl Inodes {
    fn count(&self, inode: u64) -> &AtomicU32 {
        &self.0[(inode.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % self.0.len()]
    }

    pub fn set(&self, inode: u64, is_member: bool) {
        self.count(inode).fetch_add(if is_member { 1 } else { u32::MAX }, SeqCst);
    }

    pub fn may_have(&self, inode: u64) -> bool {
        self.count(inode).load(SeqCst) != 0
    }
}

#[repr(C)]
pub struct MappedFiles {
    /// Nonzero once the run has mapped any file.
    pub has_any: AtomicU32,
    /// The core keeps these two: all that are mapped now, and those of which a follower has a copy.
    pub mapped: Inodes,
    pub copied: Inodes,
    /// The time until which the run has used up its allowance for comparing mapped files.
    busy_until: AtomicU64,
}

impl MappedFiles {
    /// Whether the run can afford work that takes about `cost`. It gets a fortieth of the time, and can save up for
    /// 20 ms of work. Times are in nanoseconds.
    pub fn afford(&self, now: u64, cost: u64) -> bool {
        const SHARE: u64 = 40;
        const SAVINGS: u64 = 20_000_000 * SHARE;
        let spend = |until: u64| (until <= now + SAVINGS).then(|| until.max(now) + cost * SHARE);
        self.busy_until.try_update(Relaxed, Relaxed, spend).is_ok()
    }
}
