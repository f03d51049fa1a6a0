//! How a thread finds its `ThreadArea`: through a slot beside the program's thread-local variables.
//!
//! An injected shim has no such slot, and no register is free. It asks the kernel for the thread's signal stack instead.
#![allow(unsafe_code)]

use core::arch::{asm, global_asm};

use linux_raw_sys::general::*;

use super::context::ThreadArea;
use crate::arch::call_page;
use crate::arch::thread_area::{AREA_OFFSET, GUARD_SIZE};
use crate::arch::uaccess::address_of;
use crate::prelude::*;

global_asm!(
    r#"
    .pushsection .tbss, "awT", @nobits
    .p2align 3
    .globl mvx_area
    .hidden mvx_area
    .type mvx_area, @tls_object
    mvx_area: .zero 8
    .popsection
    "#
);

pub(super) static LACKS_SLOT: AtomicBool = AtomicBool::new(false);
pub(super) const ABOVE_SIGNAL_STACK: usize = AREA_OFFSET - GUARD_SIZE;

/// Before the first thread adopts its area.
pub fn do_without_slot() {
    LACKS_SLOT.store(true, Relaxed);
}

#[inline]
pub(super) fn has_slot() -> bool {
    !LACKS_SLOT.load(Relaxed)
}

fn ask_kernel() -> *const ThreadArea {
    let mut stack = [0u64; 3];
    // SAFETY: the kernel fills one `stack_t`.
    unsafe { call_page::syscall(__NR_sigaltstack, &[0, &raw mut stack as u64, 0, 0, 0, 0]) };
    (stack[0] as usize + ABOVE_SIGNAL_STACK) as *const ThreadArea
}

#[inline]
pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// # Safety
/// The slot that goes with `pointer` holds this thread's area.
pub unsafe fn set_thread_pointer(pointer: u64) {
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
            "adrp {0}, :gottprel:mvx_area", "ldr {0}, [{0}, :gottprel_lo12:mvx_area]",
            out(reg) offset, options(pure, nomem, nostack, preserves_flags),
        );
    }
    offset
}

fn slot(thread_pointer: u64) -> *mut u64 {
    thread_pointer.wrapping_add(slot_offset()) as *mut u64
}

#[inline]
pub fn current_area() -> *const ThreadArea {
    // SAFETY: a thread adopts its area before it unblocks signals or runs the program.
    if has_slot() { unsafe { *slot(thread_pointer()) as *const ThreadArea } } else { ask_kernel() }
}

/// Makes `area` the calling thread's.
///
/// # Safety
/// It starts a `Thread` that outlives the calling one, and that no other uses.
pub unsafe fn adopt(area: &ThreadArea) -> Result<(), Errno> {
    if has_slot() {
        // SAFETY: the loader gives every thread the slot, and the area outlives the thread.
        unsafe { *slot(thread_pointer()) = area.this };
    }
    Ok(())
}

/// Lets the calling thread find its area without the program's memory, and returns the program's thread pointer.
pub(super) fn detach() -> u64 {
    let programs = thread_pointer();
    // SAFETY: the slot is now the area's own pointer to itself.
    unsafe { set_thread_pointer(address_of(&(*current_area()).this).wrapping_sub(slot_offset())) };
    programs
}

/// Starts a child in `mvx_start_child`, on the stack of `area`.
///
/// # Safety
/// `area` is a new one that no thread runs on, and lives as long as the child uses it.
pub unsafe fn clone(flags: u64, area: &ThreadArea, parent_tid: u64, tls: u64) -> i64 {
    let has = |flag: u32| flags & u64::from(flag) != 0;
    let arguments = |flags, tls| [flags, area.this, parent_tid, tls, area.alive.as_ptr() as u64, 0];
    if !has_slot() {
        // SAFETY: the stack is the child's own.
        return unsafe { call_page::clone_call(&arguments(flags, tls), mvx_start_child, area.this) };
    }
    // Two threads that run side by side cannot share the slot.
    if has(CLONE_THREAD) && !has(CLONE_SETTLS) {
        return error(EINVAL);
    }
    // The child of a vfork borrows the slot.
    let (parent, own) = (current_area() as u64, detach());
    let tls = if has(CLONE_SETTLS) { tls } else { own };
    let arguments = arguments(flags | u64::from(CLONE_SETTLS), tls);
    // SAFETY: the stack is the child's own, and the slot is the parent's again before the parent uses it.
    unsafe {
        let result = call_page::clone_call(&arguments, mvx_start_child, area.this);
        *slot(own) = parent;
        set_thread_pointer(own);
        result
    }
}

unsafe extern "C" {
    fn mvx_start_child() -> !;
}
