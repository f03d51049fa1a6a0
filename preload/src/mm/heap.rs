//! The shim's allocator, for its few tables. It takes no lock, so a fork or a signal cannot catch it half-way.
#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};

use super::mapping::Mapping;
use crate::prelude::*;
use crate::sys;

/// The decoder's tables are thousands of small objects that live for ever. They come from here; whatever is
/// allocated after start-up has pages of its own.
const POOL_SIZE: usize = 1 << 20;

#[repr(C, align(64))]
struct Pool([u8; POOL_SIZE]);

static mut POOL: Pool = Pool([0; POOL_SIZE]);
static POOL_USED: AtomicUsize = AtomicUsize::new(0);

pub fn end_start_up() {
    POOL_USED.store(POOL_SIZE, Relaxed);
}

fn pool() -> *mut u8 {
    (&raw mut POOL).cast()
}

fn is_in_pool(pointer: *mut u8) -> bool {
    (pointer as usize).wrapping_sub(pool() as usize) < size_of::<Pool>()
}

struct Pages;

#[global_allocator]
static ALLOCATOR: Pages = Pages;

// SAFETY: every allocation is a fresh mapping or a range of the pool that is never handed out again, and nothing in
// the shim asks for more alignment than the pool has.
unsafe impl GlobalAlloc for Pages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let end =
            |used: usize| Some(used.next_multiple_of(layout.align()) + layout.size()).filter(|end| *end < POOL_SIZE);
        match POOL_USED.try_update(Relaxed, Relaxed, end) {
            Ok(used) => pool().wrapping_add(used.next_multiple_of(layout.align())),
            Err(_) => Mapping::anonymous(layout.size(), false)
                .map_or(0, |it| core::mem::ManuallyDrop::new(it).range().start) as *mut u8,
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        if !is_in_pool(pointer) {
            // SAFETY: `alloc` mapped just this range.
            let _ = unsafe { sys::raw::syscall(numbers::munmap, [pointer as u64, layout.size() as u64]) };
        }
    }
}
