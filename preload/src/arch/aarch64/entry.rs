//! The ways into and out of the shim.
//!
//! A call may change no register but `x0`. So a trampoline pushes `x16` and `x30`, and comes here with its way back in
//! `x30`: an instruction that pops them, and a branch to the instruction after the call.
#![allow(unsafe_code)]

use core::mem::offset_of;

use linux_raw_sys::general::{__NR_exit, __NR_sigaltstack};
use mvx_abi::control::Injection;

use super::context::{Context, Registers, ThreadArea};
use super::instruction::PUSHED;
use super::vectors::Vectors;
use super::{frame, threads};
use crate::arch::call_page::SHIFT;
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

    .hidden mvx_dispatch, mvx_start_child, mvx_start_injected
    .text
    .p2align 6
    symbol mvx_enter
        stp x0, x1, [sp, #16]
        adrp x0, {lacks_slot}
    ldrb w0, [x0, :lo12:{lacks_slot}]
    cbnz w0, 5f
    mrs x0, tpidr_el0
    adrp x1, :gottprel:mvx_area
        ldr x1, [x1, :gottprel_lo12:mvx_area]
        ldr x0, [x0, x1]
6:  each_pair stp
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
    // As `threads::ask_kernel`, in the rest of the room that the trampoline has pushed.
5:  str x8, [sp, #56]
    mov x16, x30
    adrp x0, {shift}
    ldr x0, [x0, :lo12:{shift}]
    adrp x30, mvx_plain_call
    add x30, x30, :lo12:mvx_plain_call
    add x30, x30, x0
    mov x0, #0
    add x1, sp, #32
    mov x8, #{sigaltstack}
    blr x30
    mov x30, x16
    ldr x8, [sp, #56]
    ldr x0, [sp, #32]
    add x0, x0, #{above_stack} >> 12, lsl #12
    add x0, x0, #{above_stack} & 0xfff
    b 6b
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

    // The core has put an `Injection` on the stack. The program finds its registers and stack as the kernel left them.
symbol mvx_injected
    mov x0, sp
    bl mvx_start_injected
    ldr x16, [sp, #{entry}]
    ldr x1, [sp, #{first_stack}]
    add x0, sp, #{injection_size}
    sub x2, x0, #{used_stack}
7:  stp xzr, xzr, [x0, #-16]!
    cmp x0, x2
    b.hi 7b
    mov sp, x1
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 17, 18, 29, 30
    mov x\number, #0
    .endr
    // Unlike a branch, this needs no landing pad.
    ret x16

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
    lacks_slot = sym threads::LACKS_SLOT,
    shift = sym SHIFT,
    sigaltstack = const __NR_sigaltstack,
    above_stack = const threads::ABOVE_SIGNAL_STACK,
    entry = const offset_of!(Injection, entry),
    first_stack = const offset_of!(Injection, stack),
    injection_size = const size_of::<Injection>(),
    used_stack = const 48 << 10,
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
    if context.call().0 == __NR_exit && threads::has_slot() {
        context.thread_pointer = threads::detach();
    }
    true
}

/// Goes back to the program.
///
/// # Safety
/// No frame on the shim's stack holds a lock, or anything else that must be dropped.
#[inline]
pub unsafe fn resume(area: &ThreadArea) -> ! {
    // SAFETY: the way out needs only the context, whose other users are in frames that never go on.
    unsafe {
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
