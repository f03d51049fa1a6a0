//! The ways into and out of the shim, and the only `svc` instructions that reach the kernel.
//!
//! The thread register that programs may write, and that no library uses, points to the thread's `ThreadArea`.
#![allow(unsafe_code)]

use core::arch::{asm, global_asm};
use core::mem::offset_of;

use linux_raw_sys::general::{__NR_rt_sigreturn, __NR_sigreturn};

use crate::arch::ilp32::arm_registers::{ARM_TRAP, IF_THEN, Registers, THUMB};
use crate::arch::ilp32::{self, Context, ThreadArea};
use crate::prelude::*;

/// The calls that only ARM has, from `asm/unistd.h`.
pub const FLUSH_CACHE: u32 = 0xf_0002;
const SET_TLS: u32 = 0xf_0005;
const GET_TLS: u32 = 0xf_0006;

/// The signature with which glibc registers its restartable-sequence area.
pub const RSEQ_SIGNATURE: u64 = 0xe7f5_def3;

const _: () = assert!(offset_of!(Context, registers) == 0);

global_asm!(
    r#"
    .macro symbol name
        .globl \name
        .hidden \name
        .type \name, %function
        \name:
    .endm
    @ For a handler that brings no way back of its own. An unwinder looks just before the return address.
    .macro restorer name, number, registers
        .fnstart
        .save {{r0-r15}}
        .pad #\registers
        nop
    symbol \name
        mov r7, #\number
        .inst {trap}
        .fnend
    .endm

    .hidden mvx_dispatch, mvx_start_child
    .text
    .arm
    .fpu vfpv3-d16
    .balign 4
    restorer mvx_restore, {sigreturn}, 32
    restorer mvx_restore_with_info, {rt_sigreturn}, 160

    symbol mvx_program_call
        .fnstart
        .save {{r4, r5, r7, lr}}
        push {{r4, r5, r7, lr}}
        mov r7, r0
        ldm r1, {{r0-r5}}
        .inst {trap}
        pop {{r4, r5, r7, pc}}
        .fnend

    symbol mvx_entry_start
    symbol mvx_enter_diverted
        mrc p15, 0, r0, c13, c0, 2
        add r1, r0, #{vectors}
        vstmia r1!, {{d0-d15}}
        vmrs r2, fpscr
        str r2, [r1]
        bl mvx_dispatch
    symbol mvx_resume
        mrc p15, 0, r0, c13, c0, 2
        ldr r1, [r0, #{status}]
        movw r2, #{if_then} & 0xffff
        movt r2, #{if_then} >> 16
        tst r1, r2
        bne {resume_in_block}
        add r2, r0, #{vectors}
        vldmia r2!, {{d0-d15}}
        ldr r2, [r2]
        vmsr fpscr, r2
        @ Loading an odd address enters Thumb code.
        ldr r2, [r0, #{pc}]
        tst r1, #{thumb}
        orrne r2, #1
        str r2, [r0, #{pc}]
        msr APSR_nzcvqg, r1
        @ ldm r0, with all sixteen registers, which assemblers frown on.
        .inst 0xe890ffff

    symbol mvx_probe_read
        ldrb r0, [r0]
        mov r0, #1
        bx lr
    symbol mvx_probe_write
        ldrexb r1, [r0]
        strexb r2, r1, [r0]
        cmp r2, #0
        bne mvx_probe_write
        mov r0, #1
        bx lr
    symbol mvx_probe_failed
        mov r0, #0
        bx lr

    symbol mvx_call_on_stack
        mov sp, r0
        mov r0, r2
        mov lr, #0
        bx r1

    symbol mvx_syscall
        push {{r4, r5, r7, lr}}
        mov r7, r0
        ldm r1, {{r0-r5}}
        svc #0
        pop {{r4, r5, r7, pc}}
    symbol mvx_clone
        push {{r4-r7, lr}}
        mov r7, r0
        mov r6, r2
        ldm r1, {{r0-r5}}
        svc #0
        cmp r0, #0
        popne {{r4-r7, pc}}
        mov r0, r6
        bl mvx_start_child
    symbol mvx_return_through
        mov sp, r0
        mov r7, #{sigreturn}
        svc #0
    symbol mvx_signal_return
        mov r7, #{rt_sigreturn}
        svc #0
    symbol mvx_allowed_end

    @ Unwinding tables name these, though nothing here unwinds, and an unwinder knows the numbered ones by itself.
    symbol rust_eh_personality
    symbol __aeabi_unwind_cpp_pr0
    symbol __aeabi_unwind_cpp_pr1
        udf #0
    "#,
    trap = const ARM_TRAP,
    vectors = const offset_of!(Context, vectors),
    pc = const offset_of!(Registers, pc),
    status = const offset_of!(Registers, status),
    thumb = const THUMB,
    if_then = const IF_THEN,
    sigreturn = const __NR_sigreturn,
    rt_sigreturn = const __NR_rt_sigreturn,
    resume_in_block = sym super::frame::resume_in_conditional_block,
);

/// Makes `area` the calling thread's.
///
/// # Safety
/// It starts a `Thread` that outlives the calling one, and that no other uses.
pub unsafe fn adopt(area: &ThreadArea) -> Result<(), Errno> {
    // SAFETY: only the shim uses this register, and the area outlives the thread.
    unsafe { asm!("mcr p15, 0, {}, c13, c0, 2", in(reg) area, options(nostack, preserves_flags)) };
    Ok(())
}

#[inline]
pub fn current_area() -> *const ThreadArea {
    let area: *const ThreadArea;
    // SAFETY: a thread adopts its area before it unblocks signals or runs the program.
    unsafe {
        asm!("mrc p15, 0, {}, c13, c0, 2", out(reg) area, options(nostack, nomem, preserves_flags));
    }
    area
}

pub fn thread_pointer() -> u64 {
    let pointer: u32;
    // SAFETY: reads the register that the ABI keeps it in.
    unsafe { asm!("mrc p15, 0, {}, c13, c0, 3", out(reg) pointer, options(nostack, nomem, preserves_flags)) };
    pointer.into()
}

/// The kernel has no Syscall User Dispatch for ARM.
pub fn arm_backstop() -> Result<bool, Errno> {
    Ok(false)
}

/// Makes the processor fetch what has been written to the range.
pub fn flush_code(range: Range<u64>) {
    // SAFETY: the call changes no memory.
    unsafe { ilp32::syscall(FLUSH_CACHE, &[range.start, range.end, 0, 0, 0, 0]) };
}

/// Returns false if it has made the call itself: one that only this architecture has, and that touches only the
/// caller. The leader has nothing to match that with.
pub fn before_dispatch(context: &mut Context) -> bool {
    let (number, arguments) = context.call();
    let is_private = context.is_at_call() && [FLUSH_CACHE, SET_TLS, GET_TLS].contains(&number);
    if is_private {
        // SAFETY: none of these touches memory, and the shim has no use for the program's thread pointer.
        context.set_result(unsafe { ilp32::syscall(number, &arguments) });
    }
    !is_private
}
