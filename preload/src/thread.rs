//! What the shim keeps for each thread: its stacks, the saved registers, and its part in the exchange.
#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::*};

use bytemuck::Zeroable;
use linux_raw_sys::general::*;
use mvx_abi::control::MAX_VARIANTS;
use mvx_abi::generated::numbers;
use mvx_ring::Side;
use mvx_ring::pages::Status;

use crate::arch::{self, Context, PAGE_SIZE};
use crate::calls::{Birth, Filters, Loading, OldCall};
use crate::channel::{Channel, End, Pages};
use crate::control::OrFail;
use crate::guard::keys;
use crate::handover::{Seat, ThreadStanding};
use crate::process::Process;
use crate::scratch::{SCRATCH_SIZE, Scratch};
use crate::signals::{Inbox, ThreadSignals};
use crate::sys::{self, Errno, Mapping};

const GUARD_SIZE: usize = 64 << 10;
const STACK_SIZE: usize = 128 << 10;
const SIGNAL_STACK_SIZE: usize = 64 << 10;
/// From the bottom: a guard, the stack for the shim's signal handler, the shim's stack, the block, and scratch.
const BLOCK_OFFSET: usize = GUARD_SIZE + SIGNAL_STACK_SIZE + STACK_SIZE - PAGE_SIZE / 2;
/// The top of the signal stack's room is the porch. Both are outside the protection key: the kernel starts a handler
/// with the key closed.
pub const PORCH_SIZE: usize = 64;
#[allow(dead_code, reason = "only for architectures with protection keys")]
pub const PORCH_OFFSET: isize = (GUARD_SIZE + SIGNAL_STACK_SIZE - PORCH_SIZE) as isize - BLOCK_OFFSET as isize;
const SCRATCH_OFFSET: usize = (BLOCK_OFFSET + size_of::<Block>()).next_multiple_of(64);

/// The part that signal handlers and other threads may look at.
#[repr(C)]
pub struct Block {
    pub context: UnsafeCell<Context>,
    pub stack_top: u64,
    pub this: u64,
    /// A signal has arrived that should keep the next call from starting.
    pub interrupt: AtomicBool,
    /// Cleared by the kernel once the thread is gone.
    pub alive: AtomicU32,
    /// The thread's id in the leader.
    pub tid: AtomicU32,
    /// Set when a follower's thread is next in the log.
    pub baton: AtomicU32,
    /// The lock function that a parallel thread of the leader is in, or 0.
    pub lock_operation: AtomicU32,
    /// The address of the state of its innermost `pthread_once`.
    pub once: AtomicUsize,
    pub filters: Filters,
    pub inbox: Inbox,
    pub ticker: crate::exchange::Ticker,
    pub standing: ThreadStanding,
    pub status: Seat<&'static Status>,
    pub process: &'static Process,
    thread: UnsafeCell<MaybeUninit<Thread>>,
}

// SAFETY: the context and the thread are used only by the block's own thread, or by its parent before it starts.
unsafe impl Sync for Block {}

/// The part that only the thread itself uses, and only inside the shim.
pub struct Thread {
    pub block: &'static Block,
    pub process: &'static Process,
    pub leads: bool,
    pub real_tid: u32,
    channel: *mut Channel,
    pub pages: Pages,
    pub scratch: Scratch,
    pub signals: ThreadSignals,
    /// Whether the call in progress is a checked one, whose `Leave` record must be ended.
    pub is_checked: bool,
    /// The number of that call in its log.
    pub call_number: u64,
    /// The call in progress is a huge write, part of which is done.
    pub has_written_pieces: bool,
    /// Set while the call in progress is an old one that the program's seccomp filters have let through.
    pub old_call: Option<OldCall>,
    /// In a follower, how many `SchedulingChanges` there were at its last look.
    pub scheduling_seen: u32,
    pub clear_tid: u64,
    pub robust_list: u64,
    pub loading: Loading,
    pub birth: Option<Birth>,
}

/// Owns a thread's memory, and its channel if it has one to itself.
pub struct Home {
    pub block: &'static Block,
    pub channel: Option<OwnedChannel>,
    _mapping: Mapping,
}

// SAFETY: a home is dropped only when its thread is gone.
unsafe impl Send for Home {}

/// A channel that threads reach through a pointer, one at a time.
pub struct OwnedChannel {
    channel: *mut Channel,
    pub pages: Pages,
    /// Each follower's progress, in the leader.
    pub followers: [Option<&'static Side>; MAX_VARIANTS],
}

// SAFETY: this only frees the channel, when no thread is left to use it.
unsafe impl Sync for OwnedChannel {}

impl OwnedChannel {
    pub fn new(channel: Channel) -> Self {
        Self {
            pages: channel.pages,
            followers: channel.followers(),
            channel: alloc::boxed::Box::into_raw(alloc::boxed::Box::new(channel)),
        }
    }
}

impl Drop for OwnedChannel {
    fn drop(&mut self) {
        // SAFETY: made by `new`.
        drop(unsafe { alloc::boxed::Box::from_raw(self.channel) });
    }
}

impl Home {
    /// Makes a thread of `process` that has not started, and lets `prepare` fill it in.
    pub fn new(
        process: &'static Process,
        own_channel: Option<OwnedChannel>,
        prepare: impl FnOnce(&mut Thread),
    ) -> Result<Self, Errno> {
        let mapping = Mapping::anonymous(SCRATCH_OFFSET + SCRATCH_SIZE)?;
        keys::uncover(mapping.address + GUARD_SIZE as u64, SIGNAL_STACK_SIZE as u64);
        let address = mapping.address + BLOCK_OFFSET as u64;
        let channel = own_channel.as_ref().unwrap_or(&process.channel);
        // SAFETY: the mapping is new, the block's place in it is aligned, and nothing else refers to either.
        let (block, thread) = unsafe {
            sys::call(numbers::mprotect, [mapping.address, GUARD_SIZE as u64, PROT_NONE.into()])?;
            let block = (*(address as *mut MaybeUninit<Block>)).write(Block {
                context: UnsafeCell::new(Context::zeroed()),
                stack_top: address,
                this: address,
                interrupt: AtomicBool::new(false),
                alive: AtomicU32::new(1),
                tid: AtomicU32::new(0),
                baton: AtomicU32::new(0),
                lock_operation: AtomicU32::new(0),
                once: AtomicUsize::new(0),
                filters: Filters::default(),
                inbox: Inbox::default(),
                ticker: Default::default(),
                standing: ThreadStanding::default(),
                status: Seat::new(channel.pages.status),
                process,
                thread: UnsafeCell::new(MaybeUninit::uninit()),
            });
            (&*block, &mut *block.thread.get())
        };
        prepare(thread.write(Thread {
            block,
            process,
            leads: process.leads(),
            real_tid: 0,
            channel: channel.channel,
            pages: channel.pages,
            scratch: Scratch::new(mapping.address + SCRATCH_OFFSET as u64),
            signals: ThreadSignals::default(),
            is_checked: false,
            call_number: 0,
            has_written_pieces: false,
            old_call: None,
            scheduling_seen: 0,
            clear_tid: 0,
            robust_list: 0,
            loading: Loading::default(),
            birth: None,
        }));
        Ok(Self { block, channel: own_channel, _mapping: mapping })
    }
}

impl Block {
    /// Whether `address` is in this thread's stacks for the shim.
    pub fn holds_stack(&self, address: u64) -> bool {
        (self.this - BLOCK_OFFSET as u64..=self.this).contains(&address)
    }
}

impl Thread {
    /// Serial threads share a channel, and use it only while they have the turn. Giving up the turn borrows the
    /// thread, so this reference cannot be kept across it.
    #[inline]
    pub fn end(&mut self) -> &mut End {
        // SAFETY: as said above; the channel outlives the thread.
        unsafe { &mut (*self.channel).end }
    }

    #[inline]
    pub fn context(&mut self) -> &mut Context {
        // SAFETY: the entry code and the signal handler write the context only while the thread is outside the shim.
        unsafe { &mut *self.block.context.get() }
    }

    #[inline]
    pub fn tid(&self) -> u32 {
        self.block.tid.load(Relaxed)
    }

    /// After a pause, with signals blocked: takes the role and the channel that the process has now.
    pub fn rebind(&mut self) {
        let channel = &self.process.channel;
        (self.leads, self.channel, self.pages) = (self.process.leads(), channel.channel, channel.pages);
        // SAFETY: only this thread uses it, in the handler of a signal that is blocked.
        unsafe { self.block.status.replace(channel.pages.status) };
    }

    /// Ties the calling kernel thread to this one.
    pub fn adopt(&mut self) {
        self.real_tid = sys::real_tid();
        arch::adopt(self.block).or_fail("set up a thread");
        let stack = [self.block.this as usize - (BLOCK_OFFSET - GUARD_SIZE), 0, SIGNAL_STACK_SIZE - PORCH_SIZE];
        // SAFETY: the stack is this thread's own, and the kernel only reads its description.
        unsafe { sys::call(numbers::sigaltstack, [sys::address_of(&stack), 0]) }.or_fail("set up a signal stack");
        HAS_STARTED.store(true, Relaxed);
    }
}

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

pub fn current_process() -> Option<&'static Process> {
    HAS_STARTED.load(Relaxed).then(|| arch::current_block().process)
}

/// # Safety
/// The caller is the block's own thread, and holds no other reference to its `Thread`.
#[inline]
#[expect(clippy::mut_from_ref, reason = "the cell is the thread's own")]
pub unsafe fn thread_of(block: &Block) -> &mut Thread {
    // SAFETY: `Home::new` has filled it in; the rest is the caller's promise.
    unsafe { (*block.thread.get()).assume_init_mut() }
}

/// Where the entry code hands over.
#[inline(always)]
pub extern "C" fn enter(block: &'static Block) {
    // SAFETY: the shim is never entered from within itself.
    crate::dispatch::handle(unsafe { thread_of(block) });
}

/// Where the child of a `clone` starts.
pub extern "C" fn born(block: &'static Block) {
    // SAFETY: the parent has let go of the thread.
    let thread = unsafe { thread_of(block) };
    thread.adopt();
    arch::arm_backstop().or_fail("arm the backstop in a child");
    crate::calls::begin_child(thread);
}
