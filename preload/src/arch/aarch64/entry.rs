//! The ways into and out of the shim.
//!
//! A call may change no register but `x0`. So a trampoline pushes `x16` and `x30`, and comes here with its way back in
//! `x30`: an instruction that pops them, and a branch to the instruction after the call.
#![allow(unsafe_code)]

use core::mem::offset_of;

use linux_raw_sys::general::__NR_exit;

use super::context::{Context, Registers, ThreadArea};
use super::instruction::PUSHED;
use super::vectors::Vectors;
use super::{frame, threads};
use crate::arch::uaccess::put_user;

const _: () = assert!(offset_of!(ThreadArea, context) == 0 && offset_of!(Context, registers) == 0);

assembly!(
    r#"
    .macro each_pair action
        \action x2, x3, [x0, #16];    \action x4, x5, [x0, #32];    \action x6, x7, [x0, #48]
        \action x8, x9, [x0, #64];    \action x10, x11, [x0, #80];  \action x12, x13, [x0, #96]
        \action x14, x15, [x0, #112]; \action x17, x18, [x0, #136]; \action x19, x20, [x0, #152]
        \action x21, x22, [x0, #168]; \action x23, x24, [x0, #184]; \action x25, x26, [x0, #200]
        \action x27, x28, [x0, #216]
    .endm
    .macro each_vector action
        add x1, x0, #{vectors}
        \action q0, q1, [x1, #0];     \action q2, q3, [x1, #32];    \action q4, q5, [x1, #64]
        \action q6, q7, [x1, #96];    \action q8, q9, [x1, #128];   \action q10, q11, [x1, #160]
        \action q12, q13, [x1, #192]; \action q14, q15, [x1, #224]; \action q16, q17, [x1, #256]
        \action q18, q19, [x1, #288]; \action q20, q21, [x1, #320]; \action q22, q23, [x1, #352]
        \action q24, q25, [x1, #384]; \action q26, q27, [x1, #416]; \action q28, q29, [x1, #448]
        \action q30, q31, [x1, #480]
    .endm

    .hidden mvx_dispatch, mvx_start_child
    .text
    .p2align 6
    symbol mvx_enter
        stp x0, x1, [sp, #16]
        mrs x0, tpidr_el0
        adrp x1, :gottprel:mvx_area
        ldr x1, [x1, :gottprel_lo12:mvx_area]
        ldr x0, [x0, x1]
        each_pair stp
        ldp x2, x3, [sp, #16]
        stp x2, x3, [x0]
        ldp x2, x3, [sp]
        str x2, [x0, #128]
        stp x29, x3, [x0, #232]
        // The branch after the way back says where the call was.
        ldr w3, [x30, #4]
        sbfiz x3, x3, #2, #26
        add x3, x3, x30
        add x3, x3, #4
        add x2, sp, #{pushed}
        stp x2, x3, [x0, #{sp}]
        mrs x2, nzcv
        str x2, [x0, #{state}]
        str x30, [x0, #{way_back}]
        // What only a signal tells is out of date now.
        str xzr, [x0, #{syndrome}]
        str xzr, [x0, #{scalable}]
        each_vector stp
        mrs x2, fpsr
        mrs x3, fpcr
        stp w2, w3, [x1, #-8]
        ldr x1, [x0, #{stack}]
        mov sp, x1
    symbol mvx_enter_diverted
        mov x29, #0
        bl mvx_dispatch
    // Takes the context. The two registers that the way back pops are on the program's stack.
    symbol mvx_leave
        each_vector ldp
        ldp w2, w3, [x1, #-8]
        msr fpsr, x2
        // Writing this one is slow on some processors.
        mrs x2, fpcr
        cmp x2, x3
        b.eq 1f
        msr fpcr, x3
    1:  ldr x1, [x0, #{state}]
        msr nzcv, x1
        each_pair ldp
        ldr x29, [x0, #232]
        ldr x30, [x0, #{way_back}]
        ldr x1, [x0, #{sp}]
        sub sp, x1, #{pushed}
        ldp x0, x1, [x0]
        ret
    symbol mvx_enter_handler
        ldp x16, x30, [sp], #{pushed}
        br x16
    symbol mvx_entry_end

    symbol mvx_probe_read
        ldrb w0, [x0]
        mov w0, #1
        ret
    symbol mvx_probe_write
    2:  ldxrb w1, [x0]
        stxrb w2, w1, [x0]
        cbnz w2, 2b
        mov w0, #1
        ret
    symbol mvx_probe_failed
        mov w0, #0
        ret

    symbol mvx_call_on_stack
        .cfi_startproc
        .cfi_undefined x30
        mov sp, x0
        mov x0, x2
        mov x29, #0
        blr x1
        udf #0
        .cfi_endproc

    // A patched call, and its trampoline.
    symbol mvx_program_call
        .cfi_startproc
        mov w8, w4
        b 4f
    3:  ret
        .cfi_endproc
        .p2align 4
    4:  stp x16, x30, [sp, #-{pushed}]!
        bl mvx_enter
        ldp x16, x30, [sp], #{pushed}
        b 3b
    "#,
    sp = const offset_of!(Registers, sp),
    state = const offset_of!(Registers, state),
    vectors = const offset_of!(Context, vectors) + offset_of!(Vectors, registers),
    way_back = const offset_of!(Context, way_back),
    syndrome = const offset_of!(Context, syndrome),
    scalable = const offset_of!(Context, scalable),
    stack = const offset_of!(ThreadArea, this),
    pushed = const PUSHED,
);

unsafe extern "C" {
    pub fn mvx_enter();
    fn mvx_leave(context: *const Context) -> !;
    fn mvx_program_call(a: u64, b: u64, c: u64, d: u64, number: u32) -> i64;
}

/// Every call here is in the table.
#[inline]
pub fn before_dispatch(context: &mut Context) -> bool {
    // Whoever joins an ending thread may reuse its slot before the thread has left the shim.
    if context.call().0 == __NR_exit {
        context.thread_pointer = threads::detach();
    }
    true
}

/// Goes back to the program.
///
/// # Safety
/// No frame on the shim's stack holds a lock, or anything else that must be dropped.
#[inline]
pub unsafe fn resume() -> ! {
    // SAFETY: the way out needs only the context, whose other users are in frames that never go on.
    unsafe {
        let area = &*threads::current_area();
        let context = &mut *area.context.get();
        if context.thread_pointer != 0 {
            // The thread has not ended after all, so the slot is still its own.
            threads::set_thread_pointer(core::mem::take(&mut context.thread_pointer));
        }
        // Written afresh: the stack may be a new one, or a vfork's child may have used it.
        let Registers { x, sp, .. } = &context.registers;
        if context.way_back == 0
            || !sp.is_multiple_of(16)
            || put_user(sp.wrapping_sub(PUSHED), &[x[16], x[30]]).is_err()
        {
            frame::restore_exactly(context, area.scratch)
        }
        mvx_leave(context)
    }
}

/// Makes a call as the program, from shim code that stands in for a library's and runs on the program's stack.
///
/// # Safety
/// The call must be sound for the caller's own memory.
#[inline]
pub unsafe fn program_call(number: u32, [a, b, c, d]: [u64; 4]) -> i64 {
    // SAFETY: the caller's promise.
    unsafe { mvx_program_call(a, b, c, d, number) }
}
