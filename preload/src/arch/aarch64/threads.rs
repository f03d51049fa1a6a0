//! How a thread finds its `Block`: through a slot beside the program's thread-local variables.
#![allow(unsafe_code)]

use core::arch::{asm, global_asm};

use linux_raw_sys::errno::EINVAL;
use linux_raw_sys::general::*;

use super::{entry, kernel};
use crate::sys::{self, Errno};
use crate::thread::{self, Block};

global_asm!(
    r#"
    .pushsection .tbss, "awT", @nobits
    .p2align 3
    .globl mvx_block
    .hidden mvx_block
    .type mvx_block, @tls_object
    mvx_block: .zero 8
    .popsection
    "#
);

#[inline]
pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// # Safety
/// The slot that goes with `pointer` holds this thread's block.
pub(super) unsafe fn set_thread_pointer(pointer: u64) {
    // SAFETY: the caller's promise.
    unsafe { asm!("msr tpidr_el0, {}", in(reg) pointer, options(nostack, preserves_flags)) };
}

/// From the thread pointer to the slot.
#[inline]
fn slot_offset() -> u64 {
    let offset;
    // SAFETY: reads what the loader has put in the shim's table of offsets.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:mvx_block", "ldr {0}, [{0}, :gottprel_lo12:mvx_block]",
            out(reg) offset, options(pure, nomem, nostack, preserves_flags),
        );
    }
    offset
}

fn slot(thread_pointer: u64) -> *mut u64 {
    thread_pointer.wrapping_add(slot_offset()) as *mut u64
}

#[inline]
pub fn current_block() -> &'static Block {
    // SAFETY: a thread adopts its block before it unblocks signals or runs the program.
    unsafe { &*(*slot(thread_pointer()) as *const Block) }
}

/// Makes `block` the calling thread's.
pub fn adopt(block: &'static Block) -> Result<(), Errno> {
    // SAFETY: the loader gives every thread the slot, and the block outlives the thread.
    unsafe { *slot(thread_pointer()) = block.this };
    Ok(())
}

/// Lets the calling thread find `block` without the program's memory, and returns the program's thread pointer.
pub(super) fn detach(block: &Block) -> u64 {
    let programs = thread_pointer();
    // SAFETY: the slot is now the block's own pointer to itself.
    unsafe { set_thread_pointer(sys::address_of(&block.this).wrapping_sub(slot_offset())) };
    programs
}

/// Starts a child in `thread::born`, on the stack of `block`.
///
/// # Safety
/// `block` is a new one that no thread runs on, and lives as long as the child uses it.
pub unsafe fn clone(flags: u64, block: &Block, parent_tid: u64, tls: u64) -> i64 {
    let has = |flag: u32| flags & u64::from(flag) != 0;
    // Two threads that run side by side cannot share the slot.
    if has(CLONE_THREAD) && !has(CLONE_SETTLS) {
        return sys::error(EINVAL);
    }
    // The child of a vfork borrows the slot.
    let parent = current_block();
    let own = detach(parent);
    let tls = if has(CLONE_SETTLS) { tls } else { own };
    let arguments = [flags | u64::from(CLONE_SETTLS), block.stack_top, parent_tid, tls, block.alive.as_ptr() as u64, 0];
    // SAFETY: the stack is the child's own, and the slot is the parent's again before the parent uses it.
    unsafe {
        let result = kernel::clone(&arguments, born, block.this);
        *slot(own) = parent.this;
        set_thread_pointer(own);
        result
    }
}

extern "C" fn born(block: &'static Block) -> ! {
    // At once, since the core's signal needs it.
    let _ = adopt(block);
    thread::born(block);
    // SAFETY: nothing else is on the stack.
    unsafe { entry::resume() }
}
