//! A value that changes only at a hand-over.
#![allow(unsafe_code)]

use core::cell::UnsafeCell;

pub struct Seat<T>(UnsafeCell<T>);

// SAFETY: the value is only read, except by `replace`, whose caller has it to itself.
unsafe impl<T: Sync> Sync for Seat<T> {}

impl<T> Seat<T> {
    pub fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// # Safety
    /// No thread or signal handler is using the value.
    pub unsafe fn replace(&self, value: T) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.0.get().replace(value) }
    }
}

impl<T> core::ops::Deref for Seat<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: see `replace`.
        unsafe { &*self.0.get() }
    }
}
