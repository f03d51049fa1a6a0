//! The part of a thread's memory that the entry code uses. A register, or a thread-local slot, points to it.
//!
//! From the bottom, that memory holds a guard, the stack of the shim's signal handler, the shim's stack, and the area.
#![allow(unsafe_code)]

use core::cell::UnsafeCell;

use crate::prelude::*;

pub const GUARD_SIZE: usize = 64 << 10;
pub const SIGNAL_STACK_SIZE: usize = 64 << 10;
/// The area shares a page with the top of the stack.
pub const AREA_OFFSET: usize = GUARD_SIZE + SIGNAL_STACK_SIZE + (126 << 10);
/// The top of the signal stack's room, where the entry code spills registers while the protection key is closed.
pub const SPILL_SIZE: usize = 64;

#[repr(C)]
pub struct Area<Context> {
    /// The program's registers, while the thread is in the shim.
    pub context: UnsafeCell<Context>,
    /// The area's own address, which is also the top of the shim's stack.
    pub this: u64,
    /// A signal has arrived that should keep the next call from starting.
    pub interrupt: AtomicBool,
    /// `rdtsc` faults in this thread.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub counter_traps: AtomicBool,
    /// Cleared by the kernel once the thread is gone.
    pub alive: AtomicU32,
    /// The start of the thread's scratch memory.
    pub scratch: u64,
    /// The log that the thread's requests to the core are about, and its process's socket for them.
    pub log_id: AtomicU32,
    pub monitor_socket: *const AtomicI32,
}

// SAFETY: the context is used only by the area's own thread, or by its parent before it starts.
unsafe impl<Context> Sync for Area<Context> {}

impl<Context> Area<Context> {
    /// Whether `address` is in this thread's stacks for the shim.
    pub fn holds_stack(&self, address: u64) -> bool {
        (self.this - AREA_OFFSET as u64..=self.this).contains(&address)
    }
}

unsafe extern "C" {
    /// `top` must be the aligned end of a stack that nothing else uses.
    pub fn mvx_call_on_stack(top: usize, function: extern "C" fn(usize) -> !, argument: usize) -> !;
}

/// Why a thread entered the shim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Call,
    Fault,
    /// A call by another convention than the architecture's own, such as `int 0x80`.
    ForeignCall,
    /// A signal of mvx's own has stopped it between two instructions.
    Interrupt,
}

impl Entry {
    /// Leaves `Call`, which the entry code does not set.
    #[inline]
    pub fn take(number: &mut u32) -> Self {
        [Self::Call, Self::Fault, Self::ForeignCall, Self::Interrupt][core::mem::take(number) as usize % 4]
    }
}

/// What became of a call that a signal may come before, or interrupt.
pub enum Attempt {
    Returned(i64),
    /// A signal was already waiting, and the kernel never saw the call.
    NotStarted,
}
