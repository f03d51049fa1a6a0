//! Where a process's libc was patched, so that the next program that it runs need not decode the same file again.
//!
//! The cache passes only from a process to its children and its later programs, which it could start as it likes anyway.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Tells one build from every other.
pub type FileKey = [u64; 4];

#[repr(C)]
pub struct PatchSiteCache {
    key: [AtomicU64; 4],
    count: AtomicU32,
    sites: [AtomicU32; 1000],
}

impl PatchSiteCache {
    fn sites(&self) -> impl ExactSizeIterator<Item = u32> {
        self.sites.iter().take(self.count.load(Relaxed) as usize).map(|site| site.load(Relaxed))
    }

    fn key(&self) -> FileKey {
        self.key.each_ref().map(|word| word.load(Relaxed))
    }

    pub fn get(&self, key: FileKey) -> Option<impl Iterator<Item = u32>> {
        (self.count.load(Relaxed) != 0 && self.key() == key).then(|| self.sites())
    }

    /// Keeps nothing if there are too many.
    pub fn put(&self, key: FileKey, sites: impl ExactSizeIterator<Item = u32>) {
        self.count.store(if sites.len() <= self.sites.len() { sites.len() as u32 } else { 0 }, Relaxed);
        self.key.iter().zip(key).for_each(|(place, word)| place.store(word, Relaxed));
        self.sites.iter().zip(sites).for_each(|(place, site)| place.store(site, Relaxed));
    }

    pub fn inherit(&self, parents: &Self) {
        self.put(parents.key(), parents.sites());
    }
}
