//! Storage that is mapped twice in a row, so that no frame is ever split.
#![allow(unsafe_code)]

use crate::Storage;
use crate::pages::LOG_CAPACITY;

pub struct Mirror(*mut u8);

impl Mirror {
    /// # Safety
    /// `start` is followed by two mappings of the same `LOG_CAPACITY` bytes, which outlive the mirror and are
    /// writable if it is written.
    pub unsafe fn new(start: *mut u8) -> Self {
        Self(start)
    }

    #[inline]
    fn range(&self, position: u64, length: usize) -> *mut [u8] {
        let start = self.0.wrapping_add(position as usize % LOG_CAPACITY);
        core::ptr::slice_from_raw_parts_mut(start, length.min(LOG_CAPACITY))
    }
}

impl Storage for Mirror {
    #[inline]
    fn capacity(&self) -> usize {
        LOG_CAPACITY
    }

    #[inline]
    fn read(&self, position: u64, length: usize) -> &[u8] {
        // SAFETY: the range starts in the first mapping and is no longer than the second. An honest writer leaves
        // unread bytes alone; a hijacked one can change their values, on which no bound depends once it is read.
        unsafe { &*self.range(position, length) }
    }

    #[inline]
    fn write(&mut self, position: u64, length: usize, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: in bounds as above, and a log has one writer.
        fill(unsafe { &mut *self.range(position, length) });
    }
}
