//! Futexes, and a lock for the shim's own tables. The program never holds it: none of its code runs inside the shim.
#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};

use mvx_ring::turn::Futex as _;

use super::calls;
use crate::prelude::*;

/// Futexes that other processes may share.
pub struct Futex;

impl mvx_ring::turn::Futex for Futex {
    fn wait(word: &AtomicU32, seen: u32, limit: Option<Duration>) -> bool {
        let limit = limit.map(|limit| [limit.as_secs(), limit.subsec_nanos().into()]);
        calls::futex_wait(word, seen, limit.as_ref()) == Err(Errno(ETIMEDOUT))
    }

    fn wake(word: &AtomicU32, count: u32) -> bool {
        calls::futex_wake(word, 0, count).is_ok_and(|woken| woken > 0)
    }
}

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

#[derive(Default)]
pub struct Lock<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, of which there is one at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

pub struct Guard<'a, T>(&'a Lock<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { state: AtomicU32::new(FREE), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        if self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_err() {
            while self.state.swap(CONTENDED, Acquire) != FREE {
                Futex::wait(&self.state, CONTENDED, None);
            }
        }
        Guard(self)
    }

    /// # Safety
    /// This is the child of a fork, whose parent held the lock across it and whose guard is gone with the parent.
    pub unsafe fn unlock_in_child(&self) {
        self.state.store(FREE, Release);
    }
}

impl<T: Clone> Clone for Lock<T> {
    fn clone(&self) -> Self {
        Self::new(self.lock().clone())
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.state.swap(FREE, Release) == CONTENDED {
            Futex::wake(&self.0.state, 1);
        }
    }
}
