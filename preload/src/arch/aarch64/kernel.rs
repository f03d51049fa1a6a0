//! The only `svc` instructions that reach the kernel. They work at any address, so that they can move to the one page
//! from which the backstop allows calls.
#![allow(unsafe_code)]

use core::arch::{asm, global_asm};
use core::mem::transmute;

use linux_raw_sys::general::*;

use super::context::ThreadArea;
use super::instruction::SIZE;
use crate::arch::thread_area::Attempt;
use crate::prelude::*;

pub(super) const NOT_STARTED: i64 = -600;
/// The register in which the signal handler notes that it has found the thread at the interruptible call before.
pub(super) const SEEN: usize = 10;

/// How far from these instructions the copy in use is.
static SHIFT: AtomicU64 = AtomicU64::new(0);

global_asm!(
    r#"
    .macro kernel_symbol name
        .globl \name
        .hidden \name
        \name:
    .endm
    .macro arguments
        mov x8, x0; mov x9, x2
        ldp x4, x5, [x1, #32]; ldp x2, x3, [x1, #16]; ldp x0, x1, [x1]
    .endm

    .text
    .p2align 4
    kernel_symbol mvx_syscall
        arguments
        svc #0
        ret
    kernel_symbol mvx_interruptible
        arguments
        mov x{seen}, #0
    kernel_symbol mvx_window_start
        ldrb w9, [x9]
        cbnz w9, 1f
        svc #0
    kernel_symbol mvx_window_end
        ret
    1:  mov x0, #{not_started}
        ret
    kernel_symbol mvx_clone
        mov x16, x3
        arguments
        svc #0
        cbz x0, 2f
        ret
    2:  mov x0, x9
        mov x29, #0
        br x16
    3:  mov sp, x0
        mov x8, #{sigreturn}
        svc #0
        udf #0
    kernel_symbol mvx_calls_end

    kernel_symbol mvx_signal_return
        mov x0, sp
    kernel_symbol mvx_return_through
        adrp x16, {shift}
        ldr x16, [x16, :lo12:{shift}]
        adr x17, 3b
        add x16, x16, x17
        br x16
    "#,
    seen = const SEEN,
    not_started = const NOT_STARTED,
    sigreturn = const __NR_rt_sigreturn,
    shift = sym SHIFT,
);

unsafe extern "C" {
    fn mvx_syscall();
    fn mvx_interruptible();
    fn mvx_window_start();
    fn mvx_window_end();
    fn mvx_clone();
    fn mvx_calls_end();
    pub fn mvx_signal_return();
    #[link_name = "mvx_return_through"]
    pub(super) fn return_through(frame: u64) -> !;
}

#[inline]
fn in_use(symbol: unsafe extern "C" fn()) -> *const () {
    (symbol as *const ()).wrapping_byte_add(SHIFT.load(Relaxed) as usize)
}

/// From the test for a waiting signal to the end of the interruptible call's instruction.
pub(super) fn window() -> Range<u64> {
    in_use(mvx_window_start) as u64..in_use(mvx_window_end) as u64
}

/// The variant's filter is the backstop, wherever the core has given it a page of calls.
pub fn arm_backstop() -> Result<bool, Errno> {
    Ok(SHIFT.load(Relaxed) != 0)
}

/// All of them, for `use_calls_at`.
pub fn call_instructions() -> Range<u64> {
    mvx_syscall as *const () as u64..mvx_calls_end as *const () as u64
}

/// # Safety
/// `page` starts with an executable copy of `call_instructions`, and the process has one thread.
pub unsafe fn use_calls_at(page: u64) {
    SHIFT.store(page.wrapping_sub(call_instructions().start), Relaxed);
}

/// Makes every processor fetch what has been written to `range`.
pub fn flush_code(range: Range<u64>) {
    let caches: u64;
    // SAFETY: Linux lets programs read this register.
    unsafe { asm!("mrs {}, ctr_el0", out(reg) caches, options(nomem, nostack, preserves_flags)) };
    let line = SIZE << (caches & 15).min(caches >> 16 & 15);
    for address in (range.start & !(line - 1)..range.end).step_by(line as usize) {
        // SAFETY: the line is mapped, and its contents stay as they are.
        unsafe { asm!("dc cvau, {0}", "dsb ish", "ic ivau, {0}", in(reg) address, options(nostack, preserves_flags)) };
    }
    // SAFETY: barriers.
    unsafe { asm!("dsb ish", "isb", options(nostack, preserves_flags)) };
}

/// # Safety
/// The call must leave the shim's own memory and descriptors as the shim expects them.
#[inline]
pub unsafe fn syscall(number: u32, arguments: &Arguments) -> i64 {
    type Function = unsafe extern "C" fn(u64, &Arguments) -> i64;
    // SAFETY: the code has this type; the rest is the caller's promise.
    unsafe { transmute::<*const (), Function>(in_use(mvx_syscall))(number.into(), arguments) }
}

/// # Safety
/// As for `syscall`.
#[inline]
pub unsafe fn interruptible(area: &ThreadArea, number: u32, arguments: &Arguments) -> Attempt {
    type Function = unsafe extern "C" fn(u64, &Arguments, &AtomicBool) -> i64;
    let interrupt = &area.interrupt;
    // SAFETY: as in `syscall`.
    match unsafe { transmute::<*const (), Function>(in_use(mvx_interruptible))(number.into(), arguments, interrupt) } {
        NOT_STARTED => Attempt::NotStarted,
        result => Attempt::Returned(result),
    }
}

/// The child calls `start` with `argument`.
///
/// # Safety
/// The arguments give the child a stack of its own, and `start` may be called with `argument`.
pub(super) unsafe fn clone(arguments: &Arguments, start: unsafe extern "C" fn() -> !, argument: u64) -> i64 {
    type Function = unsafe extern "C" fn(u64, &Arguments, u64, *const ()) -> i64;
    // SAFETY: as in `syscall`. The child never returns into the parent's frames.
    unsafe { transmute::<*const (), Function>(in_use(mvx_clone))(__NR_clone.into(), arguments, argument, start as _) }
}
