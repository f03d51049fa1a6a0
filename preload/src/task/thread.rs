//! A thread's control block, the memory that holds it and its stacks, and the list of a process's threads.
#![allow(unsafe_code)]

use core::cell::UnsafeCell;

use mvx_state::signals::RESERVED;

use super::flush_timer::FlushTimer;
use super::handover::PauseState;
use super::local::ThreadLocal;
use super::process::Process;
use super::sampler::Sampler;
use super::seccomp::Filters;
use super::signals::Inbox;
use crate::arch::thread_area::{AREA_OFFSET, GUARD_SIZE, SIGNAL_STACK_SIZE, SPILL_SIZE};
use crate::arch::uaccess::address_of;
use crate::arch::{self, Context, ThreadArea};
use crate::log::Log;
use crate::mm::{self, Mapping, Scratch};
use crate::monitor::{self, OrFail};
use crate::prelude::*;
use crate::sys::{self, Lock};

pub struct ThreadGroup {
    /// First, so that the threads are dropped before their process.
    pub threads: Lock<Vec<ThreadAllocation>>,
    pub process: Process,
}

/// What signal handlers and other threads may look at.
#[repr(C)]
pub struct Thread {
    pub area: ThreadArea,
    /// The id that the program knows, which is the thread's in the first leader.
    pub tid: AtomicU32,
    /// Its id in this variant, or 0 until it has started.
    pub real_tid: AtomicU32,
    /// Set when another thread wakes this one.
    pub wake_futex: AtomicU32,
    /// The lock function that a parallel thread of the leader is in, or 0.
    pub lock_operation: AtomicU32,
    /// The address of the state of its innermost `pthread_once`.
    pub once: AtomicUsize,
    /// The program's mask as the kernel last had it.
    pub kernel_mask: AtomicU64,
    pub filters: Filters,
    pub inbox: Inbox,
    pub flush_timer: FlushTimer,
    pub sampler: Sampler,
    pub pause: PauseState,
    log: UnsafeCell<Arc<Log>>,
    group: *const ThreadGroup,
    private: UnsafeCell<(Scratch, ThreadLocal)>,
}

impl Thread {
    /// For code that is not given the thread: the signal handler, and what stands in for a library's functions.
    #[inline]
    pub fn with_current<T>(work: impl FnOnce(&Self) -> T) -> T {
        // SAFETY: a thread adopts its area before it unblocks signals or runs other code, and the area starts a `Thread`.
        work(unsafe { &*arch::current_area().cast() })
    }

    #[inline]
    pub fn group(&self) -> &ThreadGroup {
        // SAFETY: the promise made to `ThreadAllocation::new`.
        unsafe { &*self.group }
    }

    #[inline]
    pub fn process(&self) -> &Process {
        &self.group().process
    }

    #[inline]
    pub fn log(&self) -> &Log {
        // SAFETY: it changes only in `take_process_log`.
        unsafe { &*self.log.get() }
    }

    #[inline]
    pub fn leads(&self) -> bool {
        self.log().leads
    }

    #[inline]
    pub fn tid(&self) -> u32 {
        self.tid.load(Relaxed)
    }

    /// Gives the kernel the program's `mask`, and so lets signals in.
    pub fn set_kernel_mask(&self, mask: u64) {
        self.kernel_mask.store(mask, Relaxed);
        sys::set_mask(mask & !RESERVED);
    }

    /// For a process's first thread. `clone` does this for the others.
    pub fn clear_alive_at_exit(&self) -> Result<u64, Errno> {
        // SAFETY: the kernel clears the word when the thread ends, and until then the thread's memory is kept.
        unsafe { sys::raw::syscall(numbers::set_tid_address, [address_of(&self.area.alive)]) }
    }

    /// After a hand-over.
    ///
    /// # Safety
    /// The caller is the thread itself, and uses nothing that it has from `log` afterwards.
    pub unsafe fn take_process_log(&self) {
        // SAFETY: the caller's promise. Other threads look at this one's log only if they are parallel, and a process
        // with such threads is never handed over.
        drop(unsafe { self.log.get().replace(self.process().log.lock().clone()) });
    }

    /// # Safety
    /// The caller is the thread itself, or its parent before it starts, and holds no other reference to these.
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "the cells are the thread's own")]
    pub unsafe fn private(&self) -> (&mut Context, &mut Scratch, &mut ThreadLocal) {
        // SAFETY: the caller's promise. The entry code and the signal handler write the context only while the thread
        // is outside the shim.
        let (context, (scratch, local)) = unsafe { (&mut *self.area.context.get(), &mut *self.private.get()) };
        (context, scratch, local)
    }

    /// Ties the calling kernel thread to this one.
    ///
    /// # Safety
    /// No other has done so, and this one ends before the `ThreadAllocation` is dropped.
    pub unsafe fn adopt(&self) {
        let stack = [self.area.this as usize - (AREA_OFFSET - GUARD_SIZE), 0, SIGNAL_STACK_SIZE - SPILL_SIZE];
        // SAFETY: the caller's promise. The stack is this thread's own, and the kernel only reads its description.
        unsafe {
            arch::adopt(&self.area).or_fail("set up a thread");
            sys::raw::syscall(numbers::sigaltstack, [address_of(&stack), 0]).or_fail("set up a signal stack");
            monitor::use_thread_areas();
        }
        self.real_tid.store(sys::real_tid(), Relaxed);
    }
}

/// Owns a `Thread` and its stacks.
pub struct ThreadAllocation(Mapping);

impl ThreadAllocation {
    /// A thread that has not started.
    ///
    /// # Safety
    /// `group` outlives it.
    pub unsafe fn new(group: &ThreadGroup, log: Arc<Log>, context: Context, local: ThreadLocal) -> Result<Self, Errno> {
        let (mapping, scratch) = (Mapping::anonymous(AREA_OFFSET + size_of::<Thread>(), false)?, Scratch::new()?);
        // The kernel starts a signal handler with the key closed.
        mm::pkeys::uncover(mapping.range().start + GUARD_SIZE as u64, SIGNAL_STACK_SIZE as u64);
        let this = mapping.range().start + AREA_OFFSET as u64;
        let thread = Thread {
            area: ThreadArea {
                context: context.into(),
                this,
                interrupt: false.into(),
                counter_traps: false.into(),
                alive: 1.into(),
                scratch: scratch.spare(),
                log_id: log.id.into(),
                monitor_socket: &group.process.monitor_socket,
            },
            tid: 0.into(),
            real_tid: 0.into(),
            wake_futex: 0.into(),
            lock_operation: 0.into(),
            once: 0.into(),
            kernel_mask: 0.into(),
            filters: Filters::default(),
            inbox: Inbox::default(),
            flush_timer: FlushTimer::default(),
            sampler: Sampler::default(),
            pause: PauseState::default(),
            log: log.into(),
            group,
            private: (scratch, local).into(),
        };
        // SAFETY: the mapping is new and used only by its addresses, and the thread's place in it is aligned.
        unsafe {
            mapping.guard(0, GUARD_SIZE as u64)?;
            (this as *mut Thread).write(thread);
        }
        Ok(Self(mapping))
    }

    fn thread(&self) -> *mut Thread {
        (self.0.range().start + AREA_OFFSET as u64) as *mut Thread
    }
}

impl core::ops::Deref for ThreadAllocation {
    type Target = Thread;

    fn deref(&self) -> &Thread {
        // SAFETY: `new` has put it there.
        unsafe { &*self.thread() }
    }
}

impl Drop for ThreadAllocation {
    fn drop(&mut self) {
        // SAFETY: `new` has put it there, and the promise made to `adopt` is that its thread is gone.
        unsafe { self.thread().drop_in_place() };
    }
}
