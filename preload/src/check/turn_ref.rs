//! A reference to what serial threads share, and use only while they have the turn.
#![allow(unsafe_code)]

use core::cell::UnsafeCell;

/// Whatever gives up the turn borrows the owner of this mutably, so no reference from it is kept across that.
pub struct TurnRef<'a, T>(&'a UnsafeCell<T>);

impl<'a, T> TurnRef<'a, T> {
    /// # Safety
    /// The thread has no other, and uses this one only while it has the turn.
    pub(super) unsafe fn new(cell: &'a UnsafeCell<T>) -> Self {
        Self(cell)
    }
}

impl<T> core::ops::Deref for TurnRef<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the promise made to `new`.
        unsafe { &*self.0.get() }
    }
}

impl<T> core::ops::DerefMut for TurnRef<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the promise made to `new`.
        unsafe { &mut *self.0.get() }
    }
}
