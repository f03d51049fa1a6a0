//! A process's descriptor table, with what most calls can learn of it without its lock.

use mvx_state::fd_table::{FdTable, OpenFile, Special};

use crate::prelude::*;
use crate::sys::Lock;

#[derive(Default)]
pub struct Descriptors {
    table: Lock<FdTable>,
    special_bits: AtomicU64,
    /// A held send has failed. Never cleared: it only spares the common case a look.
    pub has_send_errors: AtomicBool,
}

impl Descriptors {
    #[inline]
    pub fn with<T>(&self, work: impl FnOnce(&mut FdTable) -> T) -> T {
        let mut table = self.table.lock();
        let outcome = work(&mut table);
        self.special_bits.store(table.special_bits(), Relaxed);
        outcome
    }

    /// `None` if nothing is known of `fd`.
    #[inline]
    pub fn with_file<T>(&self, fd: i32, work: impl FnOnce(&mut OpenFile) -> T) -> Option<T> {
        self.table.lock().get(fd).map(work)
    }

    #[inline]
    pub fn has_special(&self) -> bool {
        self.special_bits.load(Relaxed) != 0
    }

    #[inline]
    pub fn may_be_special(&self, fd: u64) -> bool {
        self.special_bits.load(Relaxed) >> (fd % 64) & 1 != 0
    }

    #[inline]
    pub fn special(&self, fd: u64) -> Option<Special> {
        self.may_be_special(fd).then(|| self.with_file(fd as i32, |file| file.special())).flatten().flatten()
    }

    pub fn set_special(&self, fd: i32, special: Special) {
        self.with(|table| table.set_special(fd, special));
    }

    pub fn fork(&self) -> Self {
        let table = self.table.lock().fork();
        Self { special_bits: table.special_bits().into(), table: Lock::new(table), ..Self::default() }
    }
}
