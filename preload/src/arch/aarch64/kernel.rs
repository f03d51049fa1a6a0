//! The only `svc` instructions that reach the kernel.
#![allow(unsafe_code)]

use core::arch::asm;
use core::mem::transmute;

use linux_raw_sys::general::*;

use super::context::ThreadArea;
use super::instruction::SIZE;
use crate::arch::call_page::*;
use crate::arch::thread_area::Attempt;
use crate::prelude::*;

/// The register in which the signal handler notes that it has found the thread at the interruptible call before.
pub(super) const SEEN: usize = 10;

assembly!(
    r#"
    .macro arguments
        mov x8, x0; mov x9, x2
        ldp x4, x5, [x1, #32]; ldp x2, x3, [x1, #16]; ldp x0, x1, [x1]
    .endm

    .text
    .p2align 4
    symbol mvx_syscall
    arguments
symbol mvx_plain_call
    svc #0
        ret
    symbol mvx_interruptible
        arguments
        mov x{seen}, #0
    symbol mvx_window_start
        ldrb w9, [x9]
        cbnz w9, 1f
        svc #0
    symbol mvx_window_end
        ret
    1:  mov x0, #{not_started}
        ret
    symbol mvx_clone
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
    symbol mvx_calls_end

    symbol mvx_signal_return
        mov x0, sp
    symbol mvx_return_through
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

/// The variant's filter is the backstop, wherever the core has given it a page of calls.
pub fn arm_backstop() -> Result<bool, Errno> {
    Ok(SHIFT.load(Relaxed) != 0)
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
