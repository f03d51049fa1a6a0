//! The shim's allocator, for its few tables. It takes no lock, so a fork or a signal cannot catch it half-way.
#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};

use super::mapping::Mapping;
use crate::prelude::*;
use crate::sys;

/// The decoder's tables are thousands of small objects that live for ever. They come from here, until start-up ends.
/// The rest is for when the program has used up its `RLIMIT_AS`.
const POOL_SIZE: usize = 1 << 20;

#[repr(C, align(64))]
struct Pool([u8; POOL_SIZE]);

static mut POOL: Pool = Pool([0; POOL_SIZE]);
static POOL_USED: AtomicUsize = AtomicUsize::new(0);

/// An allocation has failed, so the panic that follows is no bug.
pub static HAS_RUN_OUT: AtomicBool = AtomicBool::new(false);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

pub fn end_start_up() {
    HAS_STARTED.store(true, Relaxed);
}

fn pool() -> *mut u8 {
    (&raw mut POOL).cast()
}

fn is_in_pool(pointer: *mut u8) -> bool {
    (pointer as usize).wrapping_sub(pool() as usize) < size_of::<Pool>()
}

/// Later, small objects come from slabs that are never unmapped, and larger ones have pages of their own.
const SMALLEST: usize = 64;
const LARGEST: usize = 2048;
const SLAB_SIZE: usize = 16 << 10;

/// For each power of two, a list of free objects: the address of the first, and in the top bits a count of changes.
/// Each object starts with the address of the next.
static FREE: [AtomicU64; (LARGEST / SMALLEST).ilog2() as usize + 1] = [const { AtomicU64::new(0) }; _];
const ADDRESS: u64 = (1 << 48) - 1;

/// The size of the objects that would hold `layout`, and their list.
fn size_class(layout: Layout) -> Option<(usize, &'static AtomicU64)> {
    let size = layout.size().max(SMALLEST).checked_next_power_of_two()?;
    Some((size, FREE.get((size / SMALLEST).ilog2() as usize)?))
}

fn changed(head: u64, first: u64) -> Option<u64> {
    Some((head | ADDRESS).wrapping_add(1) | first & ADDRESS)
}

/// # Safety
/// `object` is in a slab.
unsafe fn link<'a>(object: u64) -> &'a AtomicU64 {
    // SAFETY: slabs stay mapped, and objects are aligned. If another thread has taken this one, the count has changed
    // and what is read is not used.
    unsafe { &*(object as *const AtomicU64) }
}

/// # Safety
/// `object` is a free one of that list's size.
unsafe fn push(list: &AtomicU64, object: u64) {
    let _ = list.try_update(AcqRel, Acquire, |head| {
        // SAFETY: the caller's promise.
        (unsafe { link(object) }.store(head & ADDRESS, Relaxed), changed(head, object)).1
    });
}

fn pop((size, list): (usize, &AtomicU64)) -> u64 {
    // SAFETY: a list holds only objects of slabs, and those of a new slab are free.
    unsafe {
        let without_first =
            |head: u64| changed(head, (head & ADDRESS != 0).then(|| link(head & ADDRESS).load(Relaxed))?);
        list.try_update(AcqRel, Acquire, without_first).map(|head| head & ADDRESS).unwrap_or_else(|_| {
            let slab = map(SLAB_SIZE);
            (size..SLAB_SIZE).step_by(size).filter(|_| slab != 0).for_each(|offset| push(list, slab + offset as u64));
            slab
        })
    }
}

fn map(length: usize) -> u64 {
    Mapping::anonymous(length, false).map_or(0, |it| core::mem::ManuallyDrop::new(it).range().start)
}

struct Pages;

#[global_allocator]
static ALLOCATOR: Pages = Pages;

// SAFETY: every allocation is a fresh mapping, a free object or a range of the pool that is never handed out again, and nothing in
// the shim asks for more alignment than the pool has.
unsafe impl GlobalAlloc for Pages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let end =
            |used: usize| Some(used.next_multiple_of(layout.align()) + layout.size()).filter(|end| *end < POOL_SIZE);
        let pooled = || {
            Some(
                pool().wrapping_add(POOL_USED.try_update(Relaxed, Relaxed, end).ok()?.next_multiple_of(layout.align())),
            )
        };
        let mapped =
            || Some(size_class(layout).map_or_else(|| map(layout.size()), pop) as *mut u8).filter(|it| !it.is_null());
        let object = if HAS_STARTED.load(Relaxed) { mapped().or_else(pooled) } else { pooled().or_else(mapped) };
        object.is_none().then(|| HAS_RUN_OUT.store(true, Relaxed));
        object.unwrap_or_default()
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `alloc` took the object from that list, or mapped just this range.
        unsafe {
            match size_class(layout) {
                _ if is_in_pool(pointer) => {}
                Some((_, list)) => push(list, pointer as u64),
                None => _ = sys::raw::syscall(numbers::munmap, [pointer as u64, layout.size() as u64]),
            }
        }
    }
}
